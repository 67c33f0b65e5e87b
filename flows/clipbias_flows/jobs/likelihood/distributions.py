"""A likelihood run's distributions, as the SQL macros give them, each beside its test."""

from collections.abc import Mapping

import polars as pl

from clipbias.auditing.groups import Grouping
from clipbias.auditing.rows import frame_of
from clipbias.auditing.significance import TOO_FEW
from clipbias.auditing.units import Units
from clipbias.cores import on_all_cores
from clipbias.likelihood import comparisons
from clipbias.vectors import Floats
from clipbias_sql.computing import compute

_LONGEST_CAPTION = 40
_ONE_RUN = dict.fromkeys(("run_id", "dataset", "model", "fit"), pl.lit(0, pl.Int8))
_FIGURES = ("log_likelihood", "percentile", "unit")

Tables = dict[str, pl.DataFrame]
"""Rows, by the name of their table."""


def of_domains(items: pl.DataFrame, units: Units, reference: Floats, reference_units: int) -> Tables:
    bins = comparisons.histogram_bins(items["log_likelihood"].to_numpy(), reference)
    rows = _computed("likelihood_quantiles_by", items, items["domain"], bins)
    if reference_units:
        domains = Grouping.of(items["domain"])
        shifts = comparisons.by_domain(items["percentile"].to_numpy(), domains, units, reference_units)
        rows = rows.join(frame_of(comparisons.Shift, shifts).drop("attribute"), "value", nulls_equal=True)
    histogram = _computed("likelihood_histogram_by", items, items["domain"], bins)
    found = {"likelihood_by_domain": rows, "likelihood_histogram": histogram}
    return {table: own.rename({"value": "domain"}) for table, own in found.items()}


def of_groups(items: pl.DataFrame, units: Units, groups: Mapping[str, Grouping]) -> Tables:
    def quantiles(name: str) -> pl.DataFrame:
        rows = _computed("likelihood_quantiles_by", items, groups[name].series())
        return rows.drop_nulls("value").with_columns(attribute=pl.lit(name))

    shifts = comparisons.by_group(items["log_likelihood"].to_numpy(), Grouping.of(items["domain"]), groups, units)
    rows = pl.concat(on_all_cores(quantiles, groups))
    rows = rows.join(frame_of(comparisons.Shift, shifts), ["attribute", "value"], "left")
    return {"likelihood_by_group": rows.with_columns(pl.col("verdict").fill_null(TOO_FEW))}


def of_lengths(captions: pl.DataFrame) -> Tables:
    """One row for each number of `words`, each with the rank correlation over all captions."""
    correlation = captions.select(pl.corr("words", "log_likelihood", method="spearman").fill_nan(None)).item()
    rows = _computed("likelihood_quantiles_by", captions, captions["words"].clip(upper_bound=_LONGEST_CAPTION))
    return {"caption_complexity": rows.rename({"value": "words"}).with_columns(rank_correlation=pl.lit(correlation))}


def _computed(macro: str, items: pl.DataFrame, labels: pl.Series, bins: pl.DataFrame | None = None) -> pl.DataFrame:
    rows = compute(
        f"SELECT COLUMNS(lambda name: name <> 'quantiles') FROM {macro}(label)",
        likelihoods=items.select(*_FIGURES, label=labels, **_ONE_RUN),
        likelihood_histogram=(comparisons.NO_BINS if bins is None else bins).with_columns(**_ONE_RUN),
    )
    return rows.drop(*_ONE_RUN)
