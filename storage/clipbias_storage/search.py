"""Nearest neighbours among chosen rows of an embeddings table. No audit figure comes from here."""

from functools import cached_property, lru_cache

import numpy as np
import polars as pl
from lance._dataset.scanner import serialize_row_addrs

from clipbias.vectors import Floats, Integers, Mask, cosines
from clipbias_storage.embeddings import POSITION, TABLE_PREFIX, Embeddings
from clipbias_storage.lake import Lake

INDEX_FROM_ROWS = 20_000
_INDEX = "vector_idx"
_EXACT_UP_TO = 1500
_SPARE_CANDIDATES = 60
_BROAD_FILTER = 0.05


def keep_indexed(embeddings: Embeddings) -> None:
    """Index a large table, and add to the index once enough rows are outside it to slow a search."""
    table = embeddings.table
    if table is None or table.count_rows() < INDEX_FROM_ROWS or (embeddings.dim or 0) % 8:
        return
    with embeddings.lake.lock(embeddings.name):
        table.checkout_latest()
        index = next((index for index in table.describe_indices() if index.name == _INDEX), None)
        if index is None:
            # A text lies far from every cluster of images, so a search reads all partitions of a compact code.
            # At five bits that finds what exact search does; at one bit it finds half.
            table.create_index("vector", "IVF_RQ", _INDEX, "cosine", num_partitions=64, num_bits=5)
        elif table.count_rows() - index.num_rows_indexed > INDEX_FROM_ROWS // 4:
            table.optimize.optimize_indices()


class Searcher:
    """One version of a table, with its index and its labels kept warm between searches."""

    def __init__(self, lake: Lake, encoder: str) -> None:
        self.embeddings = Embeddings(lake, encoder)
        self._columns: dict[str, pl.Series] = {}

    @staticmethod
    def current(lake: Lake, encoder: str) -> "Searcher":
        return _searcher(lake, encoder, lake.last_commit(TABLE_PREFIX + encoder))

    def column(self, name: str) -> pl.Series:
        """For every item that is in a dataset. Masks over rows follow this order."""
        if name not in self._columns:
            self._columns[name] = self.embeddings.describe("in_dataset", [name])[name].rechunk()
        return self._columns[name]

    def nearest(self, query: Floats, allowed: Mask, limit: int) -> tuple[Integers, Floats]:
        """The allowed rows with the largest exact `cosines` with `query`, best first, and those scores."""
        rows: Integers = np.flatnonzero(allowed)
        if len(rows) > max(_EXACT_UP_TO, limit + _SPARE_CANDIDATES) and self._indexed:
            rows = self._candidates(query, allowed, limit * 2 + _SPARE_CANDIDATES)
        if len(rows) > max(_EXACT_UP_TO, len(allowed) // 20):
            scores = self.embeddings.measure("in_dataset", lambda page: cosines(page, query[None]))[rows, 0]
        else:
            scores = cosines(self.vectors(rows), query[None])[:, 0]
        best = np.argsort(-scores, kind="stable")[:limit]
        return rows[best], scores[best]

    def vectors(self, rows: Integers) -> Floats:
        return self.embeddings.take(self.column(POSITION).gather(rows).to_list())

    def describe(self, rows: Integers, columns: list[str]) -> pl.DataFrame:
        return self.embeddings.rows_at(self.column(POSITION).gather(rows).to_list(), columns)

    @cached_property
    def _indexed(self) -> bool:
        return self.embeddings.table is not None and bool(self.embeddings.table.describe_indices())

    @cached_property
    def _addresses(self) -> tuple[Integers, Integers]:
        addresses = self.column("_rowid").to_numpy()
        return addresses, np.argsort(addresses, kind="stable")

    def _candidates(self, query: Floats, allowed: Mask, count: int) -> Integers:
        assert self.embeddings.table is not None
        share = np.count_nonzero(allowed) / self.embeddings.table.count_rows()
        if share >= _BROAD_FILTER:
            # Listing half a million rows takes longer than the search. If enough of a longer unfiltered ranking
            # pass the filter, they are exactly the head of the filtered one.
            rows = self._ranked(query, int(max(2 * count / share, 12 * count)), None)
            if np.count_nonzero(allowed[rows]) >= count:
                return rows[allowed[rows]][:count]
        return self._ranked(query, count, serialize_row_addrs(self._addresses[0][allowed].tolist()))

    def _ranked(self, query: Floats, count: int, allowlist: bytes | None) -> Integers:
        assert self.embeddings.table is not None
        nearest = {"column": "vector", "q": query.astype(np.float32), "k": count, "nprobes": 10_000}
        found = (
            self.embeddings.table.scanner(
                ["_distance"], nearest=nearest | {"metric": "cosine"}, with_row_id=True, row_addr_allowlist=allowlist
            )
            .to_table()["_rowid"]
            .to_numpy()
        )
        addresses, order = self._addresses
        rows = order[np.searchsorted(addresses, found, sorter=order).clip(max=len(order) - 1)]
        return rows[addresses[rows] == found]


@lru_cache(maxsize=2)
def _searcher(lake: Lake, encoder: str, last_commit: object) -> Searcher:
    return Searcher(lake, encoder)
