"""Items together with their vectors under one encoder."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import polars as pl

from clipbias.vectors import Floats, Integers
from clipbias_storage import precomputed
from clipbias_storage.embeddings import POSITION, Embeddings
from clipbias_storage.lake import Lake, where


class EmbeddedItems:
    """The items whose columns have the given values, frozen. A `row` is a place in their order, counted from 0."""

    def __init__(self, lake: Lake, encoder: str, **equal: str) -> None:
        self._embeddings, self._equal = Embeddings(lake, encoder), equal
        self._condition = " AND ".join(filter(None, ["in_dataset", where(**equal)]))

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def dim(self) -> int | None:
        return self._embeddings.dim

    def describe(self, *columns: str | pl.Expr) -> pl.DataFrame:
        expressions = (pl.col(column) if isinstance(column, str) else column for column in columns)
        return self._embeddings.narrow(self._condition, *expressions)

    def scan(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        return self._embeddings.scan(self._condition, columns)

    def rows_at(self, rows: Integers | pl.Series, columns: Sequence[str]) -> pl.DataFrame:
        return self._embeddings.rows_at(self._positions.gather(rows).to_list(), columns)

    def vectors(self, rows: Integers | pl.Series) -> Floats:
        return self._embeddings.take(self._positions.gather(rows).to_list())

    def pages(self) -> Iterator[tuple[slice, Floats]]:
        """Stream the raw vectors in bounded memory, each page with its rows."""
        return self._embeddings.pages(self._condition)

    def measure(self, work: Callable[[Floats], Floats]) -> Floats:
        """Apply `work` to every page of vectors, and join the results."""
        return self._embeddings.measure(self._condition, work)

    def require_raw(self) -> None:
        precomputed.require_raw(self._embeddings, self._condition, self._equal["dataset"])

    @cached_property
    def _positions(self) -> pl.Series:
        return self.describe(POSITION)[POSITION]
