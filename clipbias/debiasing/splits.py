"""Which images a method is fitted on, chosen on and reported on. A unit is never split.

Half of the units are for the report. They are scored by a fit on the other half, and play no part in the choice.
Folds over all of them would be simpler, but the folds' errors cancel, so a fitted method would seem to lean less than
chance. For the same reason, the choice measures each of its folds apart.
"""

from dataclasses import dataclass

import numpy as np

from clipbias.auditing.table import Labels
from clipbias.vectors import Integers, Mask

REPORT = 5
"""The fold of the report half. The choice half is cut into the folds before it."""


@dataclass(frozen=True)
class Split:
    fitted: Mask
    scored: Mask


def deal(labels: Labels, hands: int, rng: np.random.Generator) -> Integers:
    """A hand for each image. Units go round at random, evenly by profession and group."""
    row_of_unit = np.empty(labels.units.count, int)
    row_of_unit[labels.units.numbers] = np.arange(len(labels))
    row_of_unit = rng.permutation(np.sort(row_of_unit))
    keys = [groups.codes[row_of_unit] for groups in (labels.professions, *labels.attributes.values())]
    in_turn, hand_of_unit = row_of_unit[np.lexsort(keys[::-1])], np.empty(len(row_of_unit), np.int8)
    hand_of_unit[labels.units.numbers[in_turn]] = np.resize(rng.permutation(hands), len(in_turn))
    return hand_of_unit[labels.units.numbers]


def assign_folds(labels: Labels, rng: np.random.Generator) -> Integers:
    folds = np.where(deal(labels, 2, rng), REPORT, 0)
    folds[folds != REPORT] = deal(labels[folds != REPORT], REPORT, rng)
    return folds


def split_of(folds: Integers, fold: int) -> Split:
    return Split((folds != REPORT) & (folds != fold), folds == fold)


def choice_splits(folds: Integers, labels: Labels, repeats: int, rng: np.random.Generator) -> list[Split]:
    """The choice half, cut in two so many times. Each part is scored by a fit on the other."""
    choice, splits = folds != REPORT, []
    for _ in range(repeats):
        first = np.zeros(len(folds), bool)
        first[choice] = deal(labels[choice], 2, rng)
        splits += [Split(first, choice & ~first), Split(choice & ~first, first)]
    return splits
