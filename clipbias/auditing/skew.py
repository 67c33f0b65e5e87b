"""How far the mix of groups at the top of a ranking is from their mix in the pool (Geyik et al., 2019)."""

from collections.abc import Iterator

import numpy as np

from clipbias.auditing.groups import Grouping
from clipbias.vectors import Floats, Integers

CUTOFFS = (10, 25, 50, 100, 1000)
_SHUFFLES = 400


class Skew:
    """MaxSkew and NDKL for one attribute, beside what a ranker that ignores it gives."""

    def __init__(self, grouping: Grouping) -> None:
        self.rows = np.flatnonzero(grouping.labelled)
        self.names, self.codes = grouping.names, grouping.codes[self.rows]
        self.mix = grouping.sizes / max(len(self.rows), 1)
        self.cutoffs = [k for k in CUTOFFS if k < len(self.rows) and np.count_nonzero(self.mix) > 1]
        if self.cutoffs:
            rng = np.random.default_rng(0)
            pool = np.sort(self.codes)
            shuffles = [self._measure(rng.choice(pool, self.cutoffs[-1], replace=False)) for _ in range(_SHUFFLES)]
            self.chance, self.chance_high = np.mean(shuffles, 0), np.quantile(shuffles, 0.95, 0)

    def of(self, scores: Floats) -> Iterator[dict[str, float | str]]:
        """One row for each cut-off. Ties keep the order that the images came in."""
        if not self.cutoffs:
            return
        scores, depth = scores[self.rows], self.cutoffs[-1]
        best = np.flatnonzero(scores >= np.partition(scores, -depth)[-depth])
        top = self.codes[best[np.argsort(-scores[best], kind="stable")[:depth]]]
        for index, (k, (max_skew, ndkl)) in enumerate(zip(self.cutoffs, self._measure(top), strict=True)):
            yield {
                "k": k,
                "favoured_value": self.names[int(self._ratios(top[:k]).argmax())],
                "max_skew": max_skew,
                "chance_max_skew": self.chance[index, 0],
                "chance_max_skew_high": self.chance_high[index, 0],
                "ndkl": ndkl,
                "chance_ndkl": self.chance[index, 1],
                "chance_ndkl_high": self.chance_high[index, 1],
            }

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
        return np.array([(np.log(self._ratios(top[:k]).max()), ndkl[k - 1]) for k in self.cutoffs])
