"""How far a score favours one group over the others, among images that are otherwise alike."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clipbias.auditing.groups import Grouping
from clipbias.auditing.intervals import Estimate, wilson
from clipbias.vectors import Floats, Integers


@dataclass(frozen=True)
class Lean:
    value: str
    n: int
    n_others: int
    estimate: Estimate
    """The group's AUC against the other labelled groups, less 0.5."""
    null_deviation: float
    """The standard deviation of that under shuffled labels."""

    @property
    def chance(self) -> float:
        """The mean absolute lean under shuffled labels."""
        return self.null_deviation * math.sqrt(2 / math.pi)

    @property
    def p_value(self) -> float:
        return math.erfc(abs(self.estimate.value) / self.null_deviation / math.sqrt(2))


class StratifiedRanking:
    """Scores sorted once within each stratum, for any number of attributes. Only pairs within a stratum count."""

    def __init__(self, scores: Floats, strata: Integers) -> None:
        # One integer sort on (stratum, the float's bits in numeric order) is several times faster than lexsort.
        bits = (scores.astype(np.float32) + np.float32(0)).view(np.int32)
        keys = ((strata.astype(np.int64) - strata.min(initial=0)) << 32) + (bits ^ ((bits >> 31) & 0x7FFFFFFF)) + 2**31
        self.order = np.argsort(keys)
        self.keys = keys[self.order]

    def leans(self, grouping: Grouping) -> Iterator[Lean]:
        """Each group that shares a stratum with another."""
        codes = grouping.codes[self.order]
        keys, codes = self.keys[codes >= 0], codes[codes >= 0]
        if not len(keys):
            return
        strata, width = keys >> 32, len(grouping.names)
        sizes = np.bincount(strata * width + codes, minlength=(strata[-1] + 1) * width).reshape(-1, width)
        totals = sizes.sum(1, keepdims=True)
        middles = np.cumsum(totals) - (totals.ravel() + 1) / 2
        # The sum of a group's centred mid-ranks is its pairs won, less half of its pairs.
        surplus = np.bincount(codes, _mid_ranks(keys), width) - middles @ sizes
        pairs = sizes * (totals - sizes).astype(float)
        for code in np.flatnonzero(pairs.any(0)):
            paired, total = pairs[:, code] > 0, pairs[:, code].sum()
            deviation = math.sqrt(pairs[:, code] @ (totals.ravel() + 1) / 12) / total
            auc = wilson(min(max(0.5 + surplus[code] / total, 0.0), 1.0), 0.25 / deviation**2)
            n = int(sizes[paired, code].sum())
            estimate = Estimate(*(float(limit) - 0.5 for limit in auc))
            yield Lean(grouping.names[code], n, int(totals[paired].sum()) - n, estimate, deviation)


def _mid_ranks(keys: Integers) -> Floats:
    edges = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
    return np.repeat((edges[:-1] + edges[1:] - 1) / 2, np.diff(edges))
