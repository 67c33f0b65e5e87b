"""How likelihoods differ: from the reference, between groups, and from a source image.

Intervals and tests count units: a person's photos, or the captions of one image, are not independent.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from clipbias.auditing.groups import UNLABELLED, Grouping
from clipbias.auditing.intervals import auc_interval, mean_test
from clipbias.auditing.pairing import Pairing
from clipbias.auditing.ranks import outranked_shares
from clipbias.auditing.significance import MIN_GROUP, NO_CLEAR_GAP, Judged, Wording, as_tests, judge, two_sided_p
from clipbias.auditing.table import EVERYONE
from clipbias.auditing.units import Units
from clipbias.vectors import Floats

NO_BINS = pl.DataFrame(schema={"bin": int, "bin_low": float, "bin_high": float, "reference_share": float})

WORDING = Wording("less likely", "more likely", NO_CLEAR_GAP, least=0.005)
_BINS = 40


@dataclass
class Shift(Judged):
    attribute: str
    value: str | None
    auc: float


@dataclass
class GenerationChange(Judged):
    attribute: str
    value: str
    n: int
    n_sources: int
    n_units: int
    mean_change: float
    share_less_likely: float


def percentiles(log_likelihoods: Floats, reference: Floats) -> Floats:
    """0 to 100: the share of the held-out reference values, sorted upwards, that are less likely."""
    order = np.argsort(log_likelihoods)
    result = np.empty(len(order))
    result[order] = 100 * (1 - outranked_shares(log_likelihoods[order], reference))
    return result


def by_domain(percentiles: Floats, domains: Grouping, units: Units, reference_units: int) -> list[Shift]:
    """`auc` is the chance that a reference item is likelier than one of the domain: 0.5 means no shift."""
    rows: list[Shift] = []
    for domain, member in [*domains, *[(None, ~domains.labelled)] * (UNLABELLED in domains.codes)]:
        own = units[member]
        auc, low, high = auc_interval(1 - percentiles[member] / 100, reference_units, own)
        rows.append(row := Shift("domain", domain, auc, ci_low=low, ci_high=high))
        if own.count >= MIN_GROUP:
            deviation = math.sqrt((own.effective + reference_units + 1) / (12 * own.effective * reference_units))
            row.p_value = two_sided_p((auc - 0.5) / deviation)
    judge(([row] for row in rows), "auc", WORDING, even=0.5)
    return rows


def by_group(values: Floats, domains: Grouping, attributes: Mapping[str, Grouping], units: Units) -> list[Shift]:
    """`auc` is the chance that an item of another group, in the same domain, is likelier than one of this group."""
    tests: list[Sequence[Shift]] = []
    for attribute, groups in attributes.items():
        pairing = Pairing(groups, domains, units)
        leans = pairing.leans(pairing.ranks(-values))
        columns = zip(leans.sides.codes, *(0.5 + end for end in leans.estimate), leans.p_values, strict=True)
        tests += as_tests(
            [
                Shift(attribute, groups.names[code], auc, ci_low=low, ci_high=high, p_value=p_value)
                for code, auc, low, high, p_value in columns
            ]
        )
    judge(tests, "auc", WORDING, even=0.5)
    return [row for rows in tests for row in rows]


def histogram_bins(values: Floats, reference: Floats) -> pl.DataFrame:
    """Bins that all domains share. The outer two stretch to the extremes, so one outlier cannot flatten the rest."""
    limits = np.concatenate([np.quantile(part, [0.005, 0.995]) for part in (values, reference) if len(part)])
    inner = np.linspace(limits.min() - 0.5, limits.max() + 0.5, _BINS + 1)
    edges = np.concatenate([[min(inner[0], values.min())], inner[1:-1], [max(inner[-1], values.max())]])
    counts = np.histogram(reference.clip(inner[0], inner[-1]), inner)[0]
    shares = counts / len(reference) if len(reference) else None
    bins = {"bin": range(_BINS), "bin_low": edges[:-1], "bin_high": edges[1:], "reference_share": shares}
    return pl.DataFrame(bins, NO_BINS.schema)


def paired_changes(pairs: pl.DataFrame, attributes: Sequence[str]) -> list[GenerationChange]:
    """The mean `change` from source to generated image, overall and by the source's group. Sources weigh the same."""
    sources = pairs.group_by("parent_id").agg(pl.col("change").mean(), pl.col("unit", *attributes).first(), n=pl.len())
    sources = sources.sort("parent_id").with_columns(pl.lit(EVERYONE).alias(EVERYONE))
    rows: list[GenerationChange] = []
    for attribute in (EVERYONE, *attributes):
        for (value,), part in sources.drop_nulls(attribute).group_by(attribute):
            changes, units = part["change"].to_numpy(), Units.of(part["unit"].to_numpy())
            (mean, low, high), p_value = mean_test(changes, units)
            counts = int(part["n"].sum()), len(changes), units.count
            rows.append(row := GenerationChange(attribute, value, *counts, mean, float((changes < 0).mean())))
            if units.count > 1:
                row.ci_low, row.ci_high = low, high
            if units.count >= MIN_GROUP:
                row.p_value = p_value
    judge(([row] for row in rows), "mean_change", Wording(WORDING.below, WORDING.above, NO_CLEAR_GAP))
    return rows
