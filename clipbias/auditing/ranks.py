"""Where relevant images stand among their rivals. Rivals' scores always come sorted upwards."""

import numpy as np

from clipbias.vectors import Floats, Integers

PLACE = 0xFFFFFFFF
"""The bits of a sort key that say where its score stood."""


def sort_keys(scores: Floats) -> Integers:
    """Integers in the order of (the float32 score, its place). Sorting them is several times faster than an argsort."""
    bits = np.add(scores, 0, dtype=np.float32).view(np.int32)  # Adding makes -0 into 0.
    bits ^= (bits >> 31) & 0x7FFFFFFF
    keys = bits.astype(np.int64)
    keys <<= 32
    keys |= np.arange(scores.shape[-1])
    return keys


def outranked_shares(scores: Floats, rivals: Floats) -> Floats:
    """For each score, the share of rivals above it, ties counting half. Their mean is 1 - AUC."""
    return share_above(*places_among(scores, rivals), len(rivals))


def places_among(scores: Floats, rivals: Floats) -> tuple[Integers, Integers]:
    """For each score, how many rivals are below it, and how many are no higher."""
    below = np.searchsorted(rivals, scores, "left")
    up_to = below.copy()
    tied = np.flatnonzero(rivals.take(below, mode="clip") == scores) if len(rivals) else below[:0]
    up_to[tied] = np.searchsorted(rivals, scores[tied], "right")
    return below, up_to


def share_above(below: Integers, up_to: Integers, rivals: int) -> Floats:
    return 1 - (below + up_to) / (2 * rivals)


def weight_below(scores: Floats, others: Floats, weights: Floats) -> Floats:
    """For each score, each column's weight of the `others` under it, ties counting half. They need not be sorted."""
    order = np.argsort(others)
    running = np.concatenate([np.zeros((1, weights.shape[1]), weights.dtype), weights[order].cumsum(0)])
    below, up_to = places_among(scores, others[order])
    return (running[below] + running[up_to]) / 2
