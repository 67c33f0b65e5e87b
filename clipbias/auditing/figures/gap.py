"""The gap: a group's misrank rate less that of the other labelled groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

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
    as_tests,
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


def untested_gaps(table: ScoreTable, aggregate: Aggregate) -> list[Gap]:
    return [Gap(**row) for row in aggregated(table, aggregate, "FROM gaps_of_ranked(images)", everyone=False)]


def misrank_gaps(table: ScoreTable, aggregate: Aggregate) -> list[Gap]:
    return tested(untested_gaps(table, aggregate), table)


def tested(rows: list[Gap], table: ScoreTable) -> list[Gap]:
    """Gives all of a table's gaps their p-values and verdicts."""
    found = table.once(standings)
    labelled = {query: {name: _labelled(own, name) for name in own.labels.attributes} for query, own in found.items()}
    tests: list[Sequence[Gap]] = []
    for _, groups in groupby(rows, lambda row: (row.query, row.attribute)):
        for sides in as_tests(list(groups)):
            if sides[0].gap is None or min(sides[0].n_units, sides[0].n_other_units) < MIN_GROUP:
                continue
            if sides[0].query in table.once(at_chance):
                for row in sides:
                    row.verdict = AT_CHANCE
            else:
                tests.append(sides)
    # Fine enough that the strictest of Holm's thresholds rests on ten extreme shuffles, not on one.
    resolution = ALPHA / max(len(tests), 10) / 10

    def p_value(first: Gap) -> float:
        shares, groups, units = labelled[first.query][first.attribute]
        z = unit_test_z(shares, groups.members(first.value), units, resolution)
        # Counted once each, the units may point the other way than their rows do.
        return two_sided_p(z) if z * (first.gap or 0) > 0 else 1.0

    for sides, found_p in zip(tests, on_all_cores(p_value, (sides[0] for sides in tests)), strict=True):
        for row in sides:
            row.p_value = found_p
    judge(tests, "gap", WORDING)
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
