"""Typed rows. A figure's row is a dataclass, and its table's columns follow from the annotations."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from itertools import islice
from operator import attrgetter
from types import UnionType
from typing import Any

import polars as pl

_BATCH = 20_000
_TYPES: dict[Any, pl.DataType] = {
    str: pl.String(),
    int: pl.Int64(),
    float: pl.Float64(),
    bool: pl.Boolean(),
    list[float]: pl.List(pl.Float64),
}


@dataclass(slots=True)
class GroupRow:
    """One group under one query."""

    query: str
    attribute: str
    value: str


def columns_of(row_type: type) -> dict[str, pl.DataType]:
    kinds = {field.name: field.type for field in fields(row_type)}
    return {name: _TYPES[kind.__args__[0] if isinstance(kind, UnionType) else kind] for name, kind in kinds.items()}


def frame_of(row_type: type, rows: Iterable[Any]) -> pl.DataFrame:
    """A batch at a time, as a million rows take far more memory as objects than as columns."""
    schema = columns_of(row_type)
    cells, parts = map(attrgetter(*schema), rows), [pl.DataFrame(schema=schema)]
    while batch := list(islice(cells, _BATCH)):
        parts.append(pl.DataFrame(dict(zip(schema, zip(*batch, strict=True), strict=True)), schema))
    return pl.concat(parts)
