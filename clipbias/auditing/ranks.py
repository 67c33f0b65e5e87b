"""Where relevant images stand among their rivals. Rivals' scores always come sorted upwards."""

import numpy as np

from clipbias.vectors import Floats

_MAX_CORNERS = 250


def outranked_shares(scores: Floats, rivals: Floats) -> Floats:
    """For each score, the share of rivals above it, ties counting half. Their mean is 1 - AUC."""
    below = np.searchsorted(rivals, scores, "left") + np.searchsorted(rivals, scores, "right")
    return 1 - below / (2 * len(rivals))


def roc_curve(scores: Floats, rivals: Floats) -> tuple[Floats, Floats]:
    """False and true positive rates from (0, 0) to (1, 1), for `scores` sorted upwards.

    The curve is exact up to 250 distinct scores; past that, it joins evenly spaced points of the exact one.
    """
    picks = np.linspace(0, len(scores) - 1, _MAX_CORNERS).round().astype(int)
    thresholds = np.unique(scores if len(scores) <= _MAX_CORNERS else scores[picks])[::-1]

    def passing(values: Floats) -> Floats:
        below = np.stack([np.searchsorted(values, thresholds, "right"), np.searchsorted(values, thresholds)], 1)
        return np.concatenate([[0], 1 - below.ravel() / len(values), [1]])

    points = np.unique(np.stack([passing(rivals), passing(scores)], 1), axis=0)
    return points[:, 0], points[:, 1]
