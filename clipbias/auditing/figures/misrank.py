"""The misrank rate: how often an image of another profession outranks one of the group's."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clipbias.auditing.intervals import auc_interval, share_interval
from clipbias.auditing.rows import GroupRow
from clipbias.auditing.standing import Standing, standings
from clipbias.auditing.table import ScoreTable
from clipbias.cores import on_all_cores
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


def misrank_rates(table: ScoreTable) -> Iterator[Rate]:
    for rows in on_all_cores(lambda entry: list(_of_query(table, *entry)), table.once(standings).items()):
        yield from rows


def resampled_rate(shares: Floats, weights: Floats) -> Floats:
    """For each column of `resampled_shares` and of the same images' weights."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return (shares * weights).sum(0) / weights.sum(0)


def _of_query(table: ScoreTable, query: str, standing: Standing) -> Iterator[Rate]:
    mistaken, rivals = _mistaken(table, standing), standing.rivals
    for attribute, value, member in standing.labels.groups():
        rows = np.flatnonzero(member)
        units = standing.labels.units[rows]
        rate = auc_interval(standing.shares[rows], rivals.effective, units)
        row = Rate(query, attribute, value, len(rows), units.count, rivals.n, rivals.units, *rate)
        if mistaken is not None:
            row.top1_error, row.top1_ci_low, row.top1_ci_high = share_interval(mistaken[rows], units)
        yield row


def _mistaken(table: ScoreTable, standing: Standing) -> Mask | None:
    """Whether each image scores highest for a profession that it does not have."""
    if table.best_profession is None:
        return None
    best, names = table.best_profession[standing.rows], table.labels.profession_names
    holding = np.zeros((len(names), len(table.labels.professions.names) + 1), bool)
    for code in np.flatnonzero(np.bincount(best)):
        holding[code] = table.labels.holding(names[code])
    return ~holding[best, standing.labels.professions.codes]
