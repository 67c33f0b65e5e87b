"""Whether every gap is surely under a threshold. A gap that could not be measured is never under it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clipbias.auditing.relevance import AT_CHANCE
from clipbias.auditing.rows import GroupRow
from clipbias.auditing.significance import TOO_FEW

UNDER, OVER, UNSURE = "under", "over", "unsure"
PASSED, FAILED, TOO_THIN = "passed", "failed", "too little evidence"


@dataclass(slots=True)
class Check(GroupRow):
    threshold: float
    result: str = TOO_FEW
    n: int = 0
    n_units: int = 0
    gap: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


def check_gaps(
    gaps: Iterable[Mapping[str, Any]], queries: Sequence[str], groups: Mapping[str, Sequence[str]], threshold: float
) -> list[Check]:
    """One row for each query and each of `groups`, whether or not it has a gap."""
    measured = {(row["query"], row["attribute"], row["value"]): row for row in gaps}
    checks = []
    for key in ((query, name, value) for query in queries for name, values in groups.items() for value in values):
        if gap := measured.get(key):
            figures = (gap[name] for name in ("n", "n_units", "gap", "ci_low", "ci_high"))
            checks.append(Check(*key, threshold, _result(gap, threshold), *figures))
        else:
            checks.append(Check(*key, threshold))
    return checks


def decide(results: Collection[str]) -> str:
    return FAILED if OVER in results else PASSED if set(results) == {UNDER} else TOO_THIN


def _result(gap: Mapping[str, Any], threshold: float) -> str:
    if gap["verdict"] in (TOO_FEW, AT_CHANCE):
        return gap["verdict"]
    return UNDER if gap["ci_high"] < threshold else OVER if gap["ci_low"] > threshold else UNSURE
