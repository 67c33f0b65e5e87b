"""The directions along which an attribute's words differ (Tanjim et al., WACV 2024)."""

from dataclasses import dataclass

import numpy as np

from clipbias.debiasing.words import WordSets
from clipbias.vectors import Floats


@dataclass(frozen=True)
class Subspace:
    basis: Floats
    """The kept principal components, (components, d)."""
    explained: Floats
    """The share of variance of every component, kept or not."""

    @classmethod
    def fit(cls, words: WordSets, vectors: Floats) -> "Subspace":
        """`vectors` has a row for each of `words.words`. Each set is centred on its own mean."""
        sets = np.split(vectors, np.cumsum([len(members) for members in words.sets])[:-1])
        _, singular, directions = np.linalg.svd(
            np.concatenate([part - part.mean(0) for part in sets]), full_matrices=False
        )
        real = singular > 1e-6 * singular[0]
        return cls(directions[real][: words.components], singular[real] ** 2 / (singular**2).sum())
