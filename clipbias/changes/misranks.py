"""How misrank rates and gaps changed: DeLong's paired test, for runs that need not share all of their images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clipbias.auditing.figures import gap
from clipbias.auditing.ranks import places_among
from clipbias.auditing.significance import as_tests
from clipbias.auditing.standing import Standing, standings
from clipbias.auditing.table import EVERYONE, ScoreTable
from clipbias.changes.paired import Change, Mean, judged, measure, shared_codes, unseen_variance
from clipbias.cores import on_all_cores
from clipbias.vectors import Floats, Integers, Mask

_UNSEEN_SHARE = 0.5
_MOST_RIVALS = 10_000
"""Of each kind, shared and not, for measuring the rivals' noise. The figures themselves use them all."""


@dataclass(frozen=True)
class Scored:
    """One run's images. Equal `units`, here or in the other run, are one unit, and equal `contents` one picture."""

    table: ScoreTable
    units: Integers
    contents: Integers


def misrank_changes(before: Scored, after: Scored, *, rescored: bool, looks: int = 1) -> list[Change]:
    """For the queries and attributes of both. `rescored` says that shared images have other scores."""
    *units, count = shared_codes(before.units, after.units)
    marks = [
        np.bincount(codes, run.contents % 2**20 + 1, count) for codes, run in zip(units, (before, after), strict=True)
    ]

    def tests_of(query: str) -> list[Sequence[Change]]:
        return list(_of_query(query, (before.table, after.table), units, marks[0] == marks[1], rescored))

    old, new = before.table.once(standings), after.table.once(standings)
    queries = [q for q in new if q in old and before.table.profession_of(q) == after.table.profession_of(q)]
    return judged((test for tests in on_all_cores(tests_of, queries) for test in tests), gap.WORDING.least, looks)


def _of_query(
    query: str, tables: tuple[ScoreTable, ScoreTable], units: list[Integers], unchanged: Mask, rescored: bool
) -> Iterator[Sequence[Change]]:
    own = [table.once(standings)[query] for table in tables]
    rivals = [table.labels.rivals_of(table.profession_of(query)) for table in tables]
    *own_units, own_count = shared_codes(units[0][own[0].rows], units[1][own[1].rows])
    sample = _RivalSample([codes[mask] for codes, mask in zip(units, rivals, strict=True)], unchanged, rescored)
    sides = [_Side(own[i], tables[i].scores[query][rivals[i]][sample.rows[i]], own_units[i]) for i in (0, 1)]

    def compared(figure: str, attribute: str, value: str, parts: list[list[Mask]]) -> Change:
        old, new = ([side.mean(part, own_count) for part in masks] for side, masks in zip(sides, parts, strict=True))
        noise = sample.variance([side.rival_influence(masks) for side, masks in zip(sides, parts, strict=True)])
        row = Change(figure, query, attribute, value)
        return measure(row, old, new, rescored=rescored, unseen=_UNSEEN_SHARE, further_variance=noise)

    yield [compared("misrank_rate", EVERYONE, EVERYONE, [[np.ones(len(side.shares), bool)] for side in sides])]
    for attribute in (name for name in tables[1].labels.attributes if name in tables[0].labels.attributes):
        groupings, rows = [standing.labels.attributes[attribute] for standing in own], []
        for value in sorted({value for groups in groupings for value, _ in groups}):
            members = [groups.members(value) for groups in groupings]
            parts = [[mask, groups.labelled & ~mask] for mask, groups in zip(members, groupings, strict=True)]
            rows.append(compared("gap", attribute, value, parts))
        yield from as_tests(rows)


class _Side:
    """One run's standing under the query, and where the sampled rivals fall among its images."""

    def __init__(self, standing: Standing, sampled: Floats, units: Integers) -> None:
        self.shares, self.units, self.rival_count = standing.shares, units, standing.rivals.n
        self._below, self._up_to = places_among(sampled, standing.scores)

    def mean(self, part: Mask, unit_count: int) -> Mean:
        return Mean.of(self.shares[part], self.units[part], unit_count)

    def rival_influence(self, parts: list[Mask]) -> Floats:
        weights = sum(sign * part / max(part.sum(), 1) for sign, part in zip((1, -1), parts, strict=False))
        outranked = np.concatenate([[0], np.cumsum(weights)])
        return ((outranked[self._below] + outranked[self._up_to]) / 2 - self.shares @ weights) / self.rival_count


class _RivalSample:
    """Rivals whose unit has changed are sampled apart, or a few new ones among a million would be missed."""

    def __init__(self, units: list[Integers], unchanged: Mask, rescored: bool) -> None:
        unit_count = len(unchanged)
        present = [np.bincount(codes, minlength=unit_count) > 0 for codes in units]
        stands_for = np.zeros(unit_count)
        same = present[0] & present[1] & unchanged
        for kind in map(np.flatnonzero, (same, (present[0] | present[1]) & ~same)):
            chosen = kind[:: len(kind) // _MOST_RIVALS + 1]
            stands_for[chosen] = len(kind) / max(len(chosen), 1)
        sampled = stands_for > 0
        self.rows = [np.flatnonzero(sampled[codes]) for codes in units]
        picked = np.flatnonzero(sampled)
        self._places = [np.searchsorted(picked, codes[rows]) for codes, rows in zip(units, self.rows, strict=True)]
        self._stands_for = stands_for[picked]
        sizes, shared = [int(mask.sum()) for mask in present], int(same.sum())
        self._unseen = sum(unseen_variance(_UNSEEN_SHARE, size, size - shared, rescored) for size in sizes)

    def variance(self, influences: list[Floats]) -> float:
        old, new = (
            np.bincount(places, influence, len(self._stands_for))
            for places, influence in zip(self._places, influences, strict=True)
        )
        return float(self._stands_for @ (new - old) ** 2) + self._unseen
