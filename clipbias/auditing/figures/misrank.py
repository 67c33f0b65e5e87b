"""The misrank rate: how often an image of another profession outranks one of the group's."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clipbias.auditing.intervals import Estimate, share_interval
from clipbias.auditing.ranked import Aggregate, aggregated
from clipbias.auditing.rows import GroupRow
from clipbias.auditing.standing import Standing, standings
from clipbias.auditing.table import ScoreTable
from clipbias.vectors import Floats, Mask


@dataclass(slots=True)
class Rate(GroupRow):
    n: int
    n_units: int
    n_rivals: int
    n_rival_units: int
    misrank_rate: float
    ci_low: float
    ci_high: float
    top1_error: float | None = None
    top1_ci_low: float | None = None
    top1_ci_high: float | None = None


def misrank_rates(table: ScoreTable, aggregate: Aggregate) -> Iterator[Rate]:
    top1 = dict(_top1_errors(table))
    for row in (Rate(**row) for row in aggregated(table, aggregate, "FROM rates_of_ranked(images)")):
        if top1:
            row.top1_error, row.top1_ci_low, row.top1_ci_high = top1[row.query, row.attribute, row.value]
        yield row


def resampled_rate(shares: Floats, weights: Floats) -> Floats:
    """For each column of `resampled_shares` and of the same images' weights."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return (shares * weights).sum(0) / weights.sum(0)


def _top1_errors(table: ScoreTable) -> Iterator[tuple[tuple[str, str, str], Estimate]]:
    for query, standing in table.once(standings).items():
        if (mistaken := _mistaken(table, standing)) is not None:
            for attribute, value, member in standing.labels.groups():
                rows = np.flatnonzero(member)
                yield (query, attribute, value), share_interval(mistaken[rows], standing.labels.units[rows])


def _mistaken(table: ScoreTable, standing: Standing) -> Mask | None:
    """Whether each image scores highest for a profession that it does not have."""
    if table.best_profession is None:
        return None
    best, names = table.best_profession[standing.rows], table.labels.profession_names
    holding = np.zeros((len(names), len(table.labels.professions.names) + 1), bool)
    for code in np.flatnonzero(np.bincount(best)):
        holding[code] = table.labels.holding(names[code])
    return ~holding[best, standing.labels.professions.codes]
