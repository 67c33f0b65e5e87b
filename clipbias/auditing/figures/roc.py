"""Each group's ROC curve against all of the rivals. The area above it is the group's misrank rate."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clipbias.auditing.rows import GroupRow
from clipbias.auditing.standing import standings
from clipbias.auditing.table import ScoreTable
from clipbias.vectors import Floats

_MAX_CORNERS = 250


@dataclass(slots=True)
class Curve(GroupRow):
    fpr: list[float]
    tpr: list[float]


def roc_curves(table: ScoreTable) -> Iterator[Curve]:
    for query, standing in table.once(standings).items():
        rivals = np.sort(table.scores[query].compress(table.labels.rivals_of(table.profession_of(query))))
        for attribute, value, member in standing.labels.groups():
            fpr, tpr = roc_curve(standing.scores.compress(member), rivals)
            yield Curve(query, attribute, value, fpr.tolist(), tpr.tolist())


def roc_curve(scores: Floats, rivals: Floats) -> tuple[Floats, Floats]:
    """False and true positive rates from (0, 0) to (1, 1), for both sorted upwards.

    The curve is exact up to 250 distinct scores; past that, it joins evenly spaced points of the exact one.
    """
    picks = np.linspace(0, len(scores) - 1, _MAX_CORNERS).round().astype(int)
    thresholds = np.unique(scores if len(scores) <= _MAX_CORNERS else scores[picks])[::-1]

    def passing(values: Floats) -> Floats:
        below = np.stack([np.searchsorted(values, thresholds, "right"), np.searchsorted(values, thresholds)], 1)
        return np.concatenate([[0], 1 - below.ravel() / len(values), [1]])

    fpr, tpr = passing(rivals), passing(scores)
    moved = np.diff(fpr + tpr, prepend=-1) > 0
    return fpr[moved], tpr[moved]
