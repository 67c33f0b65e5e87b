"""From templates to HTML. An audit's images are read here and not before, so its results need none."""

from types import CodeType
from typing import Any

from jinja2 import BytecodeCache, Environment, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket

from clipbias_flows.pages import charts, wording
from clipbias_flows.pages.pictures import Album

_compiled: dict[str, CodeType | None] = {}


class _InMemory(BytecodeCache):
    """Compiling the templates takes longer than filling them. Jinja's cache on disk would load pickles."""

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = _compiled.get(bucket.key)

    def dump_bytecode(self, bucket: Bucket) -> None:
        _compiled[bucket.key] = bucket.code


def render(template: str, pictures: bool = True, /, **values: Any) -> str:
    templates = Environment(
        loader=PackageLoader(__package__),
        bytecode_cache=_InMemory(),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": wording.percent, "points": wording.points, "figure": wording.figure}
    templates.filters |= {"attribute_name": wording.attribute_name, "polyline": charts.polyline}
    templates.globals["album"] = Album(pictures)
    return templates.get_template(template).render(**values)
