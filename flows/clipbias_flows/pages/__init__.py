"""Self-contained HTML reports, made from the views alone."""

from collections.abc import Callable, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from clipbias_flows.pages import changes, debiasing, editing, likelihood, searches, wording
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


def write_page(path: Place, sections: Sequence[Section], notice: str | None = None) -> None:
    templates = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": wording.percent, "points": wording.points, "figure": wording.figure}
    templates.filters["attribute_name"] = wording.attribute_name
    page = templates.get_template("page.html").render(sections=sections, notice=notice)
    write_whole(path, page.encode())
