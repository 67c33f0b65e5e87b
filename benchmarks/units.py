"""Finding near-copies: how the time grows with the images, and how many planted copies hashing finds."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.measuring import header, row
from clipbias.auditing.units import Units
from clipbias.cores import on_all_cores
from clipbias.near_copies import near_copies
from clipbias.vectors import cosines, unit

SIZES = (10_000, 100_000, 1_000_000)
_PLANTED = (0.95, 0.87, 0.75)
_EACH = 500


class InMemory:
    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        return self.rows[rows]

    def measure(self, work: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        pages = (self.rows[start : start + 4096] for start in range(0, len(self), 4096))
        return np.concatenate(list(on_all_cores(work, pages)))


def main(sizes: tuple[int, ...] = SIZES) -> None:
    header(
        "images", "seconds", "x scoring 14 queries", *(f"found at {cosine}" for cosine in _PLANTED), "joined wrongly"
    )
    rng, copies = np.random.default_rng(0), _EACH * len(_PLANTED)
    likeness = np.repeat(np.float32(_PLANTED), _EACH)[:, None]
    for size in sizes:
        source = InMemory(rng.standard_normal((size, 512), np.float32))
        source.rows[-copies:] = likeness * source.rows[:copies] + np.sqrt(1 - likeness**2) * source.rows[-copies:]
        start = time.perf_counter()
        source.measure(partial(cosines, unit_queries=unit(source.rows[:14])))
        scored = time.perf_counter()
        units = Units.linked(size, [near_copies(source, rng.permutation(size))])
        seconds = time.perf_counter() - scored
        found = (units.numbers[:copies] == units.numbers[-copies:]).reshape(-1, _EACH)
        wrong = size - units.count - int(found.sum())
        row(f"{size:,}", seconds, seconds / (scored - start), *found.mean(1).tolist(), wrong)
