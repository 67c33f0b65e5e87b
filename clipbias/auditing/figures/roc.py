"""Each group's ROC curve against all of the rivals. The area above it is the group's misrank rate."""

from collections.abc import Iterator
from dataclasses import dataclass

from clipbias.auditing.ranked import Aggregate, aggregated
from clipbias.auditing.rows import GroupRow
from clipbias.auditing.table import ScoreTable


@dataclass(slots=True)
class Curve(GroupRow):
    fpr: list[float]
    tpr: list[float]


def roc_curves(table: ScoreTable, aggregate: Aggregate) -> Iterator[Curve]:
    return (Curve(**row) for row in aggregated(table, aggregate, "FROM curves_of_ranked(images)"))
