"""What a fit's own rows would score had they been left out, in closed form.

A fit finds its own rows far more likely than fresh ones, so they are no yardstick as they stand. Leaving
rows out is a low-rank change to the covariance. The shrinkage target's share of the scatter stays fixed.
"""

import numpy as np

from clipbias.likelihood.whitening import Whitening
from clipbias.vectors import Floats, Integers

# A row that alone spans some direction would be infinitely far from the rest.
_FLOOR = 1e-12


def leave_one_out(whitening: Whitening, squared_lengths: Floats) -> Floats:
    """Squared lengths of rows that each leave alone, from their lengths under the fit."""
    n = whitening.count
    leverage = (1 - whitening.shrinkage) * squared_lengths / (n - 1)
    return n / (n - 1) * squared_lengths / np.maximum(1 - leverage, _FLOOR)


def leave_units_out(whitening: Whitening, vectors: Floats, units: Integers) -> Floats:
    """Squared lengths where the rows of a unit, such as one image's captions, leave together."""
    _, members, sizes = np.unique(units, return_inverse=True, return_counts=True)
    order = np.argsort(members, kind="stable")
    lengths = np.empty(len(vectors))
    for size in np.unique(sizes):
        rows = order[sizes[members[order]] == size].reshape(-1, size)
        if size == 1:
            lengths[rows[:, 0]] = leave_one_out(whitening, whitening.squared_lengths(vectors[rows[:, 0]]))
        else:
            lengths[rows] = _leave_together(whitening, whitening.whiten(vectors[rows.ravel()]).reshape(*rows.shape, -1))
    return lengths


def _leave_together(whitening: Whitening, whitened: Floats) -> Floats:
    """(units, size, dim) gives (units, size)."""
    n, size = whitening.count, whitened.shape[1]
    weight = (1 - whitening.shrinkage) / n
    # Measured from the mean of the rows that stay.
    moved = whitened + whitened.sum(1, keepdims=True) / (n - size)
    # (I - weight Y'M)^-1, by Woodbury's identity where the unit is the smaller side.
    if size <= whitening.dim:
        inner = (1 + _FLOOR) * np.eye(size) - weight * moved @ whitened.mT
        squared = np.linalg.solve(inner, moved @ moved.mT).diagonal(axis1=1, axis2=2)
    else:
        remaining = (1 + _FLOOR) * np.eye(whitening.dim) - weight * whitened.mT @ moved
        squared = np.vecdot(moved, np.linalg.solve(remaining, moved.mT).mT)
    return (n - size) / n * np.abs(squared)
