"""How misrank rates and gaps changed: DeLong's paired test, for runs that need not share all of their images."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from clipbias.auditing.audit import EVERYONE, Labels
from clipbias.auditing.ranks import outranked_shares
from clipbias.changes.paired import Mean, Row, change, judged, shared_codes, unseen_variance
from clipbias.cores import on_all_cores
from clipbias.vectors import Floats, Integers, Mask

_UNSEEN_SHARE = 0.5
_MOST_RIVALS = 10_000
"""Of each kind, shared and not, for measuring the rivals' noise. The figures themselves use them all."""


@dataclass(frozen=True)
class Scored:
    """One run's images. Equal `contents` are the same picture."""

    contents: Integers
    labels: Labels
    scores: Mapping[str, Floats]


def misrank_changes(before: Scored, after: Scored, *, rescored: bool) -> list[Row]:
    """For the queries and attributes of both. `rescored` says that shared images have other scores."""
    *units, count = shared_codes(before.contents, after.contents)

    def rows_of(query: str) -> list[Row]:
        return list(_of_query(query, (before, after), units, count, rescored))

    queries = [query for query in after.scores if query in before.scores]
    return judged([row for rows in on_all_cores(rows_of, queries) for row in rows])


def _of_query(
    query: str, runs: tuple[Scored, Scored], units: list[Integers], count: int, rescored: bool
) -> Iterator[Row]:
    own = [run.labels.of_profession(query) for run in runs]
    rivals = [run.labels.professions.labelled & ~mask for run, mask in zip(runs, own, strict=True)]
    if not all(mask.any() for mask in (*own, *rivals)):
        return
    *own_units, own_count = shared_codes(units[0][own[0]], units[1][own[1]])
    sample = _RivalSample([codes[mask] for codes, mask in zip(units, rivals, strict=True)], count, rescored)
    sides = [
        _Side(run.labels[own[i]], run.scores[query][own[i]], run.scores[query][rivals[i]], sample.rows[i], own_units[i])
        for i, run in enumerate(runs)
    ]

    def compared(parts: list[list[Mask]]) -> Row:
        old, new = ([side.mean(part, own_count) for part in masks] for side, masks in zip(sides, parts, strict=True))
        noise = sample.variance([side.rival_influence(masks) for side, masks in zip(sides, parts, strict=True)])
        return {"query": query} | change(old, new, rescored=rescored, unseen=_UNSEEN_SHARE, further_variance=noise)

    everyone = [[np.ones(len(side.shares), bool)] for side in sides]
    yield compared(everyone) | {"figure": "misrank_rate", "attribute": EVERYONE, "value": EVERYONE}
    for attribute in (name for name in runs[1].labels.attributes if name in runs[0].labels.attributes):
        groupings = [side.labels.attributes[attribute] for side in sides]
        values = sorted({value for groups in groupings for value, _ in groups})
        for value in values:
            members = [groups.members(value) for groups in groupings]
            parts = [[mask, groups.labelled & ~mask] for mask, groups in zip(members, groupings, strict=True)]
            test = (query, attribute) if len(values) == 2 else (query, attribute, value)
            yield compared(parts) | {"figure": "gap", "attribute": attribute, "value": value, "test": test}


class _Side:
    """One run's images of the queried profession, sorted by score, against its rivals."""

    def __init__(self, labels: Labels, scores: Floats, rivals: Floats, sampled: Integers, units: Integers) -> None:
        order = np.argsort(scores)
        self.labels, self.units, self.rival_count = labels[order], units[order], len(rivals)
        self.shares = outranked_shares(scores[order], np.sort(rivals))
        self._below = np.searchsorted(scores[order], rivals[sampled], "left")
        self._up_to = np.searchsorted(scores[order], rivals[sampled], "right")

    def mean(self, part: Mask, unit_count: int) -> Mean:
        return Mean.of(self.shares[part], self.units[part], unit_count)

    def rival_influence(self, parts: list[Mask]) -> Floats:
        weights = sum(sign * part / max(part.sum(), 1) for sign, part in zip((1, -1), parts, strict=False))
        outranked = np.concatenate([[0], np.cumsum(weights)])
        return ((outranked[self._below] + outranked[self._up_to]) / 2 - self.shares @ weights) / self.rival_count


class _RivalSample:
    """Rivals that only one run has are sampled apart, or a few new ones among a million would be missed."""

    def __init__(self, units: list[Integers], unit_count: int, rescored: bool) -> None:
        present = [np.bincount(codes, minlength=unit_count) > 0 for codes in units]
        stands_for = np.zeros(unit_count)
        for kind in map(np.flatnonzero, (present[0] & present[1], present[0] ^ present[1])):
            chosen = kind[:: len(kind) // _MOST_RIVALS + 1]
            stands_for[chosen] = len(kind) / max(len(chosen), 1)
        sampled = stands_for > 0
        self.rows = [np.flatnonzero(sampled[codes]) for codes in units]
        picked = np.flatnonzero(sampled)
        self._places = [np.searchsorted(picked, codes[rows]) for codes, rows in zip(units, self.rows, strict=True)]
        self._stands_for = stands_for[picked]
        sizes, shared = [int(mask.sum()) for mask in present], int((present[0] & present[1]).sum())
        self._unseen = sum(unseen_variance(_UNSEEN_SHARE, size, size - shared, rescored) for size in sizes)

    def variance(self, influences: list[Floats]) -> float:
        old, new = (
            np.bincount(places, influence, len(self._stands_for))
            for places, influence in zip(self._places, influences, strict=True)
        )
        return float(self._stands_for @ (new - old) ** 2) + self._unseen
