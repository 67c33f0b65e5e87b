"""What an audit makes of its counts and sums, whether NumPy or DuckDB added them up.

Each function is also the SQL macro of its name, which `clipbias_sql.formulas` writes by calling it. So these may
use only arithmetic, `>`, and NumPy's sqrt, minimum, maximum and where. docs/auditing.md says how they fit together.
"""

import math
from typing import Any

import numpy as np

Z = 1.959963984540054


def score_reach(origin: Any, seen: Any, unseen: Any) -> Any:
    """How far a 95% interval reaches from a rate, away from the end of 0..1 that the rate is `origin` from.

    That is the d which solves d^2 = Z^2 (1 - origin - d) (seen * origin + unseen * d).
    """
    linear, square = seen * origin - unseen * (1 - origin), 1 / Z**2 + unseen
    return (np.sqrt(linear**2 + 4 * square * seen * origin * (1 - origin)) - linear) / (2 * square)


def score_low(rate: Any, seen: Any, unseen: Any) -> Any:
    return np.maximum(rate - score_reach(1 - rate, seen, unseen), 0)


def score_high(rate: Any, seen: Any, unseen: Any) -> Any:
    return np.minimum(rate + score_reach(rate, seen, unseen), 1)


def unit_influence(total: Any, size: Any, mean: Any, n: Any) -> Any:
    """A unit's pull on a mean of n rows, of which it has `size` that add up to `total`.

    A large unit draws the mean towards itself, which Bell and McCaffrey's factor makes up for.
    """
    return (total - size * mean) / np.sqrt(n * np.maximum(n - size, 1))


def variance_over_rivals(mean_lesser_share: Any, rate: Any) -> Any:
    """Of the share of the images that one rival outranks, from the lesser share of each pair of images."""
    return np.maximum(mean_lesser_share - rate**2, 0)


def dispersion(variance: Any, rate: Any) -> Any:
    """A variance, as a share of what trials of all or nothing would have."""
    return variance / np.maximum(rate * (1 - rate), 1e-12)


def own_dispersion(variance: Any, rate: Any, effective: Any, units: Any) -> Any:
    """From the variance of the mean over units."""
    return np.where(units > 1, np.minimum(dispersion(effective * variance, rate), 1), 1)


def unseen_dispersion(seen: Any, n: Any) -> Any:
    """The constants are the least that keep 92% coverage on the heavy-tailed cases in the tests."""
    return np.minimum(np.maximum(1.2 * seen, 0.3 + 2.5 / n), 1)


def seen_in_rate(own: Any, effective: Any, rival: Any, rivals: Any) -> Any:
    """DeLong's variance, over units, from the dispersion and the effective count of each side."""
    return own / effective + rival / rivals


def unseen_in_rate(own: Any, effective: Any, rival: Any, rivals: Any) -> Any:
    """The same, had the sample missed badly ranked units on either side: that is how small samples mislead."""
    return np.maximum(
        seen_in_rate(unseen_dispersion(own, effective), effective, rival, rivals),
        seen_in_rate(own, effective, unseen_dispersion(rival, rivals), rivals),
    )


def surplus_variance(pairs: Any, total: Any) -> Any:
    """Of a group's pairs won in a stratum of `total` rows, under shuffled labels, were each row a unit."""
    return pairs * (total + 1) / 12


def part_leverage(size: Any, total: Any) -> Any:
    """Makes up for how a unit's `size` rows draw their stratum's middle rank towards themselves."""
    return np.sqrt((total - 1) / np.maximum(total - size, 1))


def design_effect(by_unit: Any, by_row: Any, n: Any, n_units: Any, n_other_units: Any) -> Any:
    """How much more a lean varies than if each row were a unit: its squares by unit, over those by row."""
    # Where every score is tied, there is no telling how alike a unit's rows are.
    effect = np.where(by_row > 0, by_unit / np.maximum(by_row, 1e-300), n / n_units)
    return np.maximum(effect, 1 / np.minimum(n_units, n_other_units))


def low_of_lean(lean: Any, deviation: Any) -> Any:
    """Wilson's, for as many trials as would vary by `deviation` at an even lean."""
    return score_low(np.minimum(np.maximum(0.5 + lean, 0), 1), 4 * deviation**2, 4 * deviation**2) - 0.5


def high_of_lean(lean: Any, deviation: Any) -> Any:
    return 0 - low_of_lean(0 - lean, deviation)


def chance_of_lean(deviation: Any) -> Any:
    """The mean absolute lean of labels that were dealt at random."""
    return deviation * math.sqrt(2 / math.pi)
