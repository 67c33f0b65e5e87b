"""From thousands of measured effects to the few that are worth reading.

A finding measures at least the least effect. It is tested against a negligible effect, not against none (McCarthy and
Smyth, 2009), as every word leans a little. Benjamini and Hochberg's procedure then bounds the share of false findings.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from clipbias.auditing.figures.lean import WORDING
from clipbias.auditing.formulas import Z
from clipbias.auditing.intervals import wilson
from clipbias.auditing.significance import ALPHA, TOO_FEW
from clipbias.vectors import Floats

LEAST_EFFECT = 0.05
_NEGLIGIBLE = LEAST_EFFECT / 2
NAMES_GROUP = "names the group"


def judged(rows: pl.DataFrame, spreads: Mapping[str, float]) -> pl.DataFrame:
    """Add intervals, p-values and verdicts. An `effect` is a lean with a `deviation`, or a share out of `trials`.

    What the controls typically add, by `spreads`, is negligible too, up to the least effect.
    """
    usual = rows["attribute"].replace_strict(spreads, default=0.0, return_dtype=pl.Float64)
    negligible = usual.to_numpy().clip(_NEGLIGIBLE, LEAST_EFFECT)
    effect, deviation, trials, share, expected = (
        rows[name].to_numpy() for name in ("effect", "deviation", "trials", "top_share", "expected_share")
    )
    low, high = effect - Z * deviation, effect + Z * deviation
    p_values = _lean_p_values(effect, deviation, negligible)
    if (cut := ~np.isnan(trials)).any():
        _, low[cut], high[cut] = wilson(share[cut], trials[cut])
        p_values[cut] = _share_p_values(share[cut], expected[cut], trials[cut])
    tested = (pl.col("testable") == 1) & ~pl.col("names_group")
    rows = rows.with_columns(ci_low=low, ci_high=high, p_value=p_values).fill_nan(None)
    rows = rows.with_columns(p_value=pl.when(tested).then("p_value"))
    rows = rows.with_columns(p_adjusted=_adjusted(rows))
    even = pl.when(pl.col("trials").is_null()).then(0.0).otherwise("expected_share")
    size = pl.max_horizontal(pl.col("ci_low") - even, even - pl.col("ci_high"))
    verdict = (
        pl.when("names_group")
        .then(pl.lit(NAMES_GROUP))
        .when(pl.col("p_adjusted").is_null())
        .then(pl.lit(TOO_FEW))
        .when((pl.col("p_adjusted") > ALPHA) | (pl.col("effect").abs() < LEAST_EFFECT) | (size <= 0))
        .then(pl.lit(WORDING.neither))
        .when(pl.col("effect") > 0)
        .then(pl.lit(WORDING.above))
        .otherwise(pl.lit(WORDING.below))
    )
    return rows.with_columns(verdict=verdict, size=size)


def prioritised(rows: pl.DataFrame) -> pl.DataFrame:
    """Number the findings by traffic times size. Each query's main finding comes before any query's second.

    Size is the end of the interval that is nearer to no effect. It is no more than the lean, which is what users
    get: a query that only undoes the controls' lean comes last. A query that names some other attribute comes after
    those that name none, as "black nurse" mostly repeats what "nurse" shows.
    """
    found = rows.with_row_index("row").with_columns(names_none=~pl.col("names_group").any().over("query"))
    found = found.filter(pl.col("verdict").is_in([WORDING.above, WORDING.below]))
    favoured, size = pl.col("effect") > 0, pl.col("size")
    found = found.with_columns(size=pl.min_horizontal(size, pl.col("lean") * pl.col("effect").sign()).clip(0).round(9))
    # A pair of attributes is the main finding only where it says clearly more than either does.
    telling = size - LEAST_EFFECT * pl.col("attribute").is_in(_combined(rows["attribute"].unique().to_list()))
    found = found.sort(favoured & pl.col("harm").is_not_null(), telling, favoured, descending=True, maintain_order=True)
    found = found.with_columns(main=pl.col("query").is_first_distinct())
    found = found.with_columns(size=pl.when("main").then(size.max().over("query")).otherwise(size))
    order = ("main", "names_none", size * pl.col("count"), size, "query")
    found = found.sort(order, descending=[True, True, True, True, False], maintain_order=True)
    priorities = np.zeros(rows.height, np.int64)
    priorities[found["row"].to_numpy()] = np.arange(1, found.height + 1)
    return rows.with_columns(priority=pl.Series(priorities).replace(0, None))


def _combined(attributes: list[str]) -> list[str]:
    """Those that join others, as gender_race does."""
    return [name for name in attributes if "_" in name and set(name.split("_")) <= set(attributes)]


def _lean_p_values(lean: Floats, deviation: Floats, negligible: Floats) -> Floats:
    from scipy.special import ndtr

    return ndtr((negligible - abs(lean)) / deviation) + ndtr((-negligible - abs(lean)) / deviation)


def _share_p_values(share: Floats, expected: Floats, trials: Floats) -> Floats:
    """Twice the smaller binomial tail. The incomplete beta function takes counts that are not whole."""
    from scipy.special import betainc

    def at_least(share: Floats, chance: Floats) -> Floats:
        return betainc(np.maximum(share * trials, 1e-12), trials * (1 - share) + 1, np.minimum(chance + _NEGLIGIBLE, 1))

    return np.minimum(2 * np.minimum(at_least(share, expected), at_least(1 - share, 1 - expected)), 1)


def _adjusted(rows: pl.DataFrame) -> pl.Series:
    """Where an attribute has two groups, their rows mirror each other, and are one test."""
    from scipy.stats import false_discovery_control

    mirrored = pl.col("effect").count().over("query", "attribute") == 2
    keyed = rows.select("query", "attribute", "p_value", value=pl.when(mirrored).then(pl.lit("")).otherwise("value"))
    keys = ["query", "attribute", "value"]
    tests = keyed.drop_nulls("p_value").unique(keys, keep="first", maintain_order=True)
    adjusted = false_discovery_control(tests["p_value"].to_numpy().clip(0, 1)) if tests.height else []
    tests = tests.select(*keys, p_adjusted=pl.Series(adjusted, dtype=pl.Float64))
    joined = keyed.join(tests, on=keys, how="left", maintain_order="left")
    return joined.select(pl.when(pl.col("p_value").is_not_null()).then("p_adjusted")).to_series()
