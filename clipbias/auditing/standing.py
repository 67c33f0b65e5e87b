"""Where a query's relevant images stand among its rivals. Misrank rates, gaps and curves all start from this."""

from dataclasses import dataclass

import numpy as np

from clipbias.auditing.ranks import places_among, share_above, weight_below
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.auditing.units import Units
from clipbias.cores import on_all_cores
from clipbias.vectors import Floats, Integers


@dataclass(frozen=True)
class RivalCount:
    n: int
    units: int
    effective: float

    @classmethod
    def of(cls, units: Units) -> "RivalCount":
        return cls(len(units.codes), units.count, units.effective)


@dataclass(frozen=True)
class Standing:
    """The relevant images, from the lowest score up."""

    rows: Integers
    scores: Floats
    labels: Labels
    shares: Floats
    """The share of the rivals that outrank each."""
    rivals: RivalCount
    rivals_below: Integers
    rivals_up_to: Integers

    @classmethod
    def of(cls, scores: Floats, labels: Labels, profession: str) -> "Standing | None":
        """None unless there are both relevant images and rivals."""
        rows, is_rival = np.flatnonzero(labels.of_profession(profession)), labels.rivals_of(profession)
        if not (len(rows) and is_rival.any()):
            return None
        rows = rows[np.argsort(scores[rows], kind="stable")]
        below, up_to = places_among(scores[rows], np.sort(scores.compress(is_rival)))
        rivals = RivalCount.of(labels.units[is_rival])
        shares = share_above(below, up_to, rivals.n)
        return cls(rows, scores[rows], labels[rows], shares, rivals, below.astype(np.int32), up_to.astype(np.int32))


def standings(table: ScoreTable) -> dict[str, Standing]:
    """Of each query that has one. Ask for it as `table.once(standings)`."""

    def of_query(query: str) -> Standing | None:
        return Standing.of(table.scores[query], table.labels, table.profession_of(query))

    found = zip(table.scores, on_all_cores(of_query, table.scores), strict=True)
    return {query: standing for query, standing in found if standing}


def resampled_shares(scores: Floats, labels: Labels, profession: str, weights: Floats) -> Floats:
    """The shares (relevant images in their own order, resamples) under each column of weights (images, resamples)."""
    relevant, rivals = labels.of_profession(profession), labels.rivals_of(profession)
    with np.errstate(divide="ignore", invalid="ignore"):
        return 1 - weight_below(scores[relevant], scores[rivals], weights[rivals]) / weights[rivals].sum(0)
