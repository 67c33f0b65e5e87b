"""Units: the rows that count as one piece of evidence, such as one person's photos and their copies."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clipbias.auditing.formulas import unit_influence
from clipbias.vectors import Floats, Integers, Mask

ALONE = -1

Link = tuple[Integers, Integers]
"""Two arrays of rows, to be joined pair by pair."""


@dataclass(frozen=True, eq=False)
class Units:
    """Rows with one code are one unit. Most rows are usually ALONE, and cost no work."""

    codes: Integers

    @classmethod
    def of(cls, keys: Integers) -> "Units":
        """Rows with equal keys are one unit."""
        _, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        return cls(np.where(sizes[codes] > 1, codes, ALONE).astype(np.int32))

    @classmethod
    def apart(cls, rows: int) -> "Units":
        return cls(np.full(rows, ALONE, np.int32))

    @classmethod
    def linked(cls, rows: int, links: Iterable[Link]) -> "Units":
        links = [link for link in links if len(link[0])]
        return cls.of(components(rows, *map(np.concatenate, zip(*links, strict=True)))) if links else cls.apart(rows)

    def __getitem__(self, rows: Mask | Integers | slice) -> "Units":
        is_mask = isinstance(rows, np.ndarray) and rows.dtype == bool  # `compress` is several times faster then.
        return Units(np.compress(np.asarray(rows), self.codes) if is_mask else self.codes[rows])

    def renumbered(self) -> "Units":
        """With codes that follow from the order of the rows alone."""
        codes = self.codes.copy()
        _, firsts, places = np.unique(codes[self.shared], return_index=True, return_inverse=True)
        codes[self.shared] = np.argsort(np.argsort(firsts))[places]
        return Units(codes)

    @property
    def count(self) -> int:
        return len(self.codes) - len(self.shared) + len(self._shared_sizes)

    @property
    def effective(self) -> float:
        """Kish's count: how many units of one size would give a mean that is as steady."""
        squares = len(self.codes) - len(self.shared) + float(self._shared_sizes @ self._shared_sizes)
        return len(self.codes) ** 2 / max(squares, 1)

    @cached_property
    def shared(self) -> Integers:
        """The rows that may share their unit."""
        return np.flatnonzero(self.codes != ALONE)

    @cached_property
    def numbers(self) -> Integers:
        """Each row's unit, from 0 to `count` - 1. This is the order of `sizes` and `totals`."""
        numbers = np.cumsum(self.codes == ALONE) - 1
        numbers[self.shared] = len(self.codes) - len(self.shared) + self._shared_numbers
        return numbers

    @property
    def keys(self) -> Integers:
        """Each row's unit as it is stored: negative for a row that stands alone, which SQL then need not group."""
        return np.where(self.codes == ALONE, -1 - np.arange(len(self.codes)), self.codes)

    @cached_property
    def sizes(self) -> Integers:
        return np.concatenate([np.ones(len(self.codes) - len(self.shared), int), self._shared_sizes])

    def totals(self, values: Floats | Mask) -> Floats:
        """Sums within each unit, along the last axis."""
        if not len(self.shared):
            return values.astype(float, copy=False)
        if values.ndim > 1:
            return np.stack([self.totals(row) for row in values])
        return np.bincount(self.numbers, values, self.count).astype(float, copy=False)

    def means(self, values: Floats | Mask) -> Floats:
        return self.totals(values) / self.sizes

    def influences(self, values: Floats | Mask, part: Mask | None = None) -> Floats:
        """Each unit's pull on the mean of the rows in `part`, which is by default all of them."""
        if part is None:
            return influences(self.totals(values), self.sizes)
        return influences(self.totals(values * part), self.totals(part))

    def resample(self, times: int, seed: int = 0) -> Floats:
        """Bootstrap weights (rows, 1 + times) that draw whole units. The first column is the data as it is."""
        draws = np.random.default_rng(seed).multinomial(self.count, np.full(self.count, 1 / self.count), times)
        return np.vstack([np.ones(self.count), draws]).T.astype(np.float32)[self.numbers]

    @cached_property
    def _shared_numbers(self) -> Integers:
        codes = self.codes[self.shared]
        if 20 * len(codes) <= codes.max(initial=0):
            return np.unique(codes, return_inverse=True)[1]
        return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]

    @cached_property
    def _shared_sizes(self) -> Integers:
        return np.bincount(self._shared_numbers)


def influences(totals: Floats | Integers, sizes: Floats | Integers) -> Floats:
    """Each unit's pull on a mean over rows. Their squares add up to that mean's variance."""
    n = max(float(sizes.sum()), 1.0)
    return unit_influence(totals, sizes, totals.sum(-1, keepdims=True) / n, n)


def same_key(keys: Integers, rows: Integers | None = None) -> Link:
    """The link between those of `rows` (by default, all) whose keys are equal."""
    order = np.argsort(keys)
    repeats = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    ordered = order if rows is None else rows[order]
    return ordered[repeats], ordered[repeats + 1]


def components(rows: int, first: Integers, second: Integers) -> Integers:
    from scipy.sparse import coo_array, csgraph  # Only a dataset with copies needs to wait for this import.

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(rows, rows))
    return csgraph.connected_components(graph, directed=False)[1]
