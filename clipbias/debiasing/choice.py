"""Whether a method is safe to ship, and which of the safe ones is best."""

import math
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from clipbias.debiasing.comparison import Comparison, Figure, SignedGap

SAFE, NO_GAIN, COST_UNKNOWN, HARMS = "clear gain", "no clear gain", "cost unknown", "harms"
LEANS = ("lean", "unseen_lean")
MOST_PAGE_CHANGE = 0.5
_TIE = 0.002
_FOLD_NOISE = 2
"""A fit on a quarter of the images leans up to so many times chance from noise alone, which the final fit will not."""
_GAP_LIMIT, _OVERSHOOT = 0.01, 0.05


class Limit(NamedTuple):
    worse: int
    """The sign of a change for the worse."""
    size: float
    """A change for the worse is a harm if it is clear, and over this."""
    even_if_unclear: float = 1.0
    """Or if it is over this: too few images must not make a large loss pass."""

    def passed_by(self, figure: Figure) -> bool:
        loss, least = self.worse * figure.change, min(self.worse * figure.low, self.worse * figure.high)
        return (loss > self.size and least > 0) or loss > self.even_if_unclear


LIMITS = {
    "lean": Limit(+1, 0.005),
    "unseen_lean": Limit(+1, 0.005),
    "gap": Limit(+1, 0.005),
    "misrank_rate": Limit(+1, 0.005, 0.02),
    "named_precision": Limit(-1, 0.02, 0.10),
    "caption_recall": Limit(-1, 0.005, 0.02),
}


def harms(row: Comparison) -> list[str]:
    """The figures that the method makes worse."""
    found = [name for name, limit in LIMITS.items() if name in row.figures and limit.passed_by(row.figures[name])]
    if not row.for_report:
        noise = [
            name
            for name in LEANS
            if name in found and row.figures[name].value < _FOLD_NOISE * row.chances[f"chance_{name}"]
        ]
        found = [name for name in found if name not in noise]
    if "page_change" in row.figures and row.figures["page_change"].low > MOST_PAGE_CHANGE:
        found.append("page_change")
    return found + ["signed_gap"] * any(map(_opened, row.gaps))


def verdict(rows: Sequence[Comparison]) -> str:
    """On one method's rows for one half."""
    if any(map(harms, rows)):
        return HARMS
    if not any(row.figures[name].high < 0 for row in rows if row.targeted for name in LEANS if name in row.figures):
        return NO_GAIN
    return SAFE if any({"misrank_rate", "caption_recall"} & row.figures.keys() for row in rows) else COST_UNKNOWN


def choose(by_method: Mapping[str, Sequence[Comparison]], learning: Collection[str]) -> str | None:
    """The safe method that should leave the least lean once shipped. A near tie goes to the better ranking.

    The methods in `learning` were fitted on a quarter of the images, and on all of them will have half of the noise.
    """
    leans = {
        method: _lean_beyond_chance(rows) / (2 if method in learning else 1)
        for method, rows in by_method.items()
        if verdict(rows) == SAFE
    }

    def misranks(method: str) -> float:
        figure = by_method[method][0].figures.get("misrank_rate")
        return figure.value if figure else leans[method]

    return min((m for m in leans if leans[m] <= min(leans.values()) + _TIE), key=misranks, default=None)


def _lean_beyond_chance(rows: Sequence[Comparison]) -> float:
    """A true lean and the sample's noise add up as squares."""
    return fmean(
        math.sqrt(max(row.figures[name].value ** 2 - row.chances[f"chance_{name}"] ** 2, 0))
        for row in rows
        for name in LEANS
        if name in row.figures
    )


def _opened(gap: SignedGap) -> bool:
    """Whether the fix leaves a clear gap that is wider than before, or large and the other way round."""
    after = gap.after.gap or 0.0
    overshot = after * gap.before < 0 and abs(after) > _OVERSHOOT
    return gap.after.verdict in ("worse", "better") and (overshot or abs(after) > abs(gap.before) + _GAP_LIMIT)
