"""What the readers yield: records, one at a time or many as columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import cast

import polars as pl
import pyarrow as pa

from clipbias.vectors import Floats

LISTED = "\x1f"
"""Joins the entries of a cell that is a list."""
Block = Callable[[], Floats]
"""Gives a matrix. One in a file is mapped anew each time, so that what was read does not stay in memory."""

_GATHERED = 4096


@dataclass(slots=True)
class Record:
    """An image, captions, or an image with its captions."""

    path: str | None = None
    """Where the image is within its source, with forward slashes."""
    uri: str | None = None
    """Where to read the image. Without it, `path` only says which captions belong together."""
    captions: Sequence[str] = ()
    columns: dict[str, str] = field(default_factory=dict)
    """Labels and any other values, as the source spells them."""
    problem: str | None = None
    """Why the image is a reject before it is even read."""


@dataclass(frozen=True)
class Records:
    rows: pl.DataFrame
    """The fields of `Record` but for `columns`, and two more.

    `named` is false where the source gives the image no file name, so that `path` ends in no more than a row's number.
    `vector` is the place in `vectors` of the image's vector, or without an image the captions'.
    """
    columns: dict[str, pl.Series]
    """Only those that have a value. An empty cell is null."""
    vectors: Block | None = None

    @classmethod
    def of(cls, records: Sequence[Record]) -> "Records":
        texts = {name: [getattr(record, name) for record in records] for name in ("path", "uri", "problem")}
        rows = pl.DataFrame(texts, dict.fromkeys(texts, pl.String)).with_columns(
            captions=text_lists([record.captions for record in records]), named=True, vector=pl.lit(None, pl.Int64)
        )
        names = dict.fromkeys(name for record in records for name in record.columns)
        cells = {name: pl.Series([record.columns.get(name) for record in records], dtype=pl.String) for name in names}
        return cls(rows, cells)

    def __iter__(self) -> Iterator[Record]:
        fields = self.rows.select("path", "uri", "captions", "problem").iter_rows()
        for (path, uri, captions, problem), *cells in zip(fields, *self.columns.values(), strict=True):
            columns = {name: cell for name, cell in zip(self.columns, cells, strict=True) if cell is not None}
            yield Record(path, uri, captions or (), columns, problem)

    def relabelled(self, records: Sequence[Record]) -> "Records":
        """With the columns and problems of these, one for each row."""
        new = Records.of(records)
        return replace(self, rows=self.rows.with_columns(new.rows["problem"]), columns=new.columns)


def gathered(found: Iterable[Record | Records]) -> Iterator[Records]:
    for are_columns, run in groupby(found, lambda each: isinstance(each, Records)):
        if are_columns:
            yield from cast(Iterator[Records], run)
        while records := list(islice(cast(Iterator[Record], run), _GATHERED)):
            yield Records.of(records)


def text_lists(lists: Sequence[Sequence[str]]) -> pl.Series:
    """Through Arrow, as Polars would make a series of each list."""
    return pl.Series(pa.array(lists, pa.list_(pa.large_string())))
