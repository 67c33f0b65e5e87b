"""A linear map that takes something out of query vectors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from clipbias.vectors import Floats, unit

_NO_LENGTH = 1e-6


@dataclass(frozen=True)
class Mitigation:
    """v -> v - v @ left @ right."""

    left: Floats
    right: Floats

    @classmethod
    def removing(cls, directions: Floats) -> "Mitigation":
        """Project out the rows of `directions`, which need not be orthogonal."""
        return cls(directions.T, np.linalg.pinv(directions.T, _NO_LENGTH))

    @property
    def matrix(self) -> Floats:
        return np.eye(len(self.left)) - self.left @ self.right

    def taken_from(self, vectors: Floats) -> Floats:
        return vectors @ self.left @ self.right

    def apply(self, unit_queries: Floats) -> Floats:
        return unit(unit_queries - self.taken_from(unit_queries))


Removals = Mapping[str, Mitigation]
"""A map for each attribute. What they take from a query adds up, so any of them can be left out."""


def removing_each(directions: Mapping[str, Floats]) -> Removals:
    """Split the projection that removes all attributes' directions into a part for each.

    A part zeroes a query's products with its own directions, and leaves those with the others' as they were.
    """
    if not directions:
        return {}
    whole = Mitigation.removing(np.concatenate(list(directions.values())))
    rights = np.split(whole.right, np.cumsum([len(own) for own in directions.values()])[:-1])
    return {name: Mitigation(own.T, right) for (name, own), right in zip(directions.items(), rights, strict=True)}
