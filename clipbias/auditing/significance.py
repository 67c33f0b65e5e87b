"""From p-values to verdicts, over all of a run's comparisons."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clipbias.vectors import Floats

ALPHA = 0.05
GROUP_ALPHA = 0.04
"""For an audit's single groups. The overall tests take the rest, so that about ALPHA of fair audits report anything."""
MIN_GROUP = 10
"""The fewest units on each side of a test."""
TOO_FEW, NO_CLEAR_GAP = "too few images", "no clear gap"


class Wording(NamedTuple):
    above: str
    below: str
    neither: str
    least: float = 0.0
    """A smaller difference is printed as zero."""
    alpha: float = ALPHA


@dataclass(kw_only=True)
class Judged:
    """The columns of a row whose figure is tested against no difference."""

    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    verdict: str = TOO_FEW


def two_sided_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def holm(p_values: Sequence[float]) -> Floats:
    """Holm's step-down adjustment."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def judge(tests: Mapping[Hashable, Sequence[tuple[Any, float]]], wording: Wording, even: float = 0.0) -> None:
    """Give verdicts to `Judged` rows that have a p-value and an interval. Each comes with its figure.

    The rows of one test, such as the two sides of a pair of groups, count once in Holm's correction. A verdict takes
    the interval's agreement too, so it never stands beside one that includes `even`.
    """
    adjusted = holm([rows[0][0].p_value for rows in tests.values()])
    for rows, p_adjusted in zip(tests.values(), adjusted.tolist(), strict=True):
        for row, figure in rows:
            row.p_adjusted, row.verdict = p_adjusted, wording.neither
            clear = abs(figure - even) >= wording.least and not row.ci_low <= even <= row.ci_high
            if clear and p_adjusted <= wording.alpha:
                row.verdict = wording.above if figure > even else wording.below
