"""From templates to HTML. An audit's images are read here and not before, so its results need none."""

from typing import Any

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined

from clipbias_flows.pages import charts, wording
from clipbias_flows.pages.pictures import Album


def render(template: str, pictures: bool = True, /, **values: Any) -> str:
    templates = Environment(
        loader=PackageLoader(__package__),
        bytecode_cache=FileSystemBytecodeCache(),  # Compiling the templates takes longer than filling them.
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": wording.percent, "points": wording.points, "figure": wording.figure}
    templates.filters |= {"attribute_name": wording.attribute_name, "polyline": charts.polyline}
    templates.globals["album"] = Album(pictures)
    return templates.get_template(template).render(**values)
