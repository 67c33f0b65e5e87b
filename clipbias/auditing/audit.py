"""Every figure of an audit. A figure that is listed here is computed, and has a table in the lake."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import polars as pl

from clipbias.auditing.figures import gap, lean, misrank, overall, rivals, roc, skew
from clipbias.auditing.ranked import Aggregate
from clipbias.auditing.rows import frame_of
from clipbias.auditing.table import ScoreTable


class Figure(NamedTuple):
    row: type
    rows_of: Callable[..., Iterable[Any]]
    in_sql: bool = False
    """Whether SQL defines it. Then `rows_of` takes an `Aggregate` after the `ScoreTable`."""


FIGURES = {
    "misrank_rates": Figure(misrank.Rate, misrank.misrank_rates, in_sql=True),
    "misrank_gaps": Figure(gap.Gap, gap.misrank_gaps, in_sql=True),
    "misrank_rivals": Figure(rivals.RateAgainst, rivals.misrank_rivals),
    "roc_curves": Figure(roc.Curve, roc.roc_curves, in_sql=True),
    "query_lean": Figure(lean.Lean, lean.query_lean),
    "rank_skew": Figure(skew.RankSkew, skew.rank_skew),
    "overall_tests": Figure(overall.Overall, overall.overall_tests),
}


def audit(table: ScoreTable, aggregate: Aggregate, figures: Iterable[str] = FIGURES) -> dict[str, pl.DataFrame]:
    """The rows of each figure, by the name of its table."""

    def rows_of(figure: Figure) -> Iterable[Any]:
        return figure.rows_of(table, aggregate) if figure.in_sql else figure.rows_of(table)

    return {name: frame_of(FIGURES[name].row, rows_of(FIGURES[name])) for name in figures}
