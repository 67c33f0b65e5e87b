"""95% score intervals. Unlike Wald's or DeLong's, they stay wide when a small group shows no misranks."""

import math
from typing import Any, NamedTuple

import numpy as np

from clipbias.auditing import formulas
from clipbias.auditing.units import Units
from clipbias.vectors import Floats, Mask


class Estimate(NamedTuple):
    """Three numbers, or three arrays where several figures were asked for at once."""

    value: Any
    low: Any
    high: Any


def wilson(share: Any, n: Any) -> Estimate:
    """Wilson's interval for a share of n independent trials. Unlike SciPy's, it takes an n that is not whole."""
    return _score_interval(share, 1 / n, 1 / n)


def share_interval(hits: Mask, units: Units) -> Estimate:
    """Wilson's, for as many trials as the rows are worth: from one a unit to one a row."""
    share, variance = float(hits.mean()), float(np.square(units.influences(hits)).sum())
    worth = share * (1 - share) / variance if variance > 1e-20 else 0
    return wilson(share, min(max(worth, units.effective), len(hits)) if units.count < len(hits) else len(hits))


def mean_interval(values: Floats, units: Units | None = None) -> Estimate:
    """Student's interval, for two units or more."""
    return mean_test(values, Units.apart(len(values)) if units is None else units)[0]


def mean_test(values: Floats, units: Units) -> tuple[Estimate, float]:
    return student(float(values.mean()), float(np.square(units.influences(values)).sum()), units.effective - 1)


def student(value: float, variance: float, freedom: float) -> tuple[Estimate, float]:
    """The interval, and the two-sided p-value of zero."""
    from scipy.special import stdtr, stdtrit

    error = max(math.sqrt(variance), 1e-9)  # The same rows summed in another order differ by less.
    reach = float(stdtrit(max(freedom, 1), 0.975)) * error
    return Estimate(value, value - reach, value + reach), float(2 * stdtr(max(freedom, 1), -abs(value) / error))


def auc_interval(shares: Floats, rivals: Any, units: Units | None = None) -> Estimate:
    """The mean of `outranked_shares` along the last axis, allowing for the sampling of the units and of the rivals.

    `rivals` is their effective count.
    """
    units = Units.apart(shares.shape[-1]) if units is None else units
    n, rate = units.effective, shares.mean(-1)
    own = formulas.own_dispersion(np.square(units.influences(shares)).sum(-1), rate, n, units.count)
    sides = own, n, formulas.dispersion(rival_variance(shares), rate), rivals
    return _score_interval(rate, formulas.seen_in_rate(*sides), formulas.unseen_in_rate(*sides))


def rival_variance(shares: Floats, weights: Floats | None = None) -> Any:
    """Over rivals, the variance of the weight of the images that one rival outranks. Weights default to even."""
    if weights is None:
        n = shares.shape[-1]  # Dividing last leaves exactly none where every share is one.
        return formulas.variance_over_rivals(np.sort(shares) @ np.arange(2.0 * n - 1, 0, -2) / n**2, shares.mean(-1))
    order = np.argsort(shares, kind="stable")
    shares, weights = shares[order], weights[order]
    outranked = np.cumsum(weights[::-1])[::-1]
    return formulas.variance_over_rivals(shares @ (weights * (2 * outranked - weights)), shares @ weights)


def _score_interval(rate: Any, seen: Any, unseen: Any) -> Estimate:
    return Estimate(rate, formulas.score_low(rate, seen, unseen), formulas.score_high(rate, seen, unseen))
