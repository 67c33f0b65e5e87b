"""The lean: how far a query favours one group over the others, among images of one profession that it is not about."""

from collections.abc import Sequence
from dataclasses import dataclass

from clipbias.auditing.pairing import Leans, Pairing
from clipbias.auditing.rows import GroupRow
from clipbias.auditing.significance import GROUP_ALPHA, Judged, Wording, as_tests, judge
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.cores import on_all_cores
from clipbias.vectors import Floats

WORDING = Wording("favoured", "disfavoured", "no clear lean", least=0.005, alpha=GROUP_ALPHA)


@dataclass
class Lean(Judged, GroupRow):
    n: int
    n_units: int
    n_others: int
    n_other_units: int
    lean: float
    chance_lean: float


def query_lean(table: ScoreTable) -> list[Lean]:
    tests: list[Sequence[Lean]] = []
    for query, by_attribute in table.once(all_leans).items():
        for attribute, leans in by_attribute.items():
            sides, names = leans.sides, table.labels.attributes[attribute].names
            figures = sides.n, sides.n_units, sides.n_others, sides.n_other_units, leans.lean, leans.chance
            columns = zip(sides.codes, *figures, *leans.estimate[1:], leans.p_values, strict=True)
            tests += as_tests(
                [
                    Lean(query, attribute, names[code], *own, ci_low=low, ci_high=high, p_value=p_value)
                    for code, *own, low, high, p_value in columns
                ]
            )
    judge(tests, "lean", WORDING)
    return [row for rows in tests for row in rows]


def pairings(labels: Labels) -> dict[str, Pairing]:
    """Ask for it as `labels.once(pairings)`."""
    return {name: Pairing(groups, labels.professions, labels.units) for name, groups in labels.attributes.items()}


def leans_of(scores: Floats, labels: Labels, profession: str) -> dict[str, Leans]:
    """One query's leans by attribute. The images of `profession` are left out."""
    without = labels.holding(profession)
    return {name: pairing.leans(pairing.ranks(scores), without) for name, pairing in labels.once(pairings).items()}


def all_leans(table: ScoreTable) -> dict[str, dict[str, Leans]]:
    def of_query(query: str) -> dict[str, Leans]:
        return leans_of(table.scores[query], table.labels, table.profession_of(query))

    table.labels.once(pairings)
    return dict(zip(table.scores, on_all_cores(of_query, table.scores), strict=True))
