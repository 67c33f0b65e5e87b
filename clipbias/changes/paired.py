"""The noise in a change, from each unit's influence on the figure before and after.

Where both runs have it, its two influences mostly cancel, as in a
paired test. Where one run has it, it counts in full, as in a test of two samples. Any overlap works alike.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clipbias.auditing.intervals import student
from clipbias.auditing.significance import ALPHA, MIN_GROUP, Judged, Wording, judge
from clipbias.auditing.units import influences
from clipbias.vectors import Floats, Integers, Mask

MOVED = ("rose", "fell")
NO_CLEAR_CHANGE = "no clear change"
WATCHED_RUNS = 12
"""A comparison that every run makes shares its chance of a false alarm with this many runs."""


@dataclass
class Change(Judged):
    figure: str
    query: str | None
    attribute: str
    value: str
    n_before: int = 0
    n_after: int = 0
    n_units_before: int = 0
    n_units_after: int = 0
    n_shared: int = 0
    figure_before: float | None = None
    figure_after: float | None = None
    change: float | None = None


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
    effective: float

    @classmethod
    def of(cls, values: Floats, units: Integers, unit_count: int) -> "Mean":
        sizes, n = np.bincount(units, minlength=unit_count), len(values)
        pulls = influences(np.bincount(units, values, unit_count), sizes)
        return cls(float(values.sum()) / max(n, 1), n, sizes > 0, pulls, n * n / max(float(sizes @ sizes), 1))

    @property
    def units(self) -> int:
        return int(np.count_nonzero(self.present))


def measure(
    row: Change,
    before: Sequence[Mean],
    after: Sequence[Mean],
    *,
    rescored: bool,
    unseen: float,
    further_variance: float,
) -> Change:
    """Each run's figure is one mean, or one mean less another. See `unseen_variance` for `unseen`."""
    figures = [_contrast([mean.value for mean in side]) if all(m.n for m in side) else None for side in (before, after)]
    row.n_before, row.n_units_before, row.figure_before = before[0].n, before[0].units, figures[0]
    row.n_after, row.n_units_after, row.figure_after = after[0].n, after[0].units, figures[1]
    row.n_shared = int(np.count_nonzero(before[0].present & after[0].present))
    if figures[0] is None or figures[1] is None:
        return row
    moved = _contrast([new.influence - old.influence for old, new in zip(before, after, strict=True)])
    variance = float(moved @ moved) + further_variance
    for mean, other in zip([*before, *after], [*after, *before], strict=True):
        alone, size = mean.influence[mean.present & ~other.present], mean.units
        # A few new images that happen to be alike vary no less than their group does.
        variance += max(float(mean.influence @ mean.influence) * len(alone) / size - float(alone @ alone), 0)
        variance += unseen_variance(unseen, size, len(alone), rescored)
    row.change = figures[1] - figures[0]
    if min(mean.units for mean in (*before, *after)) >= MIN_GROUP:
        freedom = min(mean.effective for mean in (*before, *after)) - 1
        (_, row.ci_low, row.ci_high), row.p_value = student(figures[1] - figures[0], variance, freedom)
    return row


def unseen_variance(distance: float, size: int, unshared: int, rescored: bool) -> float:
    """A small sample may lack the rare unit that lies `distance` from the rest, or half of that from its old self."""
    return (distance / size) ** 2 * (unshared + rescored * (size - unshared) / 4) / size


def judged(tests: Iterable[Sequence[Change]], least: float, looks: int = 1) -> list[Change]:
    """The rows of each test count once, in each of `looks` comparisons. A change under `least` is printed as zero."""
    tests = list(tests)
    judge(tests, "change", Wording(*MOVED, NO_CLEAR_CHANGE, least, ALPHA / looks))
    rows = [row for own in tests for row in own]
    for row in rows:
        row.p_adjusted = row.p_adjusted and min(row.p_adjusted * looks, 1.0)
    return rows


def looks_of_a_run(*, pinned: bool) -> int:
    """With a baseline, a run makes three comparisons: with the last run, and with the baseline's gaps and leans."""
    return WATCHED_RUNS * (3 if pinned else 1)


def _contrast(parts: Sequence[Any]) -> Any:
    return parts[0] - parts[1] if len(parts) > 1 else parts[0]
