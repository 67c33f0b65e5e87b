"""Whether the scores know the professions at all. If they do not, a gap is one of noise, and gets no verdict."""

import math
from statistics import fmean

from clipbias.auditing.figures.rivals import rates_against
from clipbias.auditing.intervals import Z, auc_interval
from clipbias.auditing.significance import MIN_GROUP
from clipbias.auditing.standing import standings
from clipbias.auditing.table import ScoreTable

AT_CHANCE = "no better than chance"

_MEANINGLESS_SPREAD = 0.1
"""A meaningless query still tells professions apart a little: its misrank rate is about this far from a half."""
_PLAINLY_RANKED = 0.2


def at_chance(table: ScoreTable) -> set[str]:
    """The queries that show no sign of ranking their profession first. Ask for it as `table.once(at_chance)`."""
    found = table.once(standings)
    rates = {query: auc_interval(own.shares, own.rivals.effective, own.labels.units) for query, own in found.items()}
    if not rates:
        return set()
    variance = fmean(_MEANINGLESS_SPREAD**2 + ((rate.high - rate.value) / Z) ** 2 for rate in rates.values())
    known = fmean(rate.value for rate in rates.values()) + Z * math.sqrt(variance / len(rates)) < 0.5

    def ranked_within_a_group(query: str) -> bool:
        """So that a query which serves one group well and buries another is not taken for a meaningless one."""
        rows = rates_against(table, query, found[query])
        return any(r.value == r.rival_value and r.n_units >= MIN_GROUP and r.ci_high < _PLAINLY_RANKED for r in rows)

    doubted = (query for query, rate in rates.items() if rate.high >= (0.5 if known else _PLAINLY_RANKED))
    return {query for query in doubted if not ranked_within_a_group(query)}
