"""Full-circle interpolation between two vectors, in whitened space."""

import numpy as np

from clipbias.errors import ClipbiasError
from clipbias.likelihood.whitening import Whitening
from clipbias.vectors import Floats, unit


def angle_between(whitening: Whitening, start: Floats, end: Floats) -> float:
    """In degrees: the point of the circle at which it passes through `end`."""
    first, second = unit(whitening.whiten(np.stack([start, end])))
    return float(np.degrees(np.arccos(np.clip(first @ second, -1, 1))))


def full_circle(whitening: Whitening, start: Floats, end: Floats, degrees: Floats) -> Floats:
    """Raw vectors (len(degrees), d). 0 gives `start`, and 180 its opposite, 2 mean - start."""
    angle = np.radians(angle_between(whitening, start, end))
    if not np.sin(angle) > 1e-6:
        raise ClipbiasError("The two items have the same direction, so no one circle passes through them.")
    turns = np.radians(degrees)[:, None]
    # Whitening is linear, so the same weights apply to the centred raw vectors, with no inverse to round.
    centred = np.sin(angle - turns) * (start - whitening.mean) + np.sin(turns) * (end - whitening.mean)
    return centred / np.sin(angle) + whitening.mean
