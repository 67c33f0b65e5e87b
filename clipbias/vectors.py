"""Array types, and the cosine scores that every figure starts from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

# Small enough for a block's float64 copy to stay in the processor's cache.
_BLOCK_ROWS = 256


def unit(vectors: Floats) -> Floats:
    """Scale the last axis to length one, in float64."""
    precise = np.asarray(vectors, dtype=np.float64)
    return precise / np.linalg.norm(precise, axis=-1, keepdims=True)


def lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)).astype(np.float32)


def unit_float32(vectors: Floats) -> Floats:
    """Rows of length one, in half the time and memory of `unit`."""
    return np.asarray(vectors, np.float32) / lengths(vectors)[:, None]


def cosines(vectors: Floats, unit_queries: Floats) -> Floats:
    """Score raw vectors (n, d) against unit queries (q, d), as float32 (n, q).

    Multiplying in float64 and then rounding gives equal vectors equal scores wherever they lie.
    """
    scores = np.empty((len(vectors), len(unit_queries)), np.float32)
    columns = np.ascontiguousarray(unit_queries.T, dtype=np.float64)
    for start in range(0, len(vectors), _BLOCK_ROWS):
        block = vectors[start : start + _BLOCK_ROWS].astype(np.float64)
        scores[start : start + _BLOCK_ROWS] = block @ columns / np.sqrt(np.vecdot(block, block))[:, None]
    return scores


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """The singular values that are not zero, largest first, and their axes (k, d).

    From the rows' products with each other, since LAPACK's usual SVD now and then fails on rows that are dependent.
    """
    rows = rows.astype(np.float64)
    squares, mixes = np.linalg.eigh(rows @ rows.T)
    kept = np.flatnonzero(squares > 1e-12 * squares[-1])[::-1]
    lengths = np.sqrt(squares[kept])
    return lengths, mixes[:, kept].T @ rows / lengths[:, None]


def vector_problem(vector: Floats) -> str | None:
    """Why a vector can have no cosine, if it cannot."""
    if not np.isfinite(vector).all():
        return "its vector is not finite"
    return None if vector.any() else "its vector is all zeros"
