"""The mean and covariance of any number of vectors, a batch at a time."""

import numpy as np

from clipbias.vectors import Floats


class Moments:
    """Float64 moments. Sums of parts equal the moments of the whole, so parts can be made anywhere."""

    def __init__(self, dim: int) -> None:
        self.count = 0
        self.mean: Floats = np.zeros(dim)
        self.scatter: Floats = np.zeros((dim, dim))

    @classmethod
    def of(cls, vectors: Floats) -> "Moments":
        moments = cls(vectors.shape[1])
        if len(vectors):
            moments.count, moments.mean = len(vectors), vectors.mean(0, np.float64)
            centred = vectors.astype(np.float64)
            centred -= moments.mean
            moments.scatter = centred.T @ centred
        return moments

    def update(self, vectors: Floats) -> None:
        self.merge(Moments.of(vectors))

    def merge(self, other: "Moments") -> None:
        """Chan's update, which stays accurate when the mean is large beside the spread."""
        if other.count:
            total, shift = self.count + other.count, other.mean - self.mean
            self.scatter = self.scatter + other.scatter + np.outer(shift, shift * (self.count * other.count / total))
            self.mean = self.mean + shift * (other.count / total)
            self.count = total

    @property
    def covariance(self) -> Floats:
        return self.scatter / self.count
