"""One test for each attribute across all of the queries, which can see what no single group and query can.

Each group and query has a rank test's z. Two sums are tried: of their squares, for differences in any direction, and of
each group's over the queries, for a group that fares alike under all. Both allow for queries that are correlated.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clipbias.auditing.figures.lean import all_leans, pairings
from clipbias.auditing.groups import Grouping
from clipbias.auditing.pairing import Leans, Pairing
from clipbias.auditing.relevance import AT_CHANCE, at_chance
from clipbias.auditing.significance import ALPHA, MIN_GROUP, TOO_FEW, holm
from clipbias.auditing.standing import standings
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.cores import on_all_cores
from clipbias.vectors import Floats, Integers, Mask

DIFFERS, NO_CLEAR_DIFFERENCE = "groups differ", "no clear difference"
_MOST_UNITS = 3000
"""For measuring how the queries are correlated. The z values use them all."""


@dataclass(slots=True)
class Overall:
    attribute: str
    figure: str
    n_queries: int
    n_groups: int
    n_units: int
    p_value: float | None = None
    p_adjusted: float | None = None
    verdict: str = TOO_FEW


@dataclass(frozen=True)
class _Evidence:
    """One query's leans, and the ranks behind them of some of the rows."""

    leans: Leans
    rows: Integers
    ranks: Floats


def overall_tests(table: ScoreTable) -> list[Overall]:
    labels = table.labels
    in_sample = labels.units.numbers % (labels.units.count // _MOST_UNITS + 1) == 0
    sample = np.flatnonzero(in_sample)
    sampled, meaningless = labels[sample], table.once(at_chance)
    relevant = np.zeros(len(labels), bool)
    for query, standing in table.once(standings).items():
        relevant[standing.rows] |= query not in meaningless
    table.once(all_leans)
    sampled.once(pairings)

    def of_attribute(attribute: str) -> list[Overall]:
        labelled = labels.attributes[attribute].labelled
        gap = _tested(labels, attribute, "gap", _of_gaps(table, attribute, in_sample), labelled & relevant)
        if meaningless and not relevant.any():
            gap.verdict = AT_CHANCE
        return [gap, _tested(labels, attribute, "lean", _of_leans(table, attribute, sample, sampled), labelled)]

    rows = [row for own in on_all_cores(of_attribute, labels.attributes) for row in own]
    tested = [row for row in rows if row.p_value is not None]
    for row, adjusted in zip(tested, holm([row.p_value or 0.0 for row in tested]).tolist(), strict=True):
        row.p_adjusted, row.verdict = adjusted, DIFFERS if adjusted <= ALPHA else NO_CLEAR_DIFFERENCE
    return rows


def _of_gaps(table: ScoreTable, attribute: str, in_sample: Mask) -> Iterator[_Evidence]:
    """Among a query's relevant images, whether a group's are outranked more."""
    for query, standing in table.once(standings).items():
        if query not in table.once(at_chance):
            one_stratum = Grouping([], np.full(len(standing.rows), -1))
            pairing = Pairing(standing.labels.attributes[attribute], one_stratum, standing.labels.units)
            ranks = pairing.ranks(standing.shares)
            rows = standing.rows[pairing.rows]
            yield _Evidence(pairing.leans(ranks), rows[in_sample[rows]], ranks[in_sample[rows]])


def _of_leans(table: ScoreTable, attribute: str, sample: Integers, sampled: Labels) -> Iterator[_Evidence]:
    pairing = sampled.once(pairings)[attribute]
    for query, leans in table.once(all_leans).items():
        ranks = pairing.ranks(table.scores[query][sample])
        ranks[sampled.of_profession(table.profession_of(query))[pairing.rows]] = 0
        yield _Evidence(leans[attribute], sample[pairing.rows], ranks)


def _tested(labels: Labels, attribute: str, figure: str, found: Iterator[_Evidence], covered: Mask) -> Overall:
    evidence = [each for each in found if len(each.leans.lean)]
    groups, units = labels.attributes[attribute][covered], labels.units[covered]
    counts = np.zeros(len(groups.names))
    counts[groups.sizes > 0] = [units[member].count for _, member in groups]
    z = np.zeros((len(evidence), len(counts)))
    for place, each in enumerate(evidence):
        z[place, each.leans.sides.codes] = each.leans.z
    paired = np.isin(np.arange(len(counts)), [code for each in evidence for code in each.leans.sides.codes])
    kept = paired & (counts >= MIN_GROUP) & (counts.sum() - counts >= MIN_GROUP)
    row = Overall(attribute, figure, len(evidence), int(kept.sum()), units.count)
    if kept.any():
        odds = np.sqrt(counts[kept] / (counts.sum() - counts[kept]))
        between_groups = np.linalg.eigvalsh(np.diag(1 + odds**2) - np.outer(odds, odds))
        between_queries, z = _correlation(evidence, labels), z[:, kept]
        any_way = _tail(float(np.square(z).sum()), np.outer(np.linalg.eigvalsh(between_queries), between_groups))
        one_way = _tail(float(np.square(z.sum(0)).sum()) / max(float(between_queries.sum()), 1.0), between_groups)
        row.p_value = min(2 * min(any_way, one_way), 1.0)
    return row


def _correlation(evidence: list[_Evidence], labels: Labels) -> Floats:
    """Of the queries' z values, from the units that they share."""
    from scipy.sparse import csr_array

    queries = np.repeat(np.arange(len(evidence)), [len(each.rows) for each in evidence])
    units = labels.units.numbers[np.concatenate([each.rows for each in evidence])]
    totals = csr_array(
        (np.concatenate([each.ranks for each in evidence]), (queries, units)), (len(evidence), labels.units.count)
    )
    if len(units) < 0.1 * len(evidence) * len(used := np.flatnonzero(np.bincount(units))):
        products = (totals @ totals.T).toarray()
    else:
        dense = totals[:, used].toarray()
        products = dense @ dense.T
    lengths = np.sqrt(products.diagonal()).clip(1e-12)
    correlation = products / np.outer(lengths, lengths)
    np.fill_diagonal(correlation, 1)
    return correlation


def _tail(statistic: float, weights: Floats) -> float:
    """Of a weighted sum of squared normals, by the chi-squared that has its first three moments (Imhof, 1961)."""
    from scipy.special import chdtrc

    first, second, third = (float((weights.clip(0) ** power).sum()) for power in (1, 2, 3))
    freedom = second**3 / third**2
    return float(chdtrc(freedom, max((statistic - first) * second / third + freedom, 0)))
