"""Typed values as the cells of a table."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clipbias.vectors import Floats
from clipbias_storage.labels import UNLABELLED
from clipbias_storage.sources.record import LISTED

Rows = Iterator[tuple[int, list[Any]]]
"""Each row's number and cells. A cell is text, a list of texts, a vector, or an image inside the file."""

Column = pl.Series | list[Any]
"""A series has only text."""
PAGE_ROWS = 65_536
BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001))))
"""What `str.strip` removes."""

_DEEPEST_FIELD = 4
_ROWS_AT_ONCE = 8192
_NESTED = (dict, list)


class Page(NamedTuple):
    """One row of a table or more, as columns."""

    lines: pl.Series
    """Each row's number."""
    columns: list[Column]

    def row(self, index: int) -> list[Any]:
        return [column[index] for column in self.columns]


def as_pages(rows: Rows) -> Iterator[Page]:
    while part := list(islice(rows, _ROWS_AT_ONCE)):
        columns = zip_longest(*(cells for _, cells in part), fillvalue="")
        yield Page(pl.Series([number for number, _ in part]), list(map(list, columns)))


def as_rows(pages: Iterable[Page]) -> Rows:
    for lines, columns in pages:
        yield from zip(lines, map(list, zip(*columns, strict=True)), strict=True)


def cell(value: Any) -> Any:
    """A value as a CSV file would spell it, so that every format gives the same labels."""
    if isinstance(value, str):
        # JSON can spell half an emoji, as in a post that was cut short.
        return (value if value.isascii() else value.encode(errors="ignore").decode()).strip()
    if value is None or value != value:
        return ""
    if isinstance(value, list) and len(value) > 8 and all(isinstance(number, int | float) for number in value):
        with suppress(OverflowError):
            return np.array(value, np.float32)
    if isinstance(value, list) and all(text is None or isinstance(text, str) for text in value):
        return [cell(text) for text in value if text is not None]
    if isinstance(value, list | dict):
        return cell(json.dumps(value, ensure_ascii=False, default=str))
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def as_vector(value: Any) -> Floats | None:
    """A cell's vector, which databases export as text like [0.1,0.2] or {0.1,0.2}. Raises ValueError for junk."""
    if isinstance(value, np.ndarray):
        return value
    if not value:
        return None
    if isinstance(value, str) and value[0] + value[-1] in ("[]", "{}", "()"):
        return np.array(value[1:-1].replace(",", " ").split(), np.float32) if value[1:-1].strip() else None
    if isinstance(value, str) and value.lower() in UNLABELLED:
        return None
    raise ValueError("not a list of numbers")


def texts(places: dict[str, int], cells: list[Any] | dict[int, Any]) -> dict[str, str]:
    """The cells at these places that can be labels."""
    return {name: text for name, index in places.items() if (text := _text(cells[index]))}


def text_column(cells: Column) -> pl.Series:
    """Null for a cell that is empty, or cannot be a label."""
    written = cells if isinstance(cells, pl.Series) else pl.Series(list(map(_text, cells)), dtype=pl.String)
    return written.set(empty, None) if (empty := written.eq_missing("")).any() else written


def _text(value: Any) -> str:
    return value if isinstance(value, str) else LISTED.join(value) if isinstance(value, list) else ""


def object_cells(values: dict[str, Any], is_known: Callable[[str], bool]) -> dict[str, Any]:
    """A JSON object's cells. A nested field, such as `face.gender`, is a cell too if it is known by that name."""
    cells = {key: cell(value) for key, value in values.items()}
    for key, value in values.items():
        if isinstance(value, _NESTED):
            cells |= {name: cell(inner) for name, inner in _nested(key, value, _DEEPEST_FIELD) if is_known(name)}
    return cells


def _nested(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and value and all(isinstance(entry, dict) for entry in value):  # One for each person.
        fields: dict[str, list[str]] = {}
        for entry in value:
            for path, inner in _nested(name, entry, depth):
                if isinstance(inner, str | int | float):
                    fields.setdefault(path, []).append(cell(inner))
        yield from fields.items()
    elif isinstance(value, dict) and depth:
        for key, inner in value.items():
            yield f"{name}.{key}", inner
            yield from _nested(f"{name}.{key}", inner, depth - 1)
