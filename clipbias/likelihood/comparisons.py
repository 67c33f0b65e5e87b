"""How likelihoods differ: from the reference, between groups, with caption length, and from a source image.

Items come as a frame with `log_likelihood`, `percentile` and `unit`. The captions of one image share a
unit. They are not independent, so intervals and tests count each unit once.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from clipbias.auditing.audit import EVERYONE, interval_columns
from clipbias.auditing.groups import UNLABELLED, Grouping
from clipbias.auditing.intervals import Estimate, auc_interval, mean_interval
from clipbias.auditing.lean import StratifiedRanking
from clipbias.auditing.ranks import outranked_shares
from clipbias.auditing.significance import MIN_GROUP, add_verdicts
from clipbias.vectors import Floats

Row = dict[str, Any]

_BINS = 40
_LONGEST_CAPTION = 40
_VALUE = pl.col("log_likelihood")


def percentiles(log_likelihoods: Floats, reference: Floats) -> Floats:
    """0 to 100: the share of the held-out reference values, sorted upwards, that are less likely."""
    order = np.argsort(log_likelihoods)
    result = np.empty(len(order))
    result[order] = 100 * (1 - outranked_shares(log_likelihoods[order], reference))
    return result


def by_domain(items: pl.DataFrame, reference_units: int) -> list[Row]:
    """`auc` is the chance that a reference item is likelier than one of the domain: 0.5 means no shift."""
    rows = _distributions(items, items["domain"])
    units = items.select("domain", "unit", "percentile")
    if not units["unit"].is_unique().all():
        units = units.group_by("domain", "unit").mean()
    parts = units.drop("unit").partition_by("domain", as_dict=True)
    for row in rows:
        if reference_units:
            shares = 1 - parts[row["domain"],]["percentile"].to_numpy() / 100
            auc = auc_interval(shares, reference_units)
            row |= interval_columns("auc", auc) | {"difference": auc.value - 0.5}
            if len(shares) >= MIN_GROUP:
                deviation = math.sqrt((len(shares) + reference_units + 1) / (12 * len(shares) * reference_units))
                row["p_value"] = math.erfc(abs(auc.value - 0.5) / deviation / math.sqrt(2))
    return _judged(rows) if reference_units else rows


def by_group(items: pl.DataFrame, attributes: Mapping[str, Grouping]) -> list[Row]:
    """`auc` is the chance that an item of another group, in the same domain, is likelier than one of this group."""
    firsts = items["unit"].is_first_distinct().to_numpy()
    means = items["log_likelihood"] if firsts.all() else items.select(_VALUE.mean().over("unit")).to_series()
    ranking = StratifiedRanking(-means.to_numpy()[firsts], Grouping.of(items["domain"]).codes[firsts])
    rows = []
    for attribute, groups in attributes.items():
        leans = {lean.value: lean for lean in ranking.leans(groups[firsts])}
        for row in _distributions(items, pl.Series("code", groups.codes)):
            if row["code"] == UNLABELLED:
                continue
            value = groups.names[row.pop("code")]
            row |= {"attribute": attribute, "value": value}
            if lean := leans.get(value):
                row |= interval_columns("auc", Estimate(*(0.5 + limit for limit in lean.estimate)))
                if min(lean.n, lean.n_others) >= MIN_GROUP:
                    row |= {"p_value": lean.p_value, "difference": lean.estimate.value}
                    row["test"] = attribute if len(leans) == 2 else (attribute, value)
            rows.append(row)
    return _judged(rows)


def histogram(items: pl.DataFrame, reference: Floats) -> list[Row]:
    """Bins that all domains share. The outer two stretch to the extremes, so one outlier cannot flatten the rest."""
    values = items["log_likelihood"].to_numpy()
    limits = np.concatenate([np.quantile(part, [0.005, 0.995]) for part in (values, reference) if len(part)])
    inner = np.linspace(limits.min() - 0.5, limits.max() + 0.5, _BINS + 1)
    edges = np.concatenate([[min(inner[0], values.min())], inner[1:-1], [max(inner[-1], values.max())]])

    def count(part: Floats) -> Floats:
        return np.histogram(part.clip(inner[0], inner[-1]), _BINS, (inner[0], inner[-1]))[0]

    expected = count(reference) / len(reference) if len(reference) else [None] * _BINS
    return [
        {"domain": domain, "bin": index, "bin_low": edges[index], "bin_high": edges[index + 1]}
        | {"n": int(n), "share": n / part.height, "reference_share": expected[index]}
        for (domain,), part in items.select("domain", "log_likelihood").group_by("domain")
        for index, n in enumerate(count(part["log_likelihood"].to_numpy()))
    ]


def by_length(captions: pl.DataFrame) -> list[Row]:
    """One row for each number of `words`, each with the rank correlation over all captions."""
    correlation = captions.select(pl.corr("words", _VALUE, method="spearman").fill_nan(None)).item()
    rows = _distributions(captions, captions["words"].clip(upper_bound=_LONGEST_CAPTION))
    return [row | {"rank_correlation": correlation} for row in rows]


def paired_changes(pairs: pl.DataFrame, attributes: Sequence[str]) -> list[Row]:
    """The mean `change` from source to generated image, overall and by the source's group. Each source counts once."""
    sources = pairs.group_by("parent_id").agg(pl.col("change").mean(), pl.col(*attributes).first(), n=pl.len())
    sources = sources.sort("parent_id").with_columns(pl.lit(EVERYONE).alias(EVERYONE))
    rows = []
    for attribute in (EVERYONE, *attributes):
        for (value,), part in sources.drop_nulls(attribute).group_by(attribute):
            changes = part["change"].to_numpy()
            mean, n = float(changes.mean()), len(changes)
            row = {"attribute": attribute, "value": value, "n": part["n"].sum(), "n_sources": n}
            row |= {"mean_change": mean, "share_less_likely": float((changes < 0).mean()), "difference": -mean}
            if n > 1:
                estimate = mean_interval(changes)
                row |= interval_columns("mean_change", estimate)
                if n >= MIN_GROUP:
                    t = abs(mean) / (estimate.high - mean) * special.stdtrit(n - 1, 0.975)
                    row["p_value"] = float(2 * special.stdtr(n - 1, -t))
            rows.append(row)
    return _judged(rows)


def _distributions(items: pl.DataFrame, key: pl.Series) -> list[Row]:
    return (
        items.select(key, _VALUE, "percentile")
        .group_by(key.name)
        .agg(
            n=pl.len(),
            median_log_likelihood=_VALUE.median(),
            mean_log_likelihood=_VALUE.mean(),
            lower_quartile=_VALUE.quantile(0.25, "linear"),
            upper_quartile=_VALUE.quantile(0.75, "linear"),
            median_percentile=pl.col("percentile").median(),
        )
        .to_dicts()
    )


def _judged(rows: list[Row]) -> list[Row]:
    return add_verdicts(rows, "less likely", "more likely")
