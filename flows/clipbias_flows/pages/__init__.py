"""Self-contained HTML reports, made from the views alone."""

from collections.abc import Sequence
from pkgutil import resolve_name

from clipbias_flows.pages.rendering import render
from clipbias_flows.pages.section import Reader, Section
from clipbias_storage.lake import Lake
from clipbias_storage.places import Place, write_whole

SECTIONS = {
    "audit": "searches:section",
    "compare": "changes:section",
    "edit": "editing:section",
    "debias": "debiasing:section",
    "fit subspace": "debiasing:subspace_section",
    "fit whitening": "likelihood:fit_section",
    "likelihood": "likelihood:section",
}
"""The jobs that have a report, and the function that makes it. A command imports only its own."""


def load_section(lake: Lake, run_id: str) -> Section:
    reader = Reader(lake, run_id)
    return resolve_name(f"{__name__}.{SECTIONS[reader.run['job']]}")(reader)


def write_page(path: Place, sections: Sequence[Section], notice: str | None = None, pictures: bool = True) -> None:
    write_whole(path, render("page.html", pictures, sections=sections, notice=notice).encode())
