"""Methods side by side on the same images, each figure with the paired interval of its change from the plain model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clipbias.auditing.figures.gap import Gap
from clipbias.auditing.intervals import student
from clipbias.auditing.table import EVERYONE, Labels
from clipbias.debiasing.figures import CHANCES, CHANGED, FIGURES
from clipbias.debiasing.measures import Measured, mean_of_known


class Figure(NamedTuple):
    value: float
    change: float
    low: float
    high: float
    """The 95% interval of the change."""


class SignedGap(NamedTuple):
    after: Gap
    before: float


@dataclass(frozen=True)
class Comparison:
    """One method, by one attribute, on one half of the images."""

    method: str
    attribute: str
    targeted: bool
    n: int
    n_units: int
    k: int | None
    figures: dict[str, Figure]
    chances: dict[str, float]
    gaps: Sequence[SignedGap]
    """Those with enough units for a test."""
    for_report: bool

    def as_row(self) -> dict[str, Any]:
        row = {name: getattr(self, name) for name in ("method", "attribute", "targeted", "n", "n_units", "k")}
        for name, figure in self.figures.items():
            ends = ("", "_change", "_change_low", "_change_high") if name in CHANGED else ("", "_low", "_high")
            row |= {name + end: value for end, value in zip(ends[::-1], figure[::-1], strict=False)}
        if self.gaps:
            # Of two groups, each one's gap is the other's with the sign turned. Show the one that fared worse before.
            gap, before = max(self.gaps, key=lambda each: (round(abs(each.after.gap or 0), 9), each.before))
            row |= {"query": gap.query, "value": gap.value, "signed_gap_before": before, "signed_gap": gap.gap}
            row |= {"signed_gap_low": gap.ci_low, "signed_gap_high": gap.ci_high}
        return row | self.chances


def compare(
    method: str,
    attribute: str,
    fixed: Sequence[Measured],
    plain: Sequence[Measured],
    *,
    labels: Labels,
    targets: Collection[str],
    k: int | None,
    gaps: Sequence[SignedGap],
    for_report: bool,
) -> Comparison:
    """From what was measured in each fold, under the method and under the plain model."""
    figures, chances = {}, {}
    for name in FIGURES:
        key = next(((name, own) for own in (attribute, EVERYONE) if any((name, own) in fold for fold in fixed)), None)
        if key:
            folds = [(new[key], old[key]) for new, old in zip(fixed, plain, strict=True) if key in new]
            value = float(np.mean([new[0] for new, _ in folds]))
            changes = mean_of_known(np.array([new - old for new, old in folds]))
            # Resampling noise inflates an absolute value near zero, so only the spread is taken from it.
            change, variance = float(changes[0]), float(np.nanvar(changes[1:], ddof=1))
            interval = student(change, variance, labels.units.effective - 1)[0] if variance else [change] * 3
            figures[name] = Figure(value, *interval)
    for name in CHANCES:
        measured = plain if name == "chance_max_skew" else fixed
        if levels := [fold[name, attribute][0] for fold in measured if (name, attribute) in fold]:
            chances[name] = float(np.mean(levels))
    counts = len(labels), labels.units.count
    return Comparison(method, attribute, attribute in targets, *counts, k, figures, chances, gaps, for_report)
