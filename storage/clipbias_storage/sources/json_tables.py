"""JSON Lines, and the ways in which one JSON document holds a table."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from clipbias.errors import ClipbiasError
from clipbias_storage.places import Place
from clipbias_storage.sources.cells import Rows, object_cells
from clipbias_storage.sources.names import is_image_name
from clipbias_storage.sources.text import read_text

MAX_KEYS = 1000
"""Unless one row has them all. Every row gets a cell for every key."""


def load_json(path: Place) -> Any:
    """Hugging Face writes JSON Lines under the name .json, which gives a list here."""
    text = read_text(path)
    try:
        return json.loads(text)
    except RecursionError:
        raise _too_deep(path.name) from None
    except ValueError as error:
        if "Extra data" in str(error):
            return [values for _, values in _lines(path.name, text)]
        raise ClipbiasError(f"{path.name} is not valid JSON: {error}.") from None


def read_json_lines(path: Place, is_known: Callable[[str], bool]) -> tuple[list[str], Rows]:
    if (text := read_text(path)).lstrip().startswith("["):
        return json_table(path.name, load_json(path), is_known)
    return _table(path.name, _lines(path.name, text), is_known)


def json_table(name: str, document: Any, is_known: Callable[[str], bool]) -> tuple[list[str], Rows]:
    objects = _objects(document)
    if objects is None:
        raise ClipbiasError(
            f"{name} is neither a list of records, such as "
            '[{"file": "a.jpg", "gender": "female"}], nor a COCO or Karpathy file.'
        )
    return _table(name, enumerate(objects, 1), is_known)


def _lines(name: str, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            try:
                yield number, dict(json.loads(line).items())
            except (ValueError, AttributeError):
                raise ClipbiasError(f"{name}, line {number}, is not a JSON object.") from None
            except RecursionError:
                raise _too_deep(f"{name}, line {number},") from None


def _objects(document: Any) -> list[dict[str, Any]] | None:
    if _all(document, dict):
        return document
    if isinstance(document, list) and _all(document, str) and all(map(is_image_name, document)):
        return [{"file": name} for name in document]
    if not isinstance(document, dict) or not document:
        return None
    values = list(document.values())
    if all(map(is_image_name, document)):
        return [
            {"file": name, **entry}
            for name, value in document.items()
            for entry in (value if _all(value, dict) else [value if isinstance(value, dict) else {"caption": value}])
        ]
    if _all(document.get("columns"), str) and _all(document.get("data"), list):  # pandas, orient="split".
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    lists = {key: value for key, value in document.items() if _all(value, dict)}
    if len(lists) == 1:
        return [_without_sentences(entry) for entry in lists.popitem()[1]]
    if lists and set(lists) <= {"train", "val", "valid", "validation", "test"}:
        return [{"split": split, **entry} for split, entries in lists.items() for entry in entries]
    if _all(values, list) and not lists and len(set(map(len, values))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if _all(values, dict) and all(key.isdigit() for key in values[0]):  # pandas' default: a column, then an index.
        return [{name: column.get(index) for name, column in document.items()} for index in values[0]]
    if _all(values, dict):
        return values
    return [document] if any(isinstance(value, str) for value in values) and not lists else None


def _without_sentences(entry: dict[str, Any]) -> dict[str, Any]:
    """In Karpathy's splits, `filepath` is the image's folder, and each sentence is an object."""
    if not _all(entry.get("sentences"), dict) or "filename" not in entry:
        return entry
    folder = f"{entry['filepath']}/" if entry.get("filepath") else ""
    others = {key: value for key, value in entry.items() if key not in ("filepath", "sentids", "sentences")}
    sentences = [sentence.get("raw") for sentence in entry["sentences"]]
    return others | {"filename": f"{folder}{entry['filename']}", "captions": sentences}


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _table(
    name: str, objects: Iterable[tuple[int, dict[str, Any]]], is_known: Callable[[str], bool]
) -> tuple[list[str], Rows]:
    keys: dict[str, Any] = {}
    rows, widest = [], 0
    for number, values in objects:
        try:
            rows.append((number, cells := object_cells(values, is_known)))
        except RecursionError:
            raise _too_deep(f"{name}, row {number},") from None
        keys |= cells
        widest = max(widest, len(cells))
        if len(keys) > max(MAX_KEYS, widest):
            raise ClipbiasError(
                f"{name} has more than {MAX_KEYS:,} different keys by row {number}, such as {list(keys)[-1][:50]!r}. "
                "Give every row the same keys."
            )
    if not keys:
        raise ClipbiasError(f"{name} is empty.")
    blank = dict.fromkeys(keys, "")
    return list(keys), ((number, list((blank | cells).values())) for number, cells in rows)


def _too_deep(where: str) -> ClipbiasError:
    return ClipbiasError(f"{where} has lists or objects nested too deeply to be read. Flatten them.")
