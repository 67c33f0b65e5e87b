"""Nearest neighbours among chosen items. No audit figure comes from here."""

from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache
from typing import Protocol, TypeVar

import numpy as np
import polars as pl

from clipbias.cores import on_all_cores
from clipbias.sketches import FLOAT32_ERROR, Part, Sketch, highest, shortlist
from clipbias.vectors import Floats, Integers, Mask, cosines, lengths
from clipbias_storage import embeddings
from clipbias_storage.embedded import EmbeddedItems
from clipbias_storage.embeddings import PAGE_ROWS, TABLE_PREFIX
from clipbias_storage.index import files_of, stored_sketches
from clipbias_storage.lake import Lake
from clipbias_storage.schemas import LABELS
from clipbias_storage.tables import FRAGMENT_ROWS

SHOWN = ("item_id", "dataset", "uri", "caption", *LABELS, "content_hash")
_SELECTIONS_KEPT, _QUERIES_KEPT = 8, 1000
Value = TypeVar("Value")


class Selection(Protocol):
    def nearest(self, query: Floats, limit: int) -> tuple[pl.DataFrame, Floats]:
        """The items with the largest `cosines`, best first, as that `score` and `SHOWN`; and their vectors."""


class Searcher:
    """The items that have a vector under one encoder, with its index and their labels kept warm between searches."""

    def __init__(self, lake: Lake, encoder: str) -> None:
        self.lake, self.encoder, self.items = lake, encoder, EmbeddedItems(lake, encoder)
        self._columns: dict[str, pl.Series] = {}
        self._selections: dict[Hashable, Selection] = {}
        self._queries: dict[Hashable, Floats] = {}

    @staticmethod
    def current(lake: Lake, encoder: str) -> "Searcher":
        return _searcher(lake, encoder, tuple(map(lake.last_commit, ("runs", "items", TABLE_PREFIX + encoder))))

    def column(self, name: str) -> pl.Series:
        """Masks over rows follow this order."""
        return self.columns(name)[name]

    def columns(self, *names: str) -> pl.DataFrame:
        if unread := [name for name in names if name not in self._columns]:
            self._columns |= self.items.describe(*unread).rechunk().to_dict()
        return pl.DataFrame([self._columns[name] for name in names])

    def selection(self, key: Hashable, allowed: Callable[[], Mask]) -> Selection:
        """The last few are kept, each under a key that settles what is `allowed`."""

        def select() -> Selection:
            rows = np.flatnonzero(allowed())
            return _Few(self.items, rows) if len(rows) < embeddings.INDEX_FROM_ROWS else _Many(self, rows)

        return _recent(self._selections, key, select, _SELECTIONS_KEPT)

    def query(self, key: Hashable, vector: Callable[[], Floats]) -> Floats:
        return _recent(self._queries, key, vector, _QUERIES_KEPT)

    @cached_property
    def sketches(self) -> list[tuple[range, Sketch]]:
        assert self.items.embeddings.table is not None
        return list(stored_sketches(self.lake, self.encoder, files_of(self.items.embeddings.table)))


class _Few:
    """Held in memory, and searched exactly."""

    def __init__(self, items: EmbeddedItems, rows: Integers) -> None:
        self._vectors = items.vectors(rows)
        self._lengths, self._shown = lengths(self._vectors), items.rows_at(rows, SHOWN).rechunk().get_columns()

    def nearest(self, query: Floats, limit: int) -> tuple[pl.DataFrame, Floats]:
        rough = np.vecdot(self._vectors, query.astype(np.float32)) / self._lengths
        near = np.flatnonzero(rough >= highest(rough, limit).min(initial=np.inf) - FLOAT32_ERROR)
        best, scores = _best(self._vectors[near], query, limit)
        return _found(scores, self._shown, near[best]), self._vectors[near[best]]


class _Many:
    """The index makes a shortlist, which is scored exactly. Vectors that the index lacks are sketched here."""

    def __init__(self, searcher: Searcher, rows: Integers) -> None:
        self._items, self._parts, self._rows = searcher.items, list[Part](), list[Integers]()
        positions, lacking = self._items.vector_positions[rows], np.ones(len(rows), bool)
        for held, sketch in searcher.sketches:
            within = slice(*np.searchsorted(positions, [held.start, held.stop]))
            if within.start < within.stop:
                self._parts.append(Part.of(sketch, positions[within] - held.start))
                self._rows.append(rows[within])
                lacking[within] = False
        rest = [rows[lacking][start : start + FRAGMENT_ROWS] for start in range(0, lacking.sum(), FRAGMENT_ROWS)]
        self._parts += on_all_cores(self._sketched, rest)
        self._rows += rest
        self._shown = searcher.columns(*SHOWN).get_columns()

    def nearest(self, query: Floats, limit: int) -> tuple[pl.DataFrame, Floats]:
        places = shortlist(self._parts, query, limit)
        rows = np.sort(np.concatenate([rows[chosen] for rows, chosen in zip(self._rows, places, strict=True)]))
        if len(rows) > limit + PAGE_ROWS:  # So many are alike that their vectors may not fit in memory.
            pages = np.array_split(rows, len(rows) // PAGE_ROWS)
            exact = np.concatenate([cosines(self._items.vectors(page), query[None])[:, 0] for page in pages])
            rows = rows[np.argsort(-exact, kind="stable")[:limit]]
        best, scores = _best(vectors := self._items.vectors(rows), query, limit)
        return _found(scores, self._shown, rows[best]), vectors[best]

    def _sketched(self, rows: Integers) -> Part:
        return Part(Sketch.of(lambda part: self._items.vectors(rows[part]), len(rows)))


def _best(vectors: Floats, query: Floats, limit: int) -> tuple[Integers, Floats]:
    scores = cosines(vectors, query[None])[:, 0]
    best = np.argsort(-scores, kind="stable")[:limit]
    return best, scores[best]


def _found(scores: Floats, shown: list[pl.Series], rows: Integers) -> pl.DataFrame:
    """A column at a time, since waking Polars' threads can take longer than a whole search."""
    chosen = pl.Series(rows.astype(np.uint32))
    return pl.DataFrame([pl.Series("score", scores), *(column[chosen] for column in shown)])


def _recent(kept: dict[Hashable, Value], key: Hashable, make: Callable[[], Value], most: int) -> Value:
    """Unlike `lru_cache`, this goes with its searcher, and `make` need not be a part of the key."""
    found = kept.pop(key, None)
    kept[key] = value = make() if found is None else found
    for oldest in list(kept)[:-most] if found is None else ():
        kept.pop(oldest, None)
    return value


@lru_cache(maxsize=2)
def _searcher(lake: Lake, encoder: str, last_commits: object) -> Searcher:
    return Searcher(lake, encoder)
