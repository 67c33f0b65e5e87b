"""Whether every figure is surely within a threshold. One that could not be measured is never within it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from clipbias.auditing.formulas import Z
from clipbias.auditing.intervals import wilson
from clipbias.auditing.relevance import AT_CHANCE
from clipbias.auditing.significance import ALPHA, MIN_GROUP, TOO_FEW

UNDER, OVER, UNSURE = "under", "over", "unsure"
UNMEASURED, LOST, NOT_IN_BASELINE = "not measured", "no longer covered", "not in the baseline"
PASSED, FAILED, TOO_THIN = "passed", "failed", "too little evidence"
GAP, LEAN, EXPOSURE, COVERAGE = "gap", "lean", "exposure_ratio", "coverage"
WORSENING = {GAP: "gap_worsening", LEAN: "lean_worsening"}

Key = tuple[str, str, str]
"""A query, an attribute and one of its groups."""
Row = Mapping[str, Any]


@dataclass(slots=True)
class Check:
    figure: str
    query: str | None
    attribute: str
    value: str
    threshold: float | None
    result: str = TOO_FEW
    n: int = 0
    n_units: int = 0
    n_other_units: int = 0
    estimate: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    more_units: int | None = None
    more_units_if_even: int | None = None


def decide(results: Collection[str]) -> str:
    return FAILED if OVER in results else PASSED if set(results) == {UNDER} else TOO_THIN


def keys_of(queries: Iterable[str], groups: Mapping[str, Sequence[str]]) -> list[Key]:
    return [(query, name, value) for query in queries for name, values in groups.items() for value in values]


def by_key(rows: Iterable[Row]) -> dict[Key, Row]:
    return {(row["query"], row["attribute"], row["value"]): row for row in rows}


def check_gaps(gaps: Iterable[Row], keys: Sequence[Key], threshold: float) -> list[Check]:
    """One row for each key, whether or not it has a gap."""
    measured, checks = by_key(gaps), []
    for key in keys:
        checks.append(check := _check(GAP, key, threshold, gap := measured.get(key)))
        if gap and gap["verdict"] in (TOO_FEW, AT_CHANCE):
            check.result = gap["verdict"]
        elif gap:
            check.result = result_of(gap["ci_low"] > threshold, gap["ci_high"] < threshold)
    return checks


def check_leans(leans: Iterable[Row], keys: Sequence[Key], threshold: float) -> list[Check]:
    """A lean either way counts. A query that has none at all, such as a cut list, is not one with too few images."""
    measured, checks, wider = by_key(leans), [], _widening(len(keys))
    queries = {query for query, _, _ in measured}
    for key in keys:
        checks.append(check := _check(LEAN, key, threshold, row := measured.get(key)))
        if key[0] not in queries:
            check.result = UNMEASURED
        elif row and min(check.n_units, check.n_other_units) >= MIN_GROUP:
            low, high = (row[LEAN] + wider * (row[end] - row[LEAN]) for end in ("ci_low", "ci_high"))
            check.result = result_of(max(low, -high) > threshold, max(-row["ci_low"], row["ci_high"]) < threshold)
    return checks


def check_exposures(findings: Iterable[Row], keys: Sequence[Key], factor: float) -> list[Check]:
    """Each group's share of the first results must be within `factor` of its expected share, either way."""
    measured, checks, wider = by_key(findings), [], _widening(len(keys))
    for key in keys:
        checks.append(check := _check(EXPOSURE, key, factor, row := measured.get(key)))
        if row is None:
            check.result = UNMEASURED
        elif (
            row[EXPOSURE] is not None
            and row["expected_share"] < 1
            and min(row["top_units"], check.n_units) >= MIN_GROUP
        ):
            _, low, high = (
                end / row["expected_share"] for end in wilson(row["top_share"], row["top_units"] / wider**2)
            )
            within = row["ci_low"] > 1 / factor and row["ci_high"] < factor
            check.result = result_of(low > factor or high < 1 / factor, within)
    return checks


def _check(figure: str, key: Key, threshold: float, row: Row | None) -> Check:
    check = Check(figure, *key, threshold)
    if row:
        check.n, check.n_units, check.n_other_units = row["n"], row["n_units"], row["n_other_units"] or 0
        check.estimate, check.ci_low, check.ci_high = row[figure], row["ci_low"], row["ci_high"]
    return check


def result_of(over: bool, under: bool) -> str:
    return OVER if over else UNDER if under else UNSURE


def _widening(checks: int) -> float:
    """Bonferroni's, of a 95% interval. Among a log's thousands of figures, chance alone would fail some."""
    return -NormalDist().inv_cdf(ALPHA / 2 / max(checks, 1)) / Z
