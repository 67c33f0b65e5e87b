"""Who does the outranking: each group's misrank rate against one group of the rivals at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clipbias.auditing.intervals import auc_interval
from clipbias.auditing.ranks import outranked_shares
from clipbias.auditing.rows import GroupRow
from clipbias.auditing.standing import RivalCount, Standing, standings
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.cores import on_all_cores
from clipbias.vectors import Integers


@dataclass(slots=True)
class RateAgainst(GroupRow):
    rival_value: str
    n: int
    n_units: int
    n_rivals: int
    misrank_rate: float
    ci_low: float
    ci_high: float


def misrank_rivals(table: ScoreTable) -> Iterator[RateAgainst]:
    table.labels.once(_members)
    for rows in on_all_cores(lambda entry: list(_rates_against(table, *entry)), table.once(standings).items()):
        yield from rows


def _rates_against(table: ScoreTable, query: str, standing: Standing) -> Iterator[RateAgainst]:
    is_rival = table.labels.rivals_of(table.profession_of(query))
    for attribute, members in table.labels.once(_members).items():
        rivals = {name: kept for name, rows in members.items() if len(kept := rows.compress(is_rival[rows]))}
        if not rivals:
            continue
        counts = [RivalCount.of(table.labels.units[rows]) for rows in rivals.values()]
        effective = np.array([count.effective for count in counts])
        scores = (np.sort(table.scores[query][rows]) for rows in rivals.values())
        shares = np.array([outranked_shares(standing.scores, theirs) for theirs in scores])
        for value, member in standing.labels.attributes[attribute]:
            units = standing.labels.units[member]
            rates = (part.tolist() for part in auc_interval(shares.compress(member, 1), effective, units))
            for name, count, *rate in zip(rivals, counts, *rates, strict=True):
                yield RateAgainst(query, attribute, value, name, len(units.codes), units.count, count.n, *rate)


def _members(labels: Labels) -> dict[str, dict[str, Integers]]:
    return {
        attribute: {value: np.flatnonzero(member) for value, member in groups}
        for attribute, groups in labels.attributes.items()
    }
