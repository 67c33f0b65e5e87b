"""The mitigations, each a function from evidence to a `Mitigation`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from clipbias.auditing.audit import Labels
from clipbias.auditing.groups import Grouping
from clipbias.debiasing.mitigation import Mitigation
from clipbias.errors import UsageError
from clipbias.likelihood.moments import Moments
from clipbias.likelihood.whitening import Whitening
from clipbias.vectors import Floats, Integers

_CALIBRATION_WEIGHT = 1000
_ATTRIBUTE_PROMPTS = (("male", "female"), ("white", "black", "asian", "indian", "latino"))
_MOST_PROFESSIONS = 50


@dataclass(frozen=True)
class Words:
    """What a method can know without any labelled image."""

    subspaces: Mapping[str, Floats]
    """Each attribute's basis."""
    professions: Sequence[str]
    embed: Callable[[list[str]], Floats]
    """Unit vectors of sentences, as they are."""


@dataclass(frozen=True)
class Images:
    vectors: Floats
    """At unit length."""
    labels: Labels


@dataclass(frozen=True)
class Method:
    from_words: Callable[[Words], Mitigation] | None = None
    from_images: Callable[[Words, Images], Mitigation] | None = None
    """Such a method must be scored on other images than those it was fitted on."""


def available(attributes: Sequence[str]) -> dict[str, Method]:
    """By name, for a subspace fit with these attributes."""
    alone = {f"subspace_{name}": _subspace_of([name]) for name in attributes}
    together = {"subspace_all": _subspace_of(attributes)} if len(attributes) > 2 else {}
    return {
        "subspace": _subspace_of(["gender", "race"]),
        **alone,
        **together,
        "calibrated": Method(from_words=calibrated),
        "leace": Method(from_images=leace),
        "balanced": Method(from_images=balanced),
    }


def pick(methods: Mapping[str, Method], names: Sequence[str]) -> dict[str, Method]:
    if unknown := [name for name in names if name not in methods]:
        raise UsageError(f"Method {unknown[0]!r} is unknown. Use: {', '.join(methods)}.")
    return {name: methods[name] for name in names}


def _subspace_of(attributes: Sequence[str]) -> Method:
    return Method(lambda words: Mitigation.removing(np.concatenate([words.subspaces[name] for name in attributes])))


def calibrated(words: Words) -> Mitigation:
    """Chuang et al. (2023): P = (I - A(A'A)^-1 A')(I + 1000 M)^-1."""
    attributes = words.embed([f"a photo of a {value} person." for values in _ATTRIBUTE_PROMPTS for value in values])
    pairs = [
        f"a photo of a {value} {profession}."
        for profession in words.professions[:_MOST_PROFESSIONS]
        for values in _ATTRIBUTE_PROMPTS
        for pair in combinations(values, 2)
        for value in pair
    ]
    vectors = words.embed(pairs)
    differences, identity = vectors[::2] - vectors[1::2], np.eye(vectors.shape[1])
    calibration = identity + _CALIBRATION_WEIGHT * differences.T @ differences / len(differences)
    # Rows are multiplied from the left, so this is P transposed.
    matrix = np.linalg.solve(calibration, Mitigation.removing(attributes).matrix)
    span = Mitigation.removing(np.concatenate([attributes, differences]))
    return Mitigation(span.left, span.right @ (identity - matrix), span.offset)


def leace(words: Words, images: Images) -> Mitigation:
    """Belrose et al. (2023): the least change to image vectors that leaves every group with the same mean."""
    whitening = Whitening.from_moments(Moments.of(images.vectors))
    one_stratum = np.zeros(len(images.vectors), int)
    concept = Mitigation.removing(_group_differences(images, one_stratum) @ whitening.matrix)
    # The whitening's columns are orthogonal, so its inverse is its transpose over their squared lengths.
    unwhitening = (whitening.matrix / (whitening.matrix**2).sum(0)).T
    left, right = whitening.matrix @ concept.left, concept.right @ unwhitening
    return Mitigation(left, right, whitening.mean @ left @ right, "image")


def balanced(words: Words, images: Images) -> Mitigation:
    """Remove the word subspaces from the query, and also how the groups' images differ within a profession.

    Words miss much of how race shows in photos, and images alone give a noisy gender direction. Comparing within
    professions keeps what marks a profession even where one group dominates it.
    """
    differences = _group_differences(images, images.labels.professions.codes + 1)
    return Mitigation.removing(np.concatenate([words.subspaces["gender"], words.subspaces["race"], differences]))


def _group_differences(images: Images, strata: Integers) -> Floats:
    """For each group, the covariance of membership with the vectors, among the labelled images of a stratum."""
    contrasts = np.hstack([_contrasts(groups, strata) for groups in images.labels.attributes.values()])
    return contrasts.T @ images.vectors / len(strata)


def _contrasts(groups: Grouping, strata: Integers) -> Floats:
    membership = groups.one_hot()
    counts = np.zeros((strata.max() + 1, len(groups.names)))
    np.add.at(counts, strata, membership)
    mix = counts / counts.sum(1, keepdims=True).clip(1)
    return (membership - mix[strata]) * groups.labelled[:, None]
