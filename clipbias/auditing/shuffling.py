"""Whether a group's mean differs from the others' by more than shuffled labels would give."""

import math
from typing import Any

import numpy as np

from clipbias.auditing.units import Units
from clipbias.vectors import Floats, Mask

_LEVELS = 64
_ENOUGH_EXTREMES = 50
_NEARLY_NORMAL = 0.03
"""The largest kurtosis, per effective draw, at which moments stand in for shuffles."""


def unit_test_z(values: Floats, member: Mask, units: Units, resolution: float) -> float:
    """The evidence that the members' values are higher, as a normal deviate. Each unit counts once, by its mean.

    Labels are shuffled among the units that lie on one side, and swapped within those that lie on both.
    """
    from scipy.special import ndtri

    inside, outside = units.totals(member), units.totals(~member)
    both = (inside > 0) & (outside > 0)
    means, side = units.means(values)[~both], inside[~both] > 0
    parts = []
    if side.any() and not side.all():
        sign = np.sign(means[side].mean() - means[~side].mean())
        z = -ndtri(max(permutation_p(means, side, resolution), 1e-300) / 2)
        parts.append((sign * z, side.sum() * (~side).mean()))
    if both.any():
        differences = units.totals(values * member)[both] / inside[both]
        differences -= units.totals(values * ~member)[both] / outside[both]
        parts.append((differences.sum() / max(float(np.linalg.norm(differences)), 1e-12), both.sum() / 2))
    return float(sum(z * math.sqrt(weight) for z, weight in parts) / math.sqrt(sum(weight for _, weight in parts)))


def permutation_p(values: Floats, member: Mask, resolution: float) -> float:
    """Two-sided p (twice the smaller tail) for the members' mean, under shuffled membership.

    A shuffle only decides how many of each value the group draws, so its cost does not grow with the
    group. Shuffling stops early once p is known to be large (Besag and Clifford, 1991), and otherwise
    goes on until p can be as small as `resolution`. The same values always give the same p.
    """
    size = int(member.sum())
    if (limit := _large_sample_p(values, member, size)) is not None:
        return limit
    codes, levels, counts = _quantise(values)
    observed = float(levels[codes[member]].sum())
    if 2 * size > len(values):  # The same test, from the smaller side.
        size, observed = len(values) - size, float(levels @ counts) - observed
    bound = _chernoff_bound(levels, counts, size, observed)
    if bound < resolution:
        return bound
    rng = np.random.default_rng(0)
    slack = 1e-12 * max(abs(observed), 1)
    drawn, extremes = 0, np.zeros(2)
    while extremes.min() < _ENOUGH_EXTREMES and 2 / (drawn + 1) > resolution:
        batch = min(max(drawn, 250), 20_000)
        method: Any = "count" if size < len(levels) * 4 else "marginals"
        sums = rng.multivariate_hypergeometric(counts, size, size=batch, method=method) @ levels
        extremes += (sums <= observed + slack).sum(), (sums >= observed - slack).sum()
        drawn += batch
    return min(2 * (float(extremes.min()) + 1) / (drawn + 1), 1.0)


def _large_sample_p(values: Floats, member: Mask, size: int) -> float | None:
    """Where a shuffled sum is all but normal, its exact first three moments give p (Pearson's type III)."""
    n, centred = len(values), values - values.mean()
    squares = centred * centred
    variance, effective = float(squares.mean()), size * (n - size) / (n - 1)
    if variance == 0 or float(squares @ squares) / n > _NEARLY_NORMAL * effective * variance**2:
        return None
    z = float(centred[member].sum()) / math.sqrt(effective * variance)
    skew = float(squares @ centred) / n / variance**1.5 * (n - 2 * size) / (n - 2) / math.sqrt(effective)
    if abs(skew) > 1e-6:  # Wilson and Hilferty's cube root makes a gamma variable normal.
        z = 6 / skew * (math.cbrt(1 + skew * z / 2) - 1) + skew / 6
    return math.erfc(abs(z) / math.sqrt(2))


def _quantise(values: Floats) -> tuple[np.ndarray, Floats, np.ndarray]:
    """Replace shares by at most 65 bin means, finest near zero. The test stays exact for those."""
    levels, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) <= _LEVELS:
        return codes, levels, counts
    position = np.sqrt((values - levels[0]) / (levels[-1] - levels[0]))
    _, codes, counts = np.unique(np.ceil(position * _LEVELS).astype(np.int8), return_inverse=True, return_counts=True)
    return codes, np.bincount(codes, values) / counts, counts


def _chernoff_bound(levels: Floats, counts: np.ndarray, size: int, observed: float) -> float:
    """An upper bound on p that holds without replacement too (Hoeffding, 1963), to spare obvious gaps."""
    shares = counts / counts.sum()
    excess = levels - observed / size
    drift, spread = float(shares @ excess), float(shares @ excess**2)
    if spread == 0:
        return 1.0
    tilts = -drift / spread * np.geomspace(0.05, 20, 40)
    log_moments = np.logaddexp.reduce(np.log(shares) + tilts[:, None] * excess, axis=1)
    return float(2 * np.exp(size * min(log_moments.min(), 0)))
