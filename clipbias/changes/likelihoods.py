"""How each group's likelihoods changed, in mean and spread. Under two fits only percentiles can be compared."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from clipbias.auditing.groups import Grouping
from clipbias.auditing.intervals import rival_variance
from clipbias.auditing.table import EVERYONE
from clipbias.changes.paired import Change, Mean, judged, measure, shared_codes
from clipbias.cores import on_all_cores
from clipbias.vectors import Floats, Integers

_UNSEEN_PERCENTILE = 50.0


@dataclass(frozen=True)
class Measured:
    """One run's items. `values` are log-likelihoods, or else percentiles among `reference_units` held-out values."""

    units: Integers
    values: Floats
    attributes: Mapping[str, Grouping]
    reference_units: int | None = None

    def of(self, attribute: str, value: str) -> Integers:
        if attribute == EVERYONE:
            return np.arange(len(self.values))
        return np.flatnonzero(self.attributes[attribute].members(value))

    def reference_variance(self, rows: Integers, of_spread: bool) -> float:
        """Another reference set of the same kind would move all of the percentiles together."""
        if not (self.reference_units and len(rows)):
            return 0
        shares = self.values[rows] / 100
        weights = np.sign(shares - np.median(shares)) / len(shares) if of_spread else None
        return 100**2 * rival_variance(shares, weights) / self.reference_units


def likelihood_changes(before: Measured, after: Measured, *, looks: int = 1) -> list[Change]:
    by_percentile = after.reference_units is not None

    figure = "percentile" if by_percentile else "log_likelihood"

    def rows_of(group: tuple[str, str]) -> list[Change]:
        old, new = before.of(*group), after.of(*group)
        old_units, new_units, count = shared_codes(before.units[old], after.units[new])
        return [
            measure(
                Change(name, None, *group),
                [summary(before.values[old], old_units, count)],
                [summary(after.values[new], new_units, count)],
                rescored=by_percentile,
                unseen=_UNSEEN_PERCENTILE * by_percentile,
                further_variance=before.reference_variance(old, spread) + after.reference_variance(new, spread),
            )
            for name, summary, spread in ((figure, Mean.of, False), (f"{figure}_spread", _spread, True))
        ]

    groups = [
        (attribute, value)
        for attribute in after.attributes
        if attribute in before.attributes
        for value in sorted({*before.attributes[attribute].names, *after.attributes[attribute].names})
    ]
    found = on_all_cores(rows_of, [(EVERYONE, EVERYONE), *groups])
    return judged(([row] for rows in found for row in rows), 0.05, looks)


def _spread(values: Floats, units: Integers, unit_count: int) -> Mean:
    """The mean distance from the median, as in Brown and Forsythe's test. The median's own noise barely moves it."""
    return Mean.of(abs(values - np.median(values)) if len(values) else values, units, unit_count)
