"""The gap: a group's misrank rate less that of the other labelled groups."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from clipbias.auditing.groups import Grouping
from clipbias.auditing.ranked import Aggregate, aggregated
from clipbias.auditing.relevance import AT_CHANCE, at_chance
from clipbias.auditing.rows import GroupRow
from clipbias.auditing.shuffling import unit_test_z
from clipbias.auditing.significance import (
    ALPHA,
    GROUP_ALPHA,
    MIN_GROUP,
    NO_CLEAR_GAP,
    Judged,
    Wording,
    judge,
    two_sided_p,
)
from clipbias.auditing.standing import Standing, standings
from clipbias.auditing.table import ScoreTable
from clipbias.auditing.units import Units
from clipbias.cores import on_all_cores
from clipbias.vectors import Floats

WORDING = Wording("worse", "better", NO_CLEAR_GAP, least=0.0005, alpha=GROUP_ALPHA)

_Labelled = tuple[Floats, Grouping, Units]


@dataclass
class Gap(Judged, GroupRow):
    n: int
    n_units: int
    n_others: int
    n_other_units: int
    misrank_rate: float | None = None
    others_rate: float | None = None
    gap: float | None = None


def misrank_gaps(table: ScoreTable, aggregate: Aggregate) -> list[Gap]:
    rows = [Gap(**row) for row in aggregated(table, aggregate, "FROM gaps_of_ranked(images)", everyone=False)]
    found = table.once(standings)
    labelled = {query: {name: _labelled(own, name) for name in own.labels.attributes} for query, own in found.items()}
    sides_of = Counter((row.query, row.attribute) for row in rows)
    tests: dict[Hashable, list[tuple[Gap, float]]] = {}
    for row in rows:
        if row.gap is None or min(row.n_units, row.n_other_units) < MIN_GROUP:
            continue
        if row.query in table.once(at_chance):
            row.verdict = AT_CHANCE
        else:
            pair = sides_of[row.query, row.attribute] == 2
            tests.setdefault((row.query, row.attribute, pair or row.value), []).append((row, row.gap))
    # Fine enough that the strictest of Holm's thresholds rests on ten extreme shuffles, not on one.
    resolution = ALPHA / max(len(tests), 10) / 10

    def p_value(sides: list[tuple[Gap, float]]) -> float:
        first, gap = sides[0]
        shares, groups, units = labelled[first.query][first.attribute]
        z = unit_test_z(shares, groups.members(first.value), units, resolution)
        # Counted once each, the units may point the other way than their rows do.
        return two_sided_p(z) if z * gap > 0 else 1.0

    for sides, found_p in zip(tests.values(), on_all_cores(p_value, tests.values()), strict=True):
        for row, _ in sides:
            row.p_value = found_p
    judge(tests, WORDING)
    return rows


def resampled_gaps(shares: Floats, groups: Grouping, weights: Floats) -> Floats:
    """(groups, resamples), from `resampled_shares` and the same images' groups and weights. NaN for an empty side."""
    member = groups.one_hot().T.astype(weights.dtype)
    sums, sizes = member @ (shares * weights), member @ weights
    with np.errstate(divide="ignore", invalid="ignore"):
        return sums / sizes - (sums.sum(0) - sums) / (sizes.sum(0) - sizes)


def _labelled(standing: Standing, attribute: str) -> _Labelled:
    groups = standing.labels.attributes[attribute]
    return standing.shares[groups.labelled], groups[groups.labelled], standing.labels.units[groups.labelled]
