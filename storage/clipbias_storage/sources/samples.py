"""An image with the small files that describe it, in a shard or beside it in a folder."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from clipbias_storage.sources.cells import object_cells, texts
from clipbias_storage.sources.record import LISTED, Record
from clipbias_storage.sources.roles import Roles
from clipbias_storage.sources.text import as_text

SIDECAR_KINDS = {"json": "json", "txt": "txt", "text": "txt", "caption": "txt", "cls": "cls"}
"""By extension."""
LARGEST_SIDECAR = 2**23

_BOXES = re.compile(r"(\s*[0-9]+( +-?[0-9.e-]++){4,}+\s*+)++")  # As YOLO keeps them.


def sample_records(path: str, uri: str, sidecars: Mapping[str, Callable[[], bytes]], roles: Roles) -> Iterator[Record]:
    """One for each person. `sidecars` reads each field, such as `json` or `alt.txt`, the image's own first.

    The first of each kind is taken. Another counts only where `--column` names it, or a key of it as in `meta.sex`.
    """
    try:
        documents, caption = _contents(sidecars, roles)
        people = [object_cells(document, roles.is_known) for document in documents]
    except (ValueError, RecursionError):
        yield Record(path, uri, problem="its caption or labels cannot be read as text or JSON")
        return
    for cells in people:
        values = texts(roles.of_sample(tuple(cells)), list(cells.values()))
        listed = values.pop("caption", "").split(LISTED)
        yield Record(path, uri, [caption] if caption and "caption" not in roles.chosen else listed, values)


def _contents(sidecars: Mapping[str, Callable[[], bytes]], roles: Roles) -> tuple[list[dict[str, Any]], str]:
    documents: list[dict[str, Any]] = [{}]
    further: dict[str, Any] = {}
    caption, kinds = "", set()
    for field, read in sidecars.items():
        name, _, suffix = field.rpartition(".")
        kind = SIDECAR_KINDS[suffix]
        asked = any(chosen == field or chosen.startswith(f"{name}.") for chosen in roles.chosen.values())
        if kind in kinds and not asked:
            roles.leave_out(f"`{field}` fields")
            continue
        if len(data := read()) > LARGEST_SIDECAR:
            raise ValueError
        if kind == "json":
            value: Any = json.loads(data) if data.strip() else {}
        else:  # A dataset has millions of these, and finding the encoding costs more than all else.
            value = (data.decode() if data.isascii() else as_text(data)).strip()
        if asked:
            further[name if kind == "json" and name else field] = value
        if kind in kinds:
            continue
        kinds.add(kind)
        if kind == "json":
            entries = [entry for entry in (value if isinstance(value, list) else [value]) if isinstance(entry, dict)]
            documents = entries or documents
        elif kind == "cls":
            further["class"] = value
        elif _BOXES.fullmatch(value):
            roles.leave_out("text files that hold boxes")
        elif (caption := value) and "caption" not in roles.chosen:
            roles.take("caption", f".{field} files")
    return [document | further for document in documents], caption
