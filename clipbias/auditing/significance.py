"""From p-values to verdicts, over all of a run's comparisons."""

import math
from collections.abc import Iterable, Sequence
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


def as_tests(groups: Sequence[Any]) -> list[Sequence[Any]]:
    """The rows of one attribute's groups. Two groups mirror each other, and so are one test."""
    return [groups] if len(groups) == 2 else [[row] for row in groups]


def judge(tests: Iterable[Sequence[Any]], figure: str, wording: Wording, even: float = 0.0) -> None:
    """Give verdicts on the field `figure` to the `Judged` rows that have a p-value.

    The rows of one test count once in Holm's correction. A verdict takes the interval's agreement too, so it never
    stands beside one that includes `even`.
    """
    tested = [rows for rows in tests if rows[0].p_value is not None]
    for rows, p_adjusted in zip(tested, holm([rows[0].p_value for rows in tested]).tolist(), strict=True):
        for row in rows:
            row.p_adjusted, row.verdict, difference = p_adjusted, wording.neither, getattr(row, figure) - even
            clear = abs(difference) >= wording.least and not row.ci_low <= even <= row.ci_high
            if clear and p_adjusted <= wording.alpha:
                row.verdict = wording.above if difference > 0 else wording.below
