"""A gate's checks of how far gaps and leans have worsened since a baseline."""

from collections.abc import Iterable, Sequence
from typing import Any

from clipbias.auditing.gate import LEAN, NOT_IN_BASELINE, OVER, UNDER, UNSURE, WORSENING, Check, Row, by_key, result_of
from clipbias.auditing.significance import ALPHA
from clipbias.changes.paired import WATCHED_RUNS


def check_worsening(levels: Sequence[Check], changes: Iterable[Row], threshold: float) -> list[Check]:
    """From the checks of gaps or of leans as they are now, and their changes since the baseline.

    A figure has worsened by the part of its change that lies beyond zero: a gap that goes from -8 to +2 points has
    worsened by 2. That is the lesser of its change and its level, so each end of the interval is the lesser too.
    """
    changed, checks = by_key(changes), []
    for now in levels:
        check = Check(WORSENING[now.figure], now.query, now.attribute, now.value, threshold, now.result)
        check.n, check.n_units, check.n_other_units = now.n, now.n_units, now.n_other_units
        checks.append(check)
        if now.result not in (UNDER, OVER, UNSURE):
            continue
        change = changed.get((str(now.query), now.attribute, now.value))
        if change is None or change["ci_low"] is None:
            check.result = UNDER if now.result == UNDER else NOT_IN_BASELINE
            continue
        both: Any = [(now.estimate, now.ci_low, now.ci_high), (change["change"], change["ci_low"], change["ci_high"])]
        ways = [both, [(-value, -high, -low) for value, low, high in both]] if now.figure == LEAN else [both]
        worse, low, high = (max(min(level[i], moved[i]) for level, moved in ways) for i in range(3))
        check.estimate, check.ci_low, check.ci_high = worse, low, high
        beyond_chance = change["p_value"] * len(levels) * WATCHED_RUNS <= ALPHA
        check.result = result_of(low > threshold and beyond_chance, high < threshold)
    return checks
