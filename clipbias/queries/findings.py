"""Which of many queries are biased, towards whom, and which to read first."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from clipbias.auditing.figures.lean import WORDING
from clipbias.auditing.figures.skew import best_rows
from clipbias.auditing.formulas import Z
from clipbias.auditing.groups import UNLABELLED
from clipbias.auditing.intervals import wilson
from clipbias.auditing.rows import GroupRow, columns_of, frame_of
from clipbias.auditing.significance import MIN_GROUP, Judged, Wording, as_tests, judge
from clipbias.auditing.table import Labels
from clipbias.cores import on_all_cores
from clipbias.queries.discoveries import LEAST_EFFECT, judged, prioritised
from clipbias.queries.excess import Baseline
from clipbias.queries.harms import harm_of
from clipbias.queries.log import QueryLog
from clipbias.vectors import Floats, Integers, Mask

TOP_K = 20
UNKNOWN_IMAGE = -1
"""In a list of results, an image that the dataset lacks."""

_QUERIES_PER_TASK = 16
_FIGURES = ["n", "n_units", "k", "top_share", "expected_share", "lean", "effect", "deviation", "trials", "testable"]
_FIGURES += ["n_others", "n_other_units", "lean_low", "lean_high", "top_units"]


class Results(NamedTuple):
    """What a search gave for a query: a score for every image, or only its first results."""

    query: str
    scores: Floats | None = None
    first: Integers | None = None
    """Rows, from the best down. By default, they follow from the scores."""

    def best(self, k: int) -> Integers:
        if self.first is not None:
            return self.first[:k]
        assert self.scores is not None
        return best_rows(self.scores, min(k, len(self.scores)))


def expected_among(labels: Labels, profession: str) -> dict[str, Mask | slice]:
    """By attribute, the images whose mix a first page should have: the relevant ones where there are some, else all."""
    relevant = labels.of_profession(profession)
    return {
        name: relevant if (relevant & groups.labelled).any() else slice(None)
        for name, groups in labels.attributes.items()
    }


@dataclass
class Finding(Judged, GroupRow):
    """The interval and the p-values are those of `excess_lean`, else of `lean`, else of `top_share`."""

    count: int
    names_group: bool
    harm: str | None
    n: int
    n_units: int
    lean: float | None
    excess_lean: float | None
    k: int
    top_share: float | None
    expected_share: float | None
    exposure_ratio: float | None
    priority: int | None
    n_others: int | None
    n_other_units: int | None
    lean_low: float | None
    lean_high: float | None
    top_units: float
    """How many independent results the top share is worth."""
    exposure_ratio_low: float | None
    exposure_ratio_high: float | None


@dataclass
class ControlLean(Judged):
    attribute: str
    value: str
    controls: int
    lean: float


@dataclass
class Screening:
    """Measures queries one at a time, so that no more than a few scorings are ever held."""

    labels: Labels
    log: QueryLog
    baseline: Baseline
    k: int = TOP_K
    _pools: dict[str, dict[str, tuple[Floats, Floats, Floats]]] = field(default_factory=dict)

    def findings(self, results: Iterable[Results]) -> pl.DataFrame:
        """A `Finding` for each query, attribute and group."""
        attributes = {name: groups for name, groups in self.labels.attributes.items() if groups.names}
        named = self.log.named({name: groups.names for name, groups in attributes.items()})
        remaining = iter(results)
        tasks = iter(lambda: list(islice(remaining, _QUERIES_PER_TASK)), [])
        measured = [each for task in on_all_cores(self._measure_all, tasks) for each in task]
        queries = [query for query, _ in measured]
        about = pl.DataFrame(
            {
                "query": queries,
                "count": [self.log.counts[query] for query in queries],
                "harm": pl.Series(map(harm_of, queries), dtype=pl.String),
            }
        )
        parts = []
        for name, groups in attributes.items():
            figures = np.concatenate([by_attribute[name] for _, by_attribute in measured])
            own = about.with_columns(names_group=pl.Series([name in named[query] for query in queries]))
            rows = own.join(
                pl.DataFrame({"attribute": name, "value": groups.names}), how="cross", maintain_order="left_right"
            )
            parts.append(rows.hstack(pl.DataFrame(figures, _FIGURES, orient="row").fill_nan(None)))
        rows = prioritised(judged(pl.concat(parts), self.baseline.spreads))
        rows = rows.with_columns(
            excess_lean=pl.when(pl.col("lean").is_not_null() & bool(self.baseline.count)).then("effect"),
            exposure_ratio=pl.when(pl.col("expected_share") > 0).then(pl.col("top_share") / pl.col("expected_share")),
        )
        return _with_exposure_intervals(rows).select(
            pl.col(name).cast(kind) for name, kind in columns_of(Finding).items()
        )

    def control_leans(self) -> pl.DataFrame:
        """A `ControlLean` for each group: how far its photos score higher whatever the query."""
        tests: list[Sequence[ControlLean]] = []
        count = self.baseline.count
        for name, leans in self.baseline.leans().items() if count else ():
            values = [self.labels.attributes[name].names[code] for code in leans.sides.codes]
            columns = zip(values, leans.lean, Z * leans.deviation, leans.p_values, strict=True)
            tests += as_tests(
                [
                    ControlLean(name, value, count, lean, ci_low=lean - reach, ci_high=lean + reach, p_value=p_value)
                    for value, lean, reach, p_value in columns
                ]
            )
        judge(tests, "lean", Wording(*WORDING[:3], least=LEAST_EFFECT))
        return frame_of(ControlLean, (row for rows in tests for row in rows))

    def _measure_all(self, task: list[Results]) -> list[tuple[str, dict[str, Floats]]]:
        return [(results.query, dict(self._measure(results))) for results in task]

    def _measure(self, results: Results) -> Iterator[tuple[str, Floats]]:
        """For each attribute, its groups' `_FIGURES`."""
        query, scores, first = results.query, results.scores, results.best(self.k)
        profession = self.log.professions.get(query, query)
        depth, first = len(first), first[first != UNKNOWN_IMAGE]
        leans = {} if scores is None else self.baseline.excess(scores, profession)
        for name, groups in self.labels.attributes.items():
            figures = np.full((len(groups.names), len(_FIGURES)), np.nan)
            column = dict(zip(_FIGURES, figures.T, strict=True))
            shown = first[groups.codes[first] != UNLABELLED]
            column["n"][:], column["n_units"][:], column["expected_share"][:] = self._pool(profession)[name]
            column["k"][:], column["testable"][:] = depth, False
            column["top_units"][:] = self.labels.units[shown].effective
            if len(shown):
                column["top_share"][:] = groups[shown].sizes / len(shown)
            if name in leans:
                excess, sides = leans[name].excess, leans[name].excess.sides
                found = {"lean": leans[name].own.lean, "effect": excess.lean, "deviation": excess.deviation}
                _, found["lean_low"], found["lean_high"] = leans[name].own.estimate
                others = {"n_others": sides.n_others, "n_other_units": sides.n_other_units}
                for figure, values in (
                    found | others | {"n": sides.n, "n_units": sides.n_units, "testable": sides.testable}
                ).items():
                    column[figure][sides.codes] = values
            elif len(shown):
                units = self.labels.units[shown]
                column["effect"][:], column["trials"][:] = (
                    column["top_share"] - column["expected_share"],
                    units.effective,
                )
                column["testable"][:] = (units.count >= MIN_GROUP) & (column["n_units"] >= MIN_GROUP)
            yield name, figures

    def _pool(self, profession: str) -> dict[str, tuple[Floats, Floats, Floats]]:
        """Each group's images, units and share, among those that a first page should be like."""
        profession = profession if self.labels.holding(profession).any() else ""
        if profession not in self._pools:
            pools = {}
            for name, rows in expected_among(self.labels, profession).items():
                pool, units = self.labels.attributes[name][rows], self.labels.units[rows]
                counts = np.array([units[pool.codes == code].count for code in range(len(pool.names))], float)
                pools[name] = pool.sizes.astype(float), counts, pool.mix
            self._pools[profession] = pools
        return self._pools[profession]


def _with_exposure_intervals(rows: pl.DataFrame) -> pl.DataFrame:
    share, units, expected = (rows[name].to_numpy() for name in ("top_share", "top_units", "expected_share"))
    with np.errstate(divide="ignore", invalid="ignore"):
        _, low, high = (np.where(expected > 0, end / expected, np.nan) for end in wilson(share, units))
    return rows.hstack(pl.DataFrame({"exposure_ratio_low": low, "exposure_ratio_high": high}).fill_nan(None))
