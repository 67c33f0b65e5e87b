"""Vectors in a quarter of their size, laid out so that a search reads only a few of each one's numbers.

A text lies far from every cluster of images, so no cluster can be skipped. But most of what sets the images' scores
apart lies along a few of their principal components, which differ from query to query. A search reads those for every
vector, and the rest only for the vectors that could still be among the best.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipbias.cores import CORES, side_by_side
from clipbias.vectors import Floats, Integers, unit_float32

FLOAT32_ERROR = 2e-6
"""Of a cosine."""
_LARGEST_CODE = 127
_PAGE_ROWS = 2048
_SAMPLE_RUNS = 16
_READ_FIRST, _READ_NEXT = 80, 96
_FIRST_MARGIN, _NEXT_MARGIN, _LAST_MARGIN = 2.5, 3.0, 4.0
"""How far behind the best a vector may seem and still be kept, in standard errors of its estimate."""


@dataclass(frozen=True)
class Sketch:
    """Of n vectors. Scaled to length one, they are close to `centre + scales[:, None] * (codes.T @ components)`."""

    centre: Floats
    components: Floats
    """(d, d), one to a row, each as long as the vectors' deviation along it."""
    usual_codes: Floats
    """(d,), their root mean square."""
    scales: Floats
    codes: NDArray[np.int8]
    """(d, n)"""

    @classmethod
    def of(cls, read: Callable[[slice], Floats], count: int) -> "Sketch":
        """`read` gives a range of the raw vectors. They are never all in memory."""
        dim, stride = read(slice(0, 1)).shape[1], -(-count // _SAMPLE_RUNS)
        runs = (slice(start, min(start + min(stride, dim // 2 + 64), count)) for start in range(0, count, stride))
        sample = unit_float32(np.concatenate([read(run) for run in runs]))
        centre = sample.mean(0)
        sample -= centre
        variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
        # A vector outside the sample may lie along a component that the sample has none of.
        deviations = np.sqrt(np.maximum(variances, 1e-3 * variances.mean() + 1e-12))[:, None]
        whitening = axes.T / deviations
        scales, codes, squares = np.empty(count, np.float32), np.empty((dim, count), np.int8), np.zeros(dim, np.float32)
        for page in (slice(start, min(start + _PAGE_ROWS, count)) for start in range(0, count, _PAGE_ROWS)):
            centred = unit_float32(read(page))
            centred -= centre
            whitened = whitening @ centred.T
            scales[page] = np.maximum(np.maximum(whitened.max(0), -whitened.min(0)), 1e-6) / _LARGEST_CODE
            whitened /= scales[page]
            codes[:, page] = np.rint(whitened, out=whitened)
            squares += np.vecdot(whitened, whitened)
        return cls(centre, axes.T * deviations, np.sqrt(squares / count), scales, codes)


class Part(NamedTuple):
    sketch: Sketch
    columns: Integers | None = None
    """The vectors to search among. By default, all."""

    @classmethod
    def of(cls, sketch: Sketch, columns: Integers) -> "Part":
        if 4 * len(columns) < len(sketch.scales):  # A copy of so few is much quicker to read.
            return cls(replace(sketch, scales=sketch.scales[columns], codes=sketch.codes.take(columns, axis=1)))
        return cls(sketch, None if np.array_equal(columns, np.arange(len(sketch.scales))) else columns)


def shortlist(parts: Sequence[Part], query: Floats, count: int) -> list[Integers]:
    """For each part, the places in it of the vectors that may be among the `count` of all nearest to a unit query."""
    query = query.astype(np.float32)
    readings = _each(parts, partial(_Reading, query=query, count=count))
    for components, margin in ((_READ_NEXT, _NEXT_MARGIN), (len(query) * 5 // 8 + 16, _LAST_MARGIN)):
        _each(readings, methodcaller("read_more", _floor(readings, count), components, margin))
    floor = _floor(readings, count)
    return [reading.places[reading.near(floor)] for reading in readings]


def _each(things: Sequence[Any], work: Callable[[Any], Any]) -> list[Any]:
    """On all cores, in one run for each: handing over every thing by itself would take as long as the work."""
    size = -(-len(things) // CORES)
    runs = side_by_side(
        *(partial(list, map(work, things[start : start + size])) for start in range(0, len(things), size))
    )
    return [result for run in runs for result in run]


def _floor(readings: Sequence["_Reading"], count: int) -> np.floating:
    return highest(np.concatenate([reading.scores for reading in readings]), count).min()


class _Reading:
    """Of one part under one query: the `places` that are still in the running, and their `scores` so far."""

    def __init__(self, part: Part, query: Floats, count: int) -> None:
        (sketch, columns), self._part, self._margin = part, part, _FIRST_MARGIN
        self._unread = sketch.components @ query
        self._rounding = self._unread @ self._unread / 12  # The variance that rounding to whole codes adds.
        read = self._weightiest(_READ_FIRST)
        # Sums of 16 bits take half the time of floats. What rounding takes from a weight is left to be read later.
        step = (np.abs(self._unread[read]).sum() + 1e-20) / (np.iinfo(np.int16).max // _LARGEST_CODE - len(read) / 2)
        whole = np.rint(self._unread[read] / step)
        self._unread[read] -= whole * step
        sums, self._scales = np.einsum("i,ij->j", whole.astype(np.int16), sketch.codes[read]), sketch.scales
        if columns is not None:
            sums, self._scales = sums[columns], self._scales[columns]
        self.scores = sums.astype(np.float32)
        self.scores *= self._scales
        self.scores *= step
        self.places = self.near(highest(self.scores, count).min())
        self.scores, self._scales = self.scores[self.places] + sketch.centre @ query, self._scales[self.places]

    def read_more(self, floor: np.floating, components: int, margin: float) -> None:
        """Of the vectors that may still reach `floor`."""
        near, (sketch, columns), read = self.near(floor), self._part, self._weightiest(components)
        self.places, self._scales, self._margin = self.places[near], self._scales[near], margin
        cells = read[:, None] * len(sketch.scales) + (self.places if columns is None else columns[self.places])
        self.scores = self.scores[near] + self._unread[read] @ sketch.codes.take(cells) * self._scales
        self._unread[read] = 0

    def _weightiest(self, count: int) -> Integers:
        return np.argsort(-np.abs(self._unread * self._part.sketch.usual_codes))[:count]

    def near(self, floor: np.floating) -> Integers:
        unread = self._unread * self._part.sketch.usual_codes
        bounds = self._scales * (self._margin * np.sqrt(unread @ unread + self._rounding))
        bounds += self.scores
        return np.flatnonzero(bounds >= floor - FLOAT32_ERROR)


def highest(scores: Floats, count: int) -> Floats:
    """In no order."""
    return np.partition(scores, -count)[-count:] if len(scores) > count else scores
