"""Self-contained HTML reports, made from the views alone."""

from collections.abc import Callable, Sequence

from clipbias_flows.pages import changes, debiasing, editing, likelihood, searches
from clipbias_flows.pages.rendering import render
from clipbias_flows.pages.section import Reader, Section
from clipbias_storage.lake import Lake
from clipbias_storage.places import Place, write_whole

SECTIONS: dict[str, Callable[[Reader], Section]] = {
    "audit": searches.section,
    "compare": changes.section,
    "edit": editing.section,
    "debias": debiasing.section,
    "fit subspace": debiasing.subspace_section,
    "fit whitening": likelihood.fit_section,
    "likelihood": likelihood.section,
}
"""The jobs that have a report."""


def load_section(lake: Lake, run_id: str) -> Section:
    reader = Reader(lake, run_id)
    return SECTIONS[reader.run["job"]](reader)


def write_page(path: Place, sections: Sequence[Section], notice: str | None = None, pictures: bool = True) -> None:
    write_whole(path, render("page.html", pictures, sections=sections, notice=notice).encode())
