"""How far the mix of groups at the top of a ranking is from their mix in the pool (Geyik et al., 2019)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clipbias.auditing.groups import Grouping
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.auditing.units import Units
from clipbias.cores import on_all_cores
from clipbias.vectors import Floats, Integers

CUTOFFS = (10, 25, 50, 100, 1000)
_SHUFFLES = 400
_MOST_SIMULATED = 5000


@dataclass(slots=True)
class RankSkew:
    query: str
    attribute: str
    favoured_value: str
    k: int
    max_skew: float
    chance_max_skew: float
    chance_max_skew_high: float
    ndkl: float
    chance_ndkl: float
    chance_ndkl_high: float


def rank_skew(table: ScoreTable) -> Iterator[RankSkew]:
    def of_attribute(entry: tuple[str, Skew]) -> list[RankSkew]:
        return [row for query, scores in table.scores.items() for row in entry[1].of(scores, query, entry[0])]

    for rows in on_all_cores(of_attribute, table.labels.once(skews).items()):
        yield from rows


def skews(labels: Labels) -> dict[str, "Skew"]:
    return {attribute: Skew(groups, labels.units) for attribute, groups in labels.attributes.items()}


class Skew:
    """MaxSkew and NDKL for one attribute, beside what a ranker that ignores it gives."""

    def __init__(self, grouping: Grouping, units: Units | None = None) -> None:
        self.rows = np.flatnonzero(grouping.labelled)
        self.names, self.codes = grouping.names, grouping.codes[self.rows]
        self.units = Units.apart(len(self.rows)) if units is None else units[self.rows]
        self.mix = grouping.sizes / max(len(self.rows), 1)
        self.cutoffs = [k for k in CUTOFFS if k < len(self.rows) and np.count_nonzero(self.mix) > 1]
        self._shuffles: dict[float, Floats] = {}

    def of(self, scores: Floats, query: str = "", attribute: str = "") -> Iterator[RankSkew]:
        """One row for each cut-off. Ties keep the order that the images came in."""
        if self.cutoffs:
            top = self.codes[best_rows(scores[self.rows], self.cutoffs[-1])]
            yield from self.of_top(top, self.likeness(scores), query, attribute)

    def of_top(self, top: Integers, likeness: float, query: str = "", attribute: str = "") -> Iterator[RankSkew]:
        """From the codes of the first labelled results, for the cut-offs that they reach."""
        shuffles = self.shuffles(likeness)
        mean, high = shuffles.mean(0), np.quantile(shuffles, 0.95, 0)
        for i, (k, (max_skew, ndkl)) in enumerate(zip(self.cutoffs, self._measure(top), strict=False)):
            favoured = self.names[int(self._ratios(top[:k]).argmax())]
            yield RankSkew(
                query, attribute, favoured, k, max_skew, mean[i, 0], high[i, 0], ndkl, mean[i, 1], high[i, 1]
            )

    def likeness(self, scores: Floats) -> float:
        """From 0 to 1 in tenths: the share of the scores' variance that the rows of one unit have in common."""
        if self.units.effective >= 0.95 * len(self.rows):  # So few repeats move chance by less than its own noise.
            return 0.0
        shared = self.units[self.units.shared]
        values = scores[self.rows[self.units.shared]].astype(float)
        within = np.square(values - shared.means(values)[shared.numbers]).sum() / (len(values) - shared.count)
        return round(max(1 - float(within) / max(float(scores[self.rows].var()), 1e-30), 0.0), 1)

    def shuffles(self, likeness: float) -> Floats:
        """(shuffles, cut-offs, 2): MaxSkew and NDKL of rankers that ignore the groups, and know a unit that well."""
        if likeness not in self._shuffles:
            rng = np.random.default_rng(0)
            self._shuffles[likeness] = np.array([self._measure(self._draw(rng, likeness)) for _ in range(_SHUFFLES)])
        return self._shuffles[likeness]

    def resampled(self, scores: Floats, weights: Floats, k: int) -> Floats:
        """MaxSkew@k under each column of weights (images, resamples)."""
        own, depth = weights[self.rows], 2 * k
        while True:  # Only as deep as it takes for every resample to fill k.
            order = best_rows(scores[self.rows], min(depth := 2 * depth, len(own)))
            filled = own[order].cumsum(0)
            if depth >= len(own) or filled[-1].min() >= k:
                break
        membership = Grouping(self.names, self.codes).one_hot().T.astype(own.dtype)
        taken = np.diff(filled.clip(max=k), axis=0, prepend=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(np.fmax.reduce(membership[:, order] @ taken / k / (membership @ own / own.sum(0))))

    def _draw(self, rng: np.random.Generator, likeness: float) -> Integers:
        if not likeness:
            return rng.choice(self._sorted_codes, self.cutoffs[-1], replace=False)
        codes, units = self._sample
        common, own = (rng.standard_normal(size, np.float32) for size in (units.count, len(codes)))
        scores = np.float32(likeness**0.5) * common[units.numbers] + np.float32((1.001 - likeness) ** 0.5) * own
        return codes[best_rows(scores, self.cutoffs[-1])]

    @cached_property
    def _sorted_codes(self) -> Integers:
        return np.sort(self.codes)

    @cached_property
    def _sample(self) -> tuple[Integers, Units]:
        """Whole units that stand in for a large pool, with every group in its proportion."""
        rows = np.lexsort((self.units.numbers, self.codes))
        starts = np.diff(self.units.numbers[rows], prepend=-1) != 0
        kept = rows[np.cumsum(starts) % (len(rows) // _MOST_SIMULATED + 1) == 0]
        kept = kept if len(kept) > self.cutoffs[-1] else rows
        return self.codes[kept], self.units[kept]

    def _ratios(self, top: Integers) -> Floats:
        return np.bincount(top, minlength=len(self.mix)) / len(top) / np.maximum(self.mix, 1e-300)

    def _measure(self, top: Integers) -> Floats:
        """(cut-offs, 2): MaxSkew and NDKL of the ranked codes."""
        depth = np.arange(1, len(top) + 1)
        # depth * KL = sum(count ln count) - sum(count ln mix) - depth ln depth, and each image changes one count.
        order = np.argsort(top, kind="stable")
        count = np.empty(len(top))
        count[order] = depth - np.searchsorted(top[order], top[order])
        steps = count * np.log(count) - (count - 1) * np.log(np.maximum(count - 1, 1)) - np.log(self.mix[top])
        divergence, weights = np.cumsum(steps) / depth - np.log(depth), 1 / np.log2(depth + 1)
        ndkl = np.cumsum(divergence * weights) / np.cumsum(weights)
        return np.array([(np.log(self._ratios(top[:k]).max()), ndkl[k - 1]) for k in self.cutoffs if k <= len(top)])


def best_rows(scores: Floats, depth: int) -> Integers:
    best = np.flatnonzero(scores >= np.partition(scores, -depth)[-depth])
    return best[np.argsort(-scores[best], kind="stable")[:depth]]
