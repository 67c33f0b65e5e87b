"""Whether a dataset is of the kind that a fix was fitted on."""

import math
from dataclasses import dataclass

import numpy as np

from clipbias.vectors import Floats, Integers

MAX_SHIFT = 0.1
"""Another sample of one collection gives under 0.01, one gender of it 0.05, and another collection 0.2 to 0.6."""


@dataclass(frozen=True)
class Population:
    """Where some images' unit vectors lie."""

    mean: Floats
    spread: float
    """Their mean squared distance from that mean."""
    noise: float
    """The squared distance to expect between that mean and the mean of all such images."""

    @classmethod
    def of(cls, unit_vectors: Floats, units: Integers) -> "Population":
        mean, shares = unit_vectors.mean(0, float), np.unique(units, return_counts=True)[1] / len(units)
        spread = max(1 - float(mean @ mean), 0.0)
        return cls(mean, spread, spread * float(shares @ shares))

    @classmethod
    def from_array(cls, packed: Floats) -> "Population":
        return cls(packed[:-2], float(packed[-2]), float(packed[-1]))

    def as_array(self) -> Floats:
        return np.append(self.mean, [self.spread, self.noise])

    def shift_to(self, other: "Population") -> float:
        """The squared distance between the means, less what sampling explains, as a share of this one's spread."""
        excess = math.dist(self.mean, other.mean) ** 2 - self.noise - other.noise
        return max(excess, 0) / max(self.spread, 1e-12)
