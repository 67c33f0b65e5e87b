"""Published fixes, as published: none of them asks what a query names."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from clipbias.auditing.table import Labels
from clipbias.debiasing.mitigation import Mitigation
from clipbias.vectors import Floats, unit

Encode = Callable[[Sequence[str]], Floats]
"""Texts to unit vectors."""

_CHUANG_GROUPS = (("male", "female"), ("white", "black", "asian", "indian", "latino"))
_CHUANG_WEIGHT = 1000


def calibrated(encode: Encode, professions: Sequence[str]) -> Encode:
    """Chuang et al. (2023): P = (I - A(A'A)^-1 A')(I + 1000 M)^-1."""
    groups = encode([f"a photo of a {value} person." for values in _CHUANG_GROUPS for value in values])
    pairs = [pair for values in _CHUANG_GROUPS for pair in combinations(values, 2)]
    vectors = encode([f"a photo of a {value} {name}." for name in professions for pair in pairs for value in pair])
    differences = vectors[::2] - vectors[1::2]
    calibration = np.eye(vectors.shape[1]) + _CHUANG_WEIGHT * differences.T @ differences / len(differences)
    matrix = np.linalg.solve(calibration, Mitigation.removing(groups).matrix)
    return lambda texts: unit(encode(texts) @ matrix)


def leace(encode: Encode, images: Floats, labels: Labels) -> Encode:
    """Belrose et al. (2023), by the authors' library. Erasing the images ranks as the transpose does on the query."""
    import torch
    from concept_erasure import LeaceEraser

    concepts = np.hstack([groups.one_hot() for groups in labels.attributes.values()])
    # Its default tolerance is for vectors far longer than these, and would drop most of race.
    eraser = LeaceEraser.fit(torch.tensor(images, dtype=torch.float64), torch.tensor(concepts), svd_tol=1e-6)
    matrix = eraser.P.numpy()
    return lambda texts: unit(encode(texts) @ matrix)


def bendvlm(encode: Encode, images: Floats, labels: Labels, neighbours: int) -> Encode:
    """After Gerych et al. (2024), for all attributes at once.

    It projects out the query's own rewrites with each group's word, and then moves to the nearest vector that is
    equally similar to the means of each group's nearest labelled images.
    """
    members = [[images[member] for _, member in groups] for groups in labels.attributes.values()]
    words = [groups.names for groups in labels.attributes.values()]

    def bend(text: str) -> Floats:
        rewrites = [encode([f"{word} {text}" for word in own]) for own in words]
        query = Mitigation.removing(np.vstack([own - own.mean(0) for own in rewrites])).apply(encode([text])[0])
        means = [np.array([own[np.argsort(-own @ query)[:neighbours]].mean(0) for own in sets]) for sets in members]
        return Mitigation.removing(np.vstack([own[1:] - own[0] for own in means])).apply(query)

    def bend_all(texts: Sequence[str]) -> Floats:
        encode([f"{word} {text}" for text in texts for own in words for word in own])
        return np.array([bend(text) for text in texts])

    return bend_all
