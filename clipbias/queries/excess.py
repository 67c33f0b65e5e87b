"""A query's lean, less that of the control queries: what the query adds to what any search does with these photos."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from clipbias.auditing.figures.lean import pairings
from clipbias.auditing.pairing import Leans, Pairing
from clipbias.auditing.table import Labels
from clipbias.vectors import Floats, Mask

MIN_CONTROLS = 30
"""A few words for objects really do lean, so the mean of fewer is no baseline."""


@dataclass(frozen=True)
class Excess:
    """One query and one attribute."""

    own: Leans
    excess: Leans
    """Without controls, the lean itself."""


class Baseline:
    """A lean is linear in the images' ranks. So the controls' mean ranks give their mean lean, and its noise too."""

    def __init__(self, labels: Labels, controls: Iterable[Floats]) -> None:
        self.labels, self.pairings = labels, labels.once(pairings)
        # Attributes that label the same images rank them alike, which is most of the work.
        self._ranked_as = {
            name: next(first for first, other in self.pairings.items() if np.array_equal(other.rows, pairing.rows))
            for name, pairing in self.pairings.items()
        }
        totals = {name: np.zeros(len(self.pairings[name].rows)) for name in self._ranked_as.values()}
        nothing, each = labels.holding(""), []
        for scores in controls:
            ranks = {name: self.pairings[name].ranks(scores) for name in totals}
            each.append(self._of(ranks, nothing))
            for name, total in totals.items():
                total += ranks[name]
        self.count = len(each)
        self._ranks = {name: total / max(self.count, 1) for name, total in totals.items()}
        self._leans: dict[bytes, dict[str, Leans]] = {}
        self.spreads = {name: _spread([own[name] for own in each], mean) for name, mean in self.leans().items()}
        """By attribute, the excess that an arbitrary word typically has, sampling noise apart."""

    def leans(self, profession: str = "") -> dict[str, Leans]:
        """The controls' mean lean by attribute, among the images that are not of `profession`."""
        without = self.labels.holding(profession)
        if without.tobytes() not in self._leans:
            self._leans[without.tobytes()] = self._of(self._ranks, without)
        return self._leans[without.tobytes()]

    def excess(self, scores: Floats, profession: str) -> dict[str, Excess]:
        differences = {name: self.pairings[name].ranks(scores) for name in self._ranks}
        without = self.labels.holding(profession)
        # Where each row is a unit, a lean's noise does not depend on the scores.
        deviations = {
            name: (own.leans(differences[first], without) if len(own.units.shared) else own.sides(~without)).deviation
            for (name, first), own in zip(self._ranked_as.items(), self.pairings.values(), strict=True)
        }
        for name, ranks in differences.items():
            ranks -= self._ranks[name]
        usual, excess = self.leans(profession), self._of(differences, without)
        return {
            name: Excess(Leans(leans.sides, leans.lean + usual[name].lean, deviations[name]), leans)
            for name, leans in excess.items()
        }

    def _of(self, values: Mapping[str, Floats], without: Mask) -> dict[str, Leans]:
        squares = {name: _squares_by_stratum(self.pairings[name], each) for name, each in values.items()}
        return {
            name: _leans(self.pairings[name], values[first], squares[first], without)
            for name, first in self._ranked_as.items()
        }


def _spread(controls: list[Leans], mean: Leans) -> float:
    if not (controls and len(mean.lean)):
        return 0.0
    beyond_noise = [(own.lean - mean.lean) ** 2 - (own.deviation**2 - mean.deviation**2) for own in controls]
    return float(np.sqrt(max(float(np.mean(beyond_noise)), 0)))


def _squares_by_stratum(pairing: Pairing, values: Floats) -> Floats:
    ends = np.cumsum(totals := pairing.sizes.sum(1))
    squares = np.zeros(len(totals))
    squares[totals > 0] = np.add.reduceat(values * values, (ends - totals)[totals > 0]) if len(values) else 0
    return squares


def _leans(pairing: Pairing, values: Floats, squares: Floats, without: Mask) -> Leans:
    """`Pairing` takes its values to vary as ranks do. Means and differences of ranks vary less, or more."""
    leans, totals = pairing.leans(values, without), pairing.sizes.sum(1).astype(float)
    pairs = (pairing.sizes * (totals[:, None] - pairing.sizes) * ~without[:, None])[:, leans.sides.codes]
    ratio = (squares / np.maximum(totals * (totals - 1), 1)) @ pairs / ((totals + 1) / 12 @ pairs)
    return Leans(leans.sides, leans.lean, leans.deviation * np.sqrt(np.maximum(ratio, 1e-12)))
