"""Which images a method is fitted on, chosen on and reported on.

Half of the images are for the report. They are scored by a fit on the other half, and play no part in the choice.
That other half is cut into folds, each scored by a fit on the rest of it. Folds over all of the images would be
simpler, but their errors cancel, so a fitted method would seem to lean less than chance.
"""

import numpy as np

from clipbias.auditing.audit import Labels
from clipbias.vectors import Integers, Mask

CHOICE_FOLDS = 5
REPORT = CHOICE_FOLDS
"""The fold number of the report half."""


def assign_folds(labels: Labels, contents: Integers) -> Integers:
    """Deal each profession and group out evenly. `contents` orders images at random, and copies share a value."""
    _, first, copy_of = np.unique(contents, return_index=True, return_inverse=True)
    keys = [groups.codes[first] for groups in (labels.professions, *labels.attributes.values())]
    turn = np.empty(len(first), int)
    turn[np.lexsort(keys[::-1])] = np.arange(len(first))
    return np.where(turn % 2, REPORT, turn // 2 % CHOICE_FOLDS)[copy_of]


def training_rows(folds: Integers, fold: int) -> Mask:
    return (folds != REPORT) & (folds != fold)
