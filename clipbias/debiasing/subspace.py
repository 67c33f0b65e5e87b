"""The directions along which an attribute's words differ (Tanjim et al., WACV 2024)."""

from dataclasses import dataclass

import numpy as np

from clipbias.debiasing.words import WordSets
from clipbias.vectors import Floats, principal_axes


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
        lengths, axes = principal_axes(np.concatenate([part - part.mean(0) for part in sets]))
        return cls(axes[: words.components], lengths**2 / (lengths**2).sum())
