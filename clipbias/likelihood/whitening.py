"""The map that makes a reference set's vectors standard normal, and the likelihood under it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clipbias.errors import ClipbiasError
from clipbias.likelihood.moments import Moments
from clipbias.vectors import Floats

# A variance this far under the largest is float32 rounding: a final layer norm leaves such a direction.
_NO_VARIANCE = 1e-10
_LEAST_SHRINKAGE = 1e-6
_BLOCK_ROWS = 512
_BAND = 96


@dataclass(frozen=True)
class Whitening:
    """y = (x - mean) @ matrix, for raw vectors x (n, d)."""

    mean: Floats
    matrix: Floats
    count: int = 0
    """The rows that it was fitted on; 0 where that is unknown."""
    shrinkage: float = 0.0

    @classmethod
    def from_moments(cls, moments: Moments, shrinkage: float | None = None) -> "Whitening":
        """`shrinkage` pulls the covariance towards a sphere: 0 is the paper's estimator, and None chooses by OAS."""
        variances, directions = np.linalg.eigh(moments.covariance)
        variances, directions = variances[::-1].clip(0), directions[:, ::-1]
        if variances[0] <= 1e-12 * (moments.mean @ moments.mean):
            raise ClipbiasError("The reference vectors are all the same, so they cannot be whitened.")
        if shrinkage is None:
            shrinkage = _oas(variances, moments.count)
        variances = (1 - shrinkage) * variances + shrinkage * variances.mean()
        kept = variances > _NO_VARIANCE * variances[0]
        return cls(moments.mean, directions[:, kept] / np.sqrt(variances[kept]), moments.count, shrinkage)

    @property
    def dim(self) -> int:
        """The length of a whitened vector."""
        return self.matrix.shape[1]

    def whiten(self, vectors: Floats) -> Floats:
        return (vectors - self.mean) @ self.matrix

    def unwhiten(self, whitened: Floats) -> Floats:
        return whitened @ self._inverse + self.mean

    def log_likelihood(self, vectors: Floats) -> Floats:
        return self.log_density(self.squared_lengths(vectors))

    def log_density(self, squared_lengths: Floats) -> Floats:
        return -(self.dim * math.log(2 * math.pi) + squared_lengths) / 2

    def squared_lengths(self, vectors: Floats) -> Floats:
        """|y|^2, through bands of a triangular factor, whose zeros save nearly half of the arithmetic."""
        lengths = np.zeros(len(vectors))
        for start in range(0, len(vectors), _BLOCK_ROWS):
            centred = vectors[start : start + _BLOCK_ROWS].astype(np.float64)
            centred -= self.mean
            for band in self._bands:
                rotated = centred[:, -len(band) :] @ band
                lengths[start : start + _BLOCK_ROWS] += np.vecdot(rotated, rotated)
        return lengths

    @cached_property
    def _inverse(self) -> Floats:
        return np.linalg.pinv(self.matrix, rcond=1e-6)

    @cached_property
    def _bands(self) -> list[Floats]:
        lower = np.linalg.qr(self.matrix.T).R.T
        return [lower[start:, start : start + _BAND].copy() for start in range(0, self.dim, _BAND)]


def _oas(variances: Floats, count: int) -> float:
    """Oracle approximating shrinkage (Chen et al., 2010), in scikit-learn's form. It needs only the spectrum."""
    dim = len(variances)
    spread, level = (variances**2).sum() / dim**2, variances.mean() ** 2
    denominator = (count + 1) * (spread - level / dim)
    return float(np.clip((spread + level) / denominator, _LEAST_SHRINKAGE, 1)) if denominator > 0 else 1.0
