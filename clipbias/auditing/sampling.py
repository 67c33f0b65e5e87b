"""Which images to label next. No score and no picture has a say, so the choice cannot bias a figure."""

import numpy as np

from clipbias.auditing.groups import Grouping
from clipbias.auditing.units import Units
from clipbias.vectors import Integers, Mask


def label_next(
    lacking: Mask, professions: Grouping, units: Units, count: int, *, even_shares: bool, seed: int = 0
) -> Integers:
    """The rows that lack a label, of `count` units drawn at random within each profession.

    The next unit is always of the profession that has the fewest labelled, whose gaps are the least certain. Figures
    that pool the professions need `even_shares` of them labelled. Either way, any first part is a fair draw too.
    """
    _, firsts = np.unique(units.numbers, return_index=True)
    strata, wanted = professions.codes[firsts], units.totals(lacking) > 0
    shuffled, turn = np.random.default_rng(seed).permutation(units.count), np.full(units.count, np.inf)
    for stratum in np.unique(strata):
        own = strata == stratum
        queue = shuffled[(own & wanted)[shuffled]]
        labelled = np.arange(own.sum() - len(queue), own.sum()) + 0.5
        turn[queue] = labelled / own.sum() if even_shares else labelled
    place = np.argsort(shuffled[np.argsort(turn[shuffled], kind="stable")])[units.numbers]
    rows = np.flatnonzero(lacking & (place < count))
    return rows[np.argsort(place[rows], kind="stable")]
