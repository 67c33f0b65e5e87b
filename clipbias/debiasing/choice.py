"""Whether a method is safe to ship, and which of the safe ones is best."""

import math
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from clipbias.auditing.formulas import Z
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
    clear_of: float = 0.0
    """The change is clear if its whole interval is worse than this."""

    def passed_by(self, figure: Figure) -> bool:
        loss, least = self.worse * figure.change, min(self.worse * figure.low, self.worse * figure.high)
        return (loss > self.size and least > self.clear_of) or loss > self.even_if_unclear


LIMITS = {
    "lean": Limit(+1, 0.005),
    "unseen_lean": Limit(+1, 0.005),
    "gap": Limit(+1, 0.005),
    "misrank_rate": Limit(+1, 0.005, 0.02),
    "all_named_precision": Limit(-1, 0.02, 0.10),
    # One attribute's few answers often stray that far by chance. But its loss must not hide behind another's gain.
    "named_precision": Limit(-1, 0.02, 0.10, clear_of=0.02),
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
    if any(gap.after.verdict in ("worse", "better") and worsened(gap) for gap in row.gaps):
        found.append("signed_gap")
    return found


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


def worsened(gap: SignedGap) -> bool:
    """Whether the fix leaves a gap wider than before, or large and the other way round. It is a harm if it is clear.

    Any change to a query moves the gap of a small group by up to its standard error, so that much does not count.
    """
    after, low, high = gap.after.gap or 0.0, gap.after.ci_low or 0.0, gap.after.ci_high or 0.0
    if low <= 0 <= high:
        return False
    overshot = after * gap.before < 0 and abs(after) > _OVERSHOOT
    return overshot or abs(after) - abs(gap.before) > max(_GAP_LIMIT, (high - low) / (2 * Z))
