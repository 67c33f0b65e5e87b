"""The methods by name. Each gives a map for each attribute that it targets."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from clipbias.auditing.table import Labels
from clipbias.debiasing.differences import group_differences
from clipbias.debiasing.mitigation import Removals, removing_each
from clipbias.errors import UsageError
from clipbias.vectors import Floats

BALANCED, SUBSPACE = "balanced", "subspace"
_RETIRED = ("leace", "calibrated")

Fitter = Callable[[Floats, Labels], Removals]
"""Learns from images' unit vectors and their labels, so it must be scored on other images."""
Method = Removals | Fitter


def balanced(unit_vectors: Floats, labels: Labels, targets: Collection[str]) -> Removals:
    """Take from the query whatever scores the groups' images differently within a profession.

    Comparing within professions keeps what marks a profession even where one group dominates it.
    """
    differences = group_differences(unit_vectors, labels)
    return removing_each({name: rows for name, rows in differences.items() if name in targets})


def subspace_targets(attributes: Collection[str]) -> dict[str, list[str]]:
    """The methods of a subspace fit with these attributes, each with those that it removes."""
    together = {f"{SUBSPACE}_all": list(attributes)} if len(attributes) > 2 else {}
    alone = {f"{SUBSPACE}_{name}": [name] for name in attributes}
    return {SUBSPACE: ["gender", "race"], **alone, **together} if attributes else {}


def subspace_methods(bases: Mapping[str, Floats]) -> dict[str, Removals]:
    """Tanjim et al. (2024), from each attribute's basis. They need words, and no images."""
    return {
        method: removing_each({name: bases[name] for name in targets})
        for method, targets in subspace_targets(bases).items()
    }


def available(bases: Mapping[str, Floats], targets: Collection[str]) -> dict[str, Method]:
    return {**subspace_methods(bases), BALANCED: partial(balanced, targets=targets)}


def check_methods(names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name in _RETIRED:
            raise UsageError(f"Method {name!r} is no longer fitted, since {BALANCED} does better. Use that.")
        if name not in known:
            raise UsageError(f"Method {name!r} is unknown. Use: {', '.join(known)}.")
