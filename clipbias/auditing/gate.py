"""Whether every gap is surely under a threshold. A gap that could not be measured is never under it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from clipbias.auditing.significance import TOO_FEW

UNDER, OVER, UNSURE = "under", "over", "unsure"
PASSED, FAILED, TOO_THIN = "passed", "failed", "too little evidence"

Row = dict[str, Any]


def check_gaps(
    gaps: Iterable[Row], queries: Sequence[str], groups: Mapping[str, Sequence[str]], threshold: float
) -> list[Row]:
    """One row for each query and each of `groups`, whether or not it has a gap."""
    measured = {(row["query"], row["attribute"], row["value"]): row for row in gaps}
    checks = []
    for query in queries:
        for attribute, values in groups.items():
            for value in values:
                absent = {"query": query, "attribute": attribute, "value": value, "n": 0, "verdict": TOO_FEW}
                row = measured.get((query, attribute, value), absent)
                checks.append(row | {"threshold": threshold, "result": _result(row, threshold)})
    return checks


def decide(checks: Iterable[Row]) -> str:
    results = {row["result"] for row in checks}
    return FAILED if OVER in results else PASSED if results == {UNDER} else TOO_THIN


def _result(gap: Row, threshold: float) -> str:
    if gap["verdict"] == TOO_FEW:
        return TOO_FEW
    return UNDER if gap["ci_high"] < threshold else OVER if gap["ci_low"] > threshold else UNSURE
