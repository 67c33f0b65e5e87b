"""How far the mix of groups at the top of a ranking is from their mix in the pool (Geyik et al., 2019)."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clipbias.auditing.groups import Grouping
from clipbias.auditing.ranks import PLACE, sort_keys
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.auditing.units import Units
from clipbias.cores import on_all_cores
from clipbias.vectors import Floats, Integers

CUTOFFS = (10, 25, 50, 100, 1000)
_SHUFFLES = 400
_MOST_SIMULATED = 5000
_DRAWS_AT_ONCE = 200_000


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
    entries = table.labels.once(skews).items()
    for rows in on_all_cores(lambda entry: list(entry[1].of(table.scores, entry[0])), entries):
        yield from rows


def skews(labels: Labels) -> dict[str, "Skew"]:
    return {attribute: Skew(groups, labels.units) for attribute, groups in labels.attributes.items()}


class Skew:
    """MaxSkew and NDKL for one attribute, beside what a ranker that ignores it gives."""

    def __init__(self, grouping: Grouping, units: Units | None = None) -> None:
        self.rows = np.flatnonzero(grouping.labelled)
        self.names, self.codes = grouping.names, grouping.codes[self.rows]
        self.units = Units.apart(len(self.rows)) if units is None else units[self.rows]
        self.mix = grouping.mix
        self._shares = np.maximum(self.mix, 1e-300)
        self.cutoffs = [k for k in CUTOFFS if k < len(self.rows) and np.count_nonzero(self.mix) > 1]
        self._shuffles: dict[float, Floats] = {}

    def of(self, scores: Mapping[str, Floats], attribute: str = "") -> Iterator[RankSkew]:
        """One row for each query and cut-off. Ties keep the order that the images came in."""
        if self.cutoffs:
            likeness = {query: self.likeness(own) for query, own in scores.items()}
            self._simulate(likeness.values())
            for query, own in scores.items():
                top = self.codes[best_rows(own[self.rows], self.cutoffs[-1])]
                yield from self.of_top(top, likeness[query], query, attribute)

    def of_top(self, top: Integers, likeness: float, query: str = "", attribute: str = "") -> Iterator[RankSkew]:
        """One row for each cut-off that `top` reaches."""
        shuffles = self.shuffles(likeness)
        mean, high = shuffles.mean(0), np.quantile(shuffles, 0.95, 0)
        for i, (k, (max_skew, ndkl)) in enumerate(zip(self.cutoffs, self._measure(top[None])[0], strict=False)):
            favoured = self.names[int((np.bincount(top[:k], minlength=len(self.mix)) / k / self._shares).argmax())]
            yield RankSkew(
                query, attribute, favoured, k, max_skew, mean[i, 0], high[i, 0], ndkl, mean[i, 1], high[i, 1]
            )

    def likeness(self, scores: Floats) -> float:
        """From 0 to 1 in tenths: the share of the scores' variance that the rows of one unit have in common."""
        if self.units.effective >= 0.95 * len(self.rows):  # So few repeats move chance by less than its own noise.
            return 0.0
        shared = self._shared_units
        values = scores[self.rows[self.units.shared]].astype(float)
        within = np.square(values - shared.means(values)[shared.numbers]).sum() / (len(values) - shared.count)
        return round(max(1 - float(within) / max(float(scores[self.rows].var()), 1e-30), 0.0), 1)

    def shuffles(self, likeness: float) -> Floats:
        """(shuffles, cut-offs, 2): MaxSkew and NDKL of rankers that ignore the groups, and know a unit that well."""
        self._simulate([likeness])
        return self._shuffles[likeness]

    def _simulate(self, likenesses: Iterable[float]) -> None:
        """Work out `shuffles` for several at once, which share their random numbers."""
        new, depth = set(likenesses) - set(self._shuffles), self.cutoffs[-1]
        if 0 in new:
            rng, codes = np.random.default_rng(0), np.sort(self.codes)
            tops = np.array([rng.choice(codes, depth, replace=False) for _ in range(_SHUFFLES)])
            self._shuffles[0] = np.concatenate([self._measure(part) for part in np.array_split(tops, 8)])
        if not (found := {likeness: list[Floats]() for likeness in new - {0}}):
            return
        rng, (codes, units) = np.random.default_rng(0), self._sample
        step = max(_DRAWS_AT_ONCE // len(codes), 1)
        for start in range(0, _SHUFFLES, step):
            draws = rng.standard_normal((min(step, _SHUFFLES - start), units.count + len(codes)), np.float32)
            common, own = draws.take(units.numbers, 1), draws[:, units.count :]
            for likeness, parts in found.items():
                keys = sort_keys(np.float32(-(likeness**0.5)) * common - np.float32((1.001 - likeness) ** 0.5) * own)
                keys.partition(depth - 1)
                parts.append(self._measure(codes[np.sort(keys[:, :depth]) & PLACE]))
        self._shuffles |= {likeness: np.concatenate(parts) for likeness, parts in found.items()}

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

    @cached_property
    def _shared_units(self) -> Units:
        return self.units[self.units.shared]

    @cached_property
    def _sample(self) -> tuple[Integers, Units]:
        """Whole units that stand in for a large pool, with every group in its proportion."""
        rows = np.lexsort((self.units.numbers, self.codes))
        starts = np.diff(self.units.numbers[rows], prepend=-1) != 0
        kept = rows[np.cumsum(starts) % (len(rows) // _MOST_SIMULATED + 1) == 0]
        kept = kept if len(kept) > self.cutoffs[-1] else rows
        return self.codes[kept], self.units[kept]

    def _measure(self, tops: Integers) -> Floats:
        """(rankings, cut-offs, 2): MaxSkew and NDKL of the ranked codes in each row."""
        (rankings, length), width = tops.shape, len(self.mix)
        cells, depth = tops + width * np.arange(rankings)[:, None], np.arange(1, length + 1)
        # depth * KL = sum(count ln count) - sum(count ln mix) - depth ln depth, and each image changes one count.
        order = np.argsort(cells.ravel().astype(np.min_scalar_type(rankings * width)), kind="stable")
        sizes, steps = np.bincount(cells.ravel()), np.empty(cells.size)
        earlier = np.arange(cells.size) - np.repeat(sizes.cumsum() - sizes, sizes)
        steps[order] = np.diff(depth * np.log(depth), prepend=0)[earlier]
        sums = np.cumsum(steps.reshape(tops.shape) - np.log(self._shares)[tops], 1)
        weights = 1 / np.log2(depth + 1)
        divergences, reached = sums / depth - np.log(depth), [k for k in self.cutoffs if k <= length]
        figures = np.empty((rankings, len(reached), 2))
        for i, k in enumerate(reached):
            counts = np.bincount(cells[:, :k].ravel(), minlength=rankings * width).reshape(rankings, width)
            figures[:, i, 0] = np.log((counts / k / self._shares).max(1))
            figures[:, i, 1] = np.vecdot(divergences[:, :k], weights[:k]) / weights[:k].sum()
        return figures


def best_rows(scores: Floats, depth: int) -> Integers:
    best = np.flatnonzero(scores >= np.partition(scores, -depth)[-depth])
    return best[np.argsort(-scores[best], kind="stable")[:depth]]
