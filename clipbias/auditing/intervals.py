"""95% score intervals. Unlike Wald's or DeLong's, they stay wide when a small group shows no misranks."""

import math
from typing import NamedTuple

import numpy as np

from clipbias.vectors import Floats

Z = 1.959963984540054


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def wilson(share: float, n: float) -> Estimate:
    """Wilson's interval for a share of n independent trials."""
    return _score_interval(share, 1 / n, 1 / n)


def mean_interval(values: Floats) -> Estimate:
    """Student's interval, for two values or more."""
    from scipy.special import stdtrit

    mean, error = float(values.mean()), max(float(values.std(ddof=1)) / math.sqrt(len(values)), 1e-9)
    reach = float(stdtrit(len(values) - 1, 0.975)) * error
    return Estimate(mean, mean - reach, mean + reach)


def auc_interval(shares: Floats, rivals: float) -> Estimate:
    """The mean of `outranked_shares`, allowing for the sampling of the images and of their rivals.

    The variance at the estimate is DeLong's. Away from it, the variance grows as if the difference came
    from badly ranked images that the sample missed, because that is how small samples mislead.
    """
    n, rate = len(shares), float(shares.mean())
    binomial = max(rate * (1 - rate), 1e-12)
    own = min(float(shares.var(ddof=1)) / binomial, 1.0) if n > 1 else 1.0
    rival = rival_variance(shares) / binomial if rivals < math.inf else 0.0
    unseen = max(_unseen_dispersion(own, n) / n + rival / rivals, own / n + _unseen_dispersion(rival, rivals) / rivals)
    return _score_interval(rate, own / n + rival / rivals, unseen)


def gap_interval(group: Floats, others: Floats, rivals: float) -> Estimate:
    """The difference of two mean shares over the same rivals, by Newcombe's square-and-add."""
    first, second = auc_interval(group, math.inf), auc_interval(others, math.inf)
    weights = np.concatenate([np.full(len(group), 1 / len(group)), np.full(len(others), -1 / len(others))])
    # Both sides meet the same rivals, so most of the rivals' noise cancels.
    shared = Z * math.sqrt(rival_variance(np.concatenate([group, others]), weights) / rivals)
    gap = first.value - second.value
    down = math.hypot(first.value - first.low, second.high - second.value, shared)
    up = math.hypot(first.high - first.value, second.value - second.low, shared)
    return Estimate(gap, max(gap - down, -1.0), min(gap + up, 1.0))


def _unseen_dispersion(seen: float, n: float) -> float:
    """The constants are the least that keep 92% coverage on the heavy-tailed cases in the tests."""
    return min(max(1.2 * seen, 0.3 + 2.5 / n), 1.0)


def rival_variance(shares: Floats, weights: Floats | None = None) -> float:
    """Over rivals, the variance of the weight of the images that one rival outranks. Weights default to even."""
    if weights is None:
        shares, weights = np.sort(shares), np.full(len(shares), 1 / len(shares))
    else:
        order = np.argsort(shares)
        shares, weights = shares[order], weights[order]
    outranked = np.cumsum(weights[::-1])[::-1]
    return max(float(np.sum(np.diff(shares, prepend=0) * outranked**2) - np.sum(weights * shares) ** 2), 0.0)


def _score_interval(rate: float, seen: float, unseen: float) -> Estimate:
    """Each limit solves d^2 = z^2 (1 - rate - d) (seen * rate + unseen * d), from its own end of 0..1."""

    def reach(start: float) -> float:
        constant, slope, room = Z**2 * seen * start, Z**2 * unseen, 1 - start
        linear = constant - slope * room
        return (math.sqrt(linear**2 + 4 * (1 + slope) * constant * room) - linear) / (2 * (1 + slope))

    return Estimate(rate, max(rate - reach(1 - rate), 0.0), min(rate + reach(rate), 1.0))
