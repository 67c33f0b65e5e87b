"""Nearest neighbours among chosen items. No audit figure comes from here."""

from functools import cached_property, lru_cache

import numpy as np
import polars as pl
from lance._dataset.scanner import serialize_row_addrs

from clipbias.vectors import Floats, Integers, Mask, cosines
from clipbias_storage.embedded import EmbeddedItems
from clipbias_storage.embeddings import TABLE_PREFIX
from clipbias_storage.lake import Lake

_EXACT_UP_TO = 1500
_SPARE_CANDIDATES = 60
_BROAD_FILTER = 0.05


class Searcher:
    """The items that have a vector under one encoder, with its index and their labels kept warm between searches."""

    def __init__(self, lake: Lake, encoder: str) -> None:
        self.lake, self.items = lake, EmbeddedItems(lake, encoder)
        self._table = self.items.embeddings.table
        self._columns: dict[str, pl.Series] = {}

    @staticmethod
    def current(lake: Lake, encoder: str) -> "Searcher":
        return _searcher(lake, encoder, tuple(map(lake.last_commit, ("runs", "items", TABLE_PREFIX + encoder))))

    def column(self, name: str) -> pl.Series:
        """Masks over rows follow this order."""
        if name not in self._columns:
            self._columns[name] = self.items.describe(name)[name].rechunk()
        return self._columns[name]

    def nearest(self, query: Floats, allowed: Mask, limit: int) -> tuple[Integers, Floats]:
        """The allowed rows with the largest exact `cosines` with `query`, best first, and those scores."""
        rows: Integers = np.flatnonzero(allowed)
        if len(rows) > max(_EXACT_UP_TO, limit + _SPARE_CANDIDATES) and self._indexed:
            rows = self._candidates(query, allowed, limit * 2 + _SPARE_CANDIDATES)
        if len(rows) > max(_EXACT_UP_TO, len(allowed) // 20):
            scores = self.items.measure(lambda page: cosines(page, query[None]))[rows, 0]
        else:
            scores = cosines(self.vectors(rows), query[None])[:, 0]
        best = np.argsort(-scores, kind="stable")[:limit]
        return rows[best], scores[best]

    def vectors(self, rows: Integers) -> Floats:
        return self.items.vectors(rows)

    def describe(self, rows: Integers, columns: list[str]) -> pl.DataFrame:
        return self.items.rows_at(rows, columns)

    @cached_property
    def _indexed(self) -> bool:
        return self._table is not None and bool(self._table.describe_indices())

    @cached_property
    def _addresses(self) -> tuple[Integers, Integers, Integers]:
        """Of each item's vector, as the index names it; and the same sorted, with the items that they belong to."""
        assert self._table is not None
        addresses = self._table.to_table([], with_row_id=True)["_rowid"].to_numpy()[self.items.vector_positions]
        order = np.argsort(addresses, kind="stable")
        return addresses, addresses[order], order

    def _candidates(self, query: Floats, allowed: Mask, count: int) -> Integers:
        assert self._table is not None
        share = np.count_nonzero(allowed) / self._table.count_rows()
        if share >= _BROAD_FILTER:
            # Listing half a million rows takes longer than the search. If enough of a longer unfiltered ranking
            # pass the filter, they are exactly the head of the filtered one.
            ranked = self._ranked(query, int(max(2 * count / share, 12 * count)), None, allowed)
            if len(ranked) >= count:
                return np.concatenate(ranked[:count])
        allowlist = serialize_row_addrs(np.unique(self._addresses[0][allowed]).tolist())
        return np.concatenate(self._ranked(query, count, allowlist, allowed))

    def _ranked(self, query: Floats, count: int, allowlist: bytes | None, allowed: Mask) -> list[Integers]:
        """For each of the nearest vectors, the allowed rows that share it, if there are any."""
        assert self._table is not None
        nearest = {"column": "vector", "q": query.astype(np.float32), "k": count, "nprobes": 10_000, "metric": "cosine"}
        scanner = self._table.scanner(["_distance"], nearest=nearest, with_row_id=True, row_addr_allowlist=allowlist)
        found, (_, addresses, order) = scanner.to_table()["_rowid"].to_numpy(), self._addresses
        ends = zip(np.searchsorted(addresses, found), np.searchsorted(addresses, found, "right"), strict=True)
        sharing = (order[start:end] for start, end in ends)
        return [kept for rows in sharing if len(kept := rows[allowed[rows]])]


@lru_cache(maxsize=2)
def _searcher(lake: Lake, encoder: str, last_commits: object) -> Searcher:
    return Searcher(lake, encoder)
