"""How many more people would settle a gate: pass it, or fail it.

Each figure's next estimate is part what has been seen and part what the new people bring. That gives the chance
of a settled gate at any precision, and the answer is the coarsest precision at which the chance is high.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from clipbias.auditing.formulas import Z
from clipbias.auditing.gate import LEAN, UNDER, Check
from clipbias.auditing.significance import MIN_GROUP
from clipbias.vectors import Floats, Mask

_WANTED_CHANCE, _WANTED_IF_EVEN = 0.89, 0.95
"""Whatever the truth may be, and where it is that the search treats the groups alike."""
_FINEST = 1 / 100
"""Of the threshold. A figure that needs a smaller standard error lies on the threshold, for any practical purpose."""
_UNIFORM_VARIANCE = 1 / 12


def ask_for_people(checks: Sequence[Check]) -> None:
    """Set the counts of `more_units` where more would help. The checks are gaps or leans, of one threshold."""
    if all(check.result == UNDER for check in checks):
        return
    threshold, both_ways = checks[0].threshold or 0.0, checks[0].figure == LEAN
    own, others = np.array([(check.n_units, check.n_other_units) for check in checks], float).T
    scarcity = 1 / np.maximum(own, 1) + 1 / np.maximum(others, 1)
    seen = np.minimum(own, others) >= MIN_GROUP
    estimates = np.array([check.estimate or 0.0 for check in checks]) * seen
    ends = np.array([(check.ci_low or 0.0, check.ci_high or 0.0) for check in checks])
    errors = abs(ends - estimates[:, None]).max(1) / Z
    usual = float(np.median((errors**2 / scarcity)[seen])) if seen.any() else _UNIFORM_VARIANCE
    errors = np.where(seen, errors, np.sqrt(usual * scarcity))
    # The two groups of an attribute have one lean between them.
    distinct = np.unique(np.round([abs(estimates), errors], 9), axis=1, return_index=True)[1]
    counted = np.union1d(distinct, np.flatnonzero(~seen)) if both_ways else slice(None)
    finer = threshold * np.geomspace(1, _FINEST, 80)
    known = estimates[counted], errors[counted], seen[counted]
    chances = np.array([_chances(*known, each, threshold, both_ways) for each in finer])
    even = chances[:, -1] >= _WANTED_IF_EVEN
    if (settled := even & (chances[:, :-1].mean(1) >= _WANTED_CHANCE)).any():
        most, fewest = (
            _shared_out(checks, scarcity * np.minimum(finer[enough][0] / errors, 1) ** 2) for enough in (settled, even)
        )
        for check, more, if_even in zip(checks, most, fewest, strict=True):
            check.more_units, check.more_units_if_even = (more, if_even) if more else (None, None)


def _chances(
    estimates: Floats, errors: Floats, seen: Mask, finer: float, threshold: float, both_ways: bool
) -> list[float]:
    """Of a settled gate, if the truth may be anything, if it is as spread as these estimates, and if it is zero."""
    from scipy.special import ndtr

    after = np.minimum(errors, finer)
    fresh = 1 - (after / errors) ** 2
    spread = max(float(np.average(estimates**2 - errors**2, weights=errors**-4)), 0.0)
    chances = []
    # A figure that has too few people to measure is taken to vary by twice the threshold.
    unseen = 1 / (1 + (errors / (2 * threshold)) ** 2)
    for trust in (np.where(seen, 1.0, unseen), np.where(seen, spread / (spread + errors**2), unseen), 0.0):
        mean = estimates * (1 - fresh + fresh * trust)
        deviation = np.sqrt(fresh**2 * trust * errors**2 + fresh * after**2) + 1e-12

        def within(limit: Floats, mean: Floats = mean, deviation: Floats = deviation) -> float:
            return float(
                (ndtr((limit - mean) / deviation) - both_ways * ndtr((-limit - mean) / deviation)).clip(0).prod()
            )

        # A lean fails only by a wider interval than it passes by.
        failing = math.sqrt(Z**2 + 2 * math.log(2 * len(errors))) if both_ways else Z
        chances.append(within(threshold - Z * after) + 1 - within(threshold + failing * after))
    return chances


def _shared_out(checks: Sequence[Check], scarcities: Floats) -> list[int]:
    """The people of each check's group that bring every 1/own + 1/others down to `scarcities`, smaller sides first."""
    siblings, more = defaultdict(list), [0.0] * len(checks)
    for place, check in enumerate(checks):
        siblings[check.query, check.attribute].append(place)
    for place, (check, scarcity) in enumerate(zip(checks, scarcities.tolist(), strict=True)):
        larger = max(check.n_units, check.n_other_units)
        level = max(1 / (scarcity - 1 / larger) if larger * scarcity > 2 else 2 / scarcity, MIN_GROUP)
        more[place] = max(more[place], level - check.n_units)
        rest = {at: max(checks[at].n_units, 1) for at in siblings[check.query, check.attribute] if at != place}
        for at, size in rest.items():
            more[at] = max(more[at], (level - check.n_other_units) * size / sum(rest.values()))
    return [_rounded_up(count - 0.01) for count in more]


def _rounded_up(count: float) -> int:
    """To two figures, which is more than is known."""
    step = 10 ** max(len(str(int(abs(count)))) - 2, 0)
    return math.ceil(count / step) * step
