"""The directions in which groups' images differ, among images of one profession that are alike in other labels."""

import numpy as np
from scipy.linalg import null_space
from scipy.sparse import csr_array

from clipbias.auditing.table import Labels
from clipbias.vectors import Floats, Integers, principal_axes

_NO_EVIDENCE = 1e-9
_MOST_ROWS_DENOISED = 1500
"""Past this, there is too little noise to be worth the time."""
_AXES = 60
_LIKE_NOISE = np.append(0, np.geomspace(0.25, 64, 9))
_EVEN = np.geomspace(0.5, 512, 21)


def group_differences(unit_vectors: Floats, labels: Labels) -> dict[str, Floats]:
    """For each attribute, rows (groups - 1, d) that span its effects in a regression on all labels.

    Each unit has the same weight. A difference that cannot be told from one between professions is left out.
    """
    weights = 1 / labels.units.sizes[labels.units.numbers]
    strata = labels.professions.codes + 1
    # An image without a label is in a group of its own, which no direction is made for.
    blocks = [np.column_stack([groups.one_hot(), ~groups.labelled]) for groups in labels.attributes.values()]
    design = _centred(np.hstack(blocks), strata, weights)
    weighted = design * weights[:, None]
    inverse = np.linalg.pinv(weighted.T @ design, _NO_EVIDENCE, hermitian=True)
    effects = inverse @ (weighted.T.astype(unit_vectors.dtype) @ unit_vectors)

    found, start = {}, 0
    for (attribute, groups), block in zip(labels.attributes.items(), blocks, strict=True):
        columns, start = start + np.flatnonzero(groups.sizes), start + block.shape[1]
        if len(columns) > 1:
            contrasts = null_space(np.ones((1, len(columns)))).T
            variances, axes = np.linalg.eigh(contrasts @ inverse[np.ix_(columns, columns)] @ contrasts.T)
            if (known := variances > _NO_EVIDENCE).any():
                # Scaled so that the noise in each row is that of one image.
                found[attribute] = (axes[:, known] / np.sqrt(variances[known])).T @ contrasts @ effects[columns]
    single = [attribute for attribute, rows in found.items() if len(rows) == 1]
    if single and len(unit_vectors) <= _MOST_ROWS_DENOISED:
        residuals = (_centred(unit_vectors, strata, weights) - design @ effects) * np.sqrt(weights)[:, None]
        lengths, axes = principal_axes(residuals)
        found |= {name: _denoised(found[name], lengths**2 / weights.sum(), axes, weights.sum()) for name in single}
    return found


def _centred(values: Floats, strata: Integers, weights: Floats) -> Floats:
    members = csr_array((weights, (strata, np.arange(len(strata)))))
    centred = values - (members @ values / members.sum(1).clip(1e-300)[:, None])[strata]
    return np.where(np.abs(centred) < 1e-12, 0, centred)


def _denoised(difference: Floats, variances: Floats, axes: Floats, units: float) -> Floats:
    """Shrink a difference along the axes on which images vary most, where most of a small sample's noise lies.

    This is the posterior mean, under a prior that is part like the noise and part even, mixed by maximum likelihood.
    With more than two groups one prior fits the several differences badly, and shrinking them measured worse.
    """
    level = variances.sum() / axes.shape[1]
    if level < _NO_EVIDENCE:
        return difference
    doubt = min(variances.sum() ** 2 / (variances**2).sum() / units, 1)
    # The last entry is for every direction that the sample does not span.
    noise = np.append((1 - doubt) * variances, 0) + doubt * level
    totals = (1 + _LIKE_NOISE[:, None, None]) * noise + _EVEN[:, None] * level
    along = axes @ difference[0]
    leading = totals.reshape(-1, len(noise))[:, : min(_AXES, len(along))]
    best = (np.log(leading) + along[:_AXES] ** 2 / leading).sum(1).argmin()
    kept = 1 - noise / totals.reshape(-1, len(noise))[best]
    return kept[-1] * difference + (along * (kept[:-1] - kept[-1])) @ axes
