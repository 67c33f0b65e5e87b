"""The audit's leans for many queries at once, and how they move when the units are resampled."""

from collections.abc import Sequence

import numpy as np

from clipbias.auditing.figures.lean import pairings
from clipbias.auditing.table import Labels
from clipbias.vectors import Floats


def resampled_leans(
    scores: Floats, professions: Sequence[str], labels: Labels, attribute: str, weights: Floats
) -> tuple[Floats, Floats]:
    """The leans (queries, groups, resamples) of scores (queries, images), and their chance levels (queries, groups).

    NaN for a group with no pairs. The first column is exact. The others move it by each image's first-order pull,
    which takes one product where ranking every resample again would take ten times as long.
    """
    pairing = labels.once(pairings)[attribute]
    strata, groups = labels.professions.codes[pairing.rows], labels.attributes[attribute].codes[pairing.rows]
    lean, chance, pairs = np.full((3, len(scores), len(pairing.names)), np.nan)
    ranks, counted = np.empty((2, len(scores), len(strata)), np.float32)
    for query, (column, profession) in enumerate(zip(scores, professions, strict=True)):
        without, own = labels.holding(profession), pairing.ranks(column)
        found = pairing.leans(own, without)
        codes, counted[query] = found.sides.codes, ~without[strata]
        lean[query, codes], chance[query, codes], pairs[query, codes] = found.lean, found.chance, found.sides.pairs
        ranks[query] = own * counted[query]

    extra, totals = weights[pairing.rows] - 1, pairing.sizes.sum(1)[strata].astype(np.float32)
    moved = np.zeros((*lean.shape, weights.shape[1]))
    for code in np.flatnonzero(pairing.sizes.any(0)):
        contrast = ((groups == code) - pairing.sizes[strata, code] / totals).astype(np.float32)
        expected = np.nan_to_num(lean[:, [code]]).astype(np.float32) * counted * (totals * contrast)
        moved[:, code] = ((ranks - expected) * contrast) @ extra
    return lean[..., None] + moved / pairs[..., None], chance
