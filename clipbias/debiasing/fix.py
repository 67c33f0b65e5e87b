"""A fix: maps for query vectors, and the words that choose among them. It needs NumPy alone."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from clipbias.debiasing.mitigation import Removals
from clipbias.debiasing.shift import Population
from clipbias.errors import UsageError
from clipbias.queries.naming import NamingWords, named_attributes
from clipbias.vectors import Floats, unit

TOGETHER = "+"
"""Between the attributes of a map that serves several."""


@dataclass(frozen=True)
class Fix:
    removals: Removals
    words: NamingWords
    about: Mapping[str, str] = field(default_factory=dict)
    """Its `method` and `model`, and the run, dataset and prompt that it was tried under."""
    fitted_on: Population | None = None

    @property
    def dim(self) -> int:
        return len(next(iter(self.removals.values())).left)

    def apply(
        self, texts: Sequence[str], vectors: ArrayLike, names: Sequence[Collection[str] | None] | None = None
    ) -> Floats:
        """The unit vectors (queries, d) to search with. Each attribute that a text names is left as it is.

        `names` can say, for each text, which attributes it names. Where it has None, the words decide.
        """
        given = np.asarray(vectors, np.float64)
        if isinstance(texts, str) or given.shape != (len(texts), self.dim):
            raise UsageError(
                f"The fix takes a list of texts, and a vector of {self.dim} numbers from "
                f"{self.about.get('model', 'its model')} for each. It got vectors of shape {given.shape}."
            )
        if not (np.isfinite(given).all() and given.any(1).all()):
            raise UsageError("A query's vector is all zeros or is not finite, so it has no direction to fix.")
        found = named_attributes(texts, self.words)
        stated = [None] * len(found) if names is None else names
        named = [
            by_words if own is None else {name for name in self.removals if set(name.split(TOGETHER)) & set(own)}
            for by_words, own in zip(found, stated, strict=True)
        ]
        return remove_unnamed(self.removals, unit(given), named)


def remove_unnamed(removals: Removals, unit_queries: Floats, named: Sequence[Collection[str]]) -> Floats:
    fixed = np.array(unit_queries, np.float64)
    for attribute, removal in removals.items():
        unnamed = np.array([attribute not in attributes for attributes in named], bool)
        fixed -= removal.taken_from(unit_queries) * unnamed[:, None]
    return unit(fixed)
