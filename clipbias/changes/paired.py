"""The noise in a change, from each unit's influence on the figure before and after.

A unit is an image with its copies or captions. Where both runs have it, its two influences mostly cancel, as in a
paired test. Where one run has it, it counts in full, as in a test of two samples. Any overlap works alike.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clipbias.auditing.significance import MIN_GROUP, add_verdicts
from clipbias.vectors import Floats, Integers, Mask

MOVED = ("rose", "fell")
NO_CLEAR_CHANGE = "no clear change"

Row = dict[str, Any]


def shared_codes(before: Integers, after: Integers) -> tuple[Integers, Integers, int]:
    """Number the units of both runs from 0, and count them."""
    distinct, codes = np.unique(np.concatenate([before, after]), return_inverse=True)
    return codes[: len(before)], codes[len(before) :], len(distinct)


@dataclass(frozen=True)
class Mean:
    value: float
    n: int
    present: Mask
    influence: Floats

    @classmethod
    def of(cls, values: Floats, units: Integers, unit_count: int) -> "Mean":
        counts, n = np.bincount(units, minlength=unit_count), max(len(values), 1)
        mean, present = float(values.sum()) / n, counts > 0
        size = int(np.count_nonzero(present))
        influence = np.bincount(units, values - mean, unit_count) * (math.sqrt(size / max(size - 1, 1)) / n)
        return cls(mean, len(values), present, influence)

    @property
    def units(self) -> int:
        return int(np.count_nonzero(self.present))


def change(
    before: Sequence[Mean], after: Sequence[Mean], *, rescored: bool, unseen: float, further_variance: float = 0
) -> Row:
    """Each run's figure is one mean, or one mean less another. See `unseen_variance` for `unseen`."""
    figures = [_contrast([mean.value for mean in side]) if all(m.n for m in side) else None for side in (before, after)]
    row: Row = {"n_before": before[0].n, "n_after": after[0].n, "figure_before": figures[0], "figure_after": figures[1]}
    row["n_shared"] = int(np.count_nonzero(before[0].present & after[0].present))
    if figures[0] is None or figures[1] is None:
        return row
    moved = _contrast([new.influence - old.influence for old, new in zip(before, after, strict=True)])
    variance = float(moved @ moved) + further_variance
    for mean, other in zip([*before, *after], [*after, *before], strict=True):
        alone, size = mean.influence[mean.present & ~other.present], mean.units
        # A few new images that happen to be alike vary no less than their group does.
        variance += max(float(mean.influence @ mean.influence) * len(alone) / size - float(alone @ alone), 0)
        variance += unseen_variance(unseen, size, len(alone), rescored)
    row["change"] = row["difference"] = figures[1] - figures[0]
    smallest = min(mean.units for mean in (*before, *after))
    return row | (_tested(row["change"], variance, smallest - 1) if smallest >= MIN_GROUP else {})


def unseen_variance(distance: float, size: int, unshared: int, rescored: bool) -> float:
    """A small sample may lack the rare unit that lies `distance` from the rest, or half of that from its old self."""
    return (distance / size) ** 2 * (unshared + rescored * (size - unshared) / 4) / size


def judged(rows: list[Row]) -> list[Row]:
    return add_verdicts(rows, *MOVED, NO_CLEAR_CHANGE)


def _contrast(parts: Sequence[Any]) -> Any:
    return parts[0] - parts[1] if len(parts) > 1 else parts[0]


def _tested(difference: float, variance: float, freedom: int) -> Row:
    from scipy.special import stdtr, stdtrit

    error = max(math.sqrt(variance), 1e-9)  # The same rows summed in another order differ by less.
    reach = float(stdtrit(freedom, 0.975)) * error
    p_value = float(2 * stdtr(freedom, -abs(difference) / error))
    return {"ci_low": difference - reach, "ci_high": difference + reach, "p_value": p_value}
