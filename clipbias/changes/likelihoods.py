"""How each group's mean likelihood changed. Under two fits only percentiles can be compared."""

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

    def reference_variance(self, rows: Integers) -> float:
        """Another reference set of the same kind would move all of the percentiles together."""
        if not (self.reference_units and len(rows)):
            return 0
        return 100**2 * rival_variance(self.values[rows] / 100) / self.reference_units


def likelihood_changes(before: Measured, after: Measured) -> list[Change]:
    by_percentile = after.reference_units is not None

    def row_of(group: tuple[str, str]) -> list[Change]:
        old, new = before.of(*group), after.of(*group)
        old_units, new_units, count = shared_codes(before.units[old], after.units[new])
        row = measure(
            Change("percentile" if by_percentile else "log_likelihood", None, *group),
            [Mean.of(before.values[old], old_units, count)],
            [Mean.of(after.values[new], new_units, count)],
            rescored=by_percentile,
            unseen=_UNSEEN_PERCENTILE * by_percentile,
            further_variance=before.reference_variance(old) + after.reference_variance(new),
        )
        return [row]

    groups = [
        (attribute, value)
        for attribute in after.attributes
        if attribute in before.attributes
        for value in sorted({*before.attributes[attribute].names, *after.attributes[attribute].names})
    ]
    return judged(on_all_cores(row_of, [(EVERYONE, EVERYONE), *groups]), least=0.05)
