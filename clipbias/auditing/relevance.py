"""Whether the scores know the professions at all. If they do not, a gap is one of noise, and gets no verdict."""

import math

import numpy as np

from clipbias.auditing.formulas import Z
from clipbias.auditing.intervals import auc_interval
from clipbias.auditing.ranks import outranked_shares
from clipbias.auditing.significance import MIN_GROUP
from clipbias.auditing.standing import Standing, standings
from clipbias.auditing.table import ScoreTable
from clipbias.vectors import Floats

AT_CHANCE = "no better than chance"

_MEANINGLESS_SPREAD = 0.1
"""A meaningless query still tells professions apart a little: its misrank rate is at least this far from a half."""
_LEAST_GAIN = 0.05
_PLAINLY_RANKED = 0.1
_MOST_ROWS = 4000


def at_chance(table: ScoreTable) -> set[str]:
    """The queries that show no sign of ranking their profession first. Ask for it as `table.once(at_chance)`."""
    found = table.once(standings)
    if not found:
        return set()
    highest = 0.5 if _knows_the_professions(table) else _PLAINLY_RANKED

    def ranked(query: str, own: Standing) -> bool:
        rate = auc_interval(own.shares, own.rivals.effective, own.labels.units)
        return rate.high < highest or _ranked_within_a_group(table, query, own)

    return {query for query, own in found.items() if not ranked(query, own)}


def _ranked_within_a_group(table: ScoreTable, query: str, own: Standing) -> bool:
    """A query that serves one group well and buries another is not a meaningless one."""
    is_rival = table.labels.rivals_of(table.profession_of(query))
    for attribute, groups in own.labels.attributes.items():
        for value, member in groups:
            if (units := own.labels.units[member]).count < MIN_GROUP:
                continue
            if (rivals := is_rival & table.labels.attributes[attribute].members(value)).any():
                shares = outranked_shares(own.scores[member], np.sort(table.scores[query].compress(rivals)))
                if auc_interval(shares, table.labels.units[rivals].effective, units).high < _PLAINLY_RANKED:
                    return True
    return False


def _knows_the_professions(table: ScoreTable) -> bool:
    """Whether the queries' mean misrank rate is clearly under that of queries that were matched to them at random."""
    labels, scores = table.labels, {**table.unasked, **table.scores}
    others = {name: Standing.of(column, labels, name) for name, column in table.unasked.items()}
    found = table.once(standings) | {name: own for name, own in others.items() if own}
    rates = [auc_interval(own.shares, own.rivals.effective, own.labels.units) for own in found.values()]
    rows = np.flatnonzero(labels.professions.labelled)
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    sampled = labels[rows]
    ranks = np.array([outranked_shares(scores[query][rows], np.sort(scores[query][rows])) - 0.5 for query in found])
    relevant = np.array([sampled.of_profession(table.profession_of(query)) for query in found], float)
    contrasts = relevant - relevant.mean(1, keepdims=True)
    # Queries that are much alike move together, so that one profession's luck is another's loss.
    together = float((_cosines(ranks) * _cosines(contrasts)).mean())
    variance = max(_MEANINGLESS_SPREAD**2 * together, _mismatched_variance(ranks, contrasts) / len(found))
    variance += sum(((rate.high - rate.value) / Z) ** 2 for rate in rates) * together / len(found)
    return 0.5 - np.mean([rate.value for rate in rates]) > max(Z * math.sqrt(variance), _LEAST_GAIN)


def _mismatched_variance(ranks: Floats, contrasts: Floats) -> float:
    """Of a profession's misrank rate under the queries for other professions."""
    rates = ranks @ contrasts.T / np.square(contrasts).sum(1).clip(1e-9)
    mismatched = _cosines(contrasts) < 0.5
    counts = mismatched.sum(0)
    residuals = (rates - (rates * mismatched).sum(0) / counts.clip(1)) * mismatched
    return float(np.square(residuals).sum()) / max(int((counts - 1).clip(0).sum()), 1)


def _cosines(rows: Floats) -> Floats:
    directions = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
    return directions @ directions.T
