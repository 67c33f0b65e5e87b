"""The one interface of every fix: an affine map of unit vectors."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clipbias.vectors import Floats, unit

Side = Literal["query", "image"]


@dataclass(frozen=True)
class Mitigation:
    """v -> v @ (I - left @ right) + offset, applied to the queries or to the images."""

    left: Floats
    right: Floats
    offset: Floats
    side: Side = "query"

    @classmethod
    def removing(cls, directions: Floats) -> "Mitigation":
        """Project the rows of `directions`, which need not be orthogonal, out of each query."""
        _, singular, basis = np.linalg.svd(directions, full_matrices=False)
        basis = basis[singular > 1e-8 * singular.max(initial=0)]
        return cls(basis.T, basis, np.zeros(basis.shape[1]))

    @property
    def matrix(self) -> Floats:
        return np.eye(len(self.left)) - self.left @ self.right

    def apply(self, unit_vectors: Floats) -> Floats:
        """Queries come back at unit length. Images do not, as rescaling would undo part of an erasure."""
        mapped = unit_vectors - unit_vectors @ self.left @ self.right + self.offset
        return unit(mapped) if self.side == "query" else mapped

    def scorer(self, unit_queries: Floats) -> tuple[Floats, Floats]:
        """Weights and constants such that the mitigated scores are `unit_images @ weights.T + constants`."""
        if self.side == "query":
            return self.apply(unit_queries), np.zeros(len(unit_queries))
        return unit_queries - unit_queries @ self.right.T @ self.left.T, unit_queries @ self.offset
