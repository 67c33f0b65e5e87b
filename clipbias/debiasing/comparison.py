"""Methods side by side on the same images, with paired bootstrap intervals, and the choice among them."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean

import numpy as np

from clipbias.auditing.audit import Labels, Row, leans
from clipbias.auditing.groups import Grouping
from clipbias.auditing.skew import Skew
from clipbias.cores import on_all_cores
from clipbias.vectors import Floats, Integers

PLAIN = "none"
"""The method of the model as it is."""
MAX_COST = 0.005
"""The largest rise in the overall misrank rate that a recommended method may bring."""

_RESAMPLES = 300
_TIE = 0.002


def compare(scores: Mapping[str, Floats], queries: Sequence[str], labels: Labels) -> list[Row]:
    """One row for each method and attribute, from each method's scores (images, queries).

    Every method meets the same resamples of the images, so the intervals of its changes are paired.
    """
    n = len(labels.professions.codes)
    counts = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), _RESAMPLES)
    weights = np.vstack([np.ones(n), counts]).T.astype(np.float32, order="C")
    rows = []
    for attribute, groups in labels.attributes.items():
        skew = Skew(groups)
        cutoff = max((index for index, k in enumerate(skew.cutoffs) if k <= min(100, len(skew.rows) / 4)), default=None)
        k = None if cutoff is None else skew.cutoffs[cutoff]
        measure = partial(_figures, queries=queries, labels=labels, groups=groups, k=k, weights=weights)
        figures = dict(zip(scores, on_all_cores(measure, scores.values()), strict=True))
        only = Labels(labels.professions, {attribute: groups})
        chances = [row["chance_lean"] for query in queries for row in leans(query, np.zeros(n), only)]
        for method, measured in figures.items():
            row: Row = {"method": method, "attribute": attribute, "n": n, "k": k}
            row["chance_lean"] = fmean(chances) if chances else None
            row["chance_max_skew"] = None if cutoff is None else float(skew.chance[cutoff, 0])
            for name, values in measured.items():
                if np.isfinite(values[0]):
                    change = values - figures[PLAIN][name]
                    # Resampling noise inflates an absolute value near zero, so centre the spread on the estimate.
                    low, high = (
                        change[0] + np.nanquantile(change[1:] - np.nanmean(change[1:]), [0.025, 0.975])
                    ).tolist()
                    row |= {name: float(values[0]), f"{name}_change": float(change[0])}
                    row |= {f"{name}_change_low": low, f"{name}_change_high": high}
            rows.append(row)
    return rows


def recommend(rows: Sequence[Row]) -> str | None:
    """The method with the least lean among those that clearly lower it, clearly raise none, and cost little.

    A lean under the chance level counts as that level, and a near tie goes to the better ranking.
    """
    candidates = {}
    for method in dict.fromkeys(row["method"] for row in rows):
        own = [row for row in rows if row["method"] == method and "lean" in row]
        if helps(own):
            candidates[method] = fmean(max(row["lean"], row["chance_lean"]) for row in own), own[0]["misrank_rate"]
    least = min((lean for lean, _ in candidates.values()), default=0)
    return min(
        (m for m in candidates if candidates[m][0] <= least + _TIE), key=lambda m: candidates[m][1], default=None
    )


def helps(rows: Sequence[Row]) -> bool:
    """Whether one method's rows show a clear gain at a small cost. A cost that is unknown is not small."""
    rows = [row for row in rows if row.get("lean") is not None]
    return (
        any(row["lean_change_high"] < 0 for row in rows)
        and not any(row["lean_change_low"] > 0 for row in rows)
        and rows[0].get("misrank_rate_change") is not None
        and rows[0]["misrank_rate_change"] <= MAX_COST
    )


def _figures(
    scores: Floats, queries: Sequence[str], labels: Labels, groups: Grouping, k: int | None, weights: Floats
) -> dict[str, Floats]:
    """The audit's figures, averaged over queries and groups, for each column of image weights (images, resamples)."""
    membership = groups.one_hot().astype(np.float32)
    found: dict[str, list[Floats]] = {"lean": [], "gap": [], "max_skew": [], "misrank_rate": []}
    with np.errstate(divide="ignore", invalid="ignore"):
        for query, column in zip(queries, scores.T, strict=True):
            relevant = labels.of_profession(query)
            others, rivals = ~relevant & groups.labelled, ~relevant & labels.professions.labelled
            found["lean"] += list(
                np.abs(_leans(column[others], labels.professions.codes[others], membership[others], weights[others]))
            )
            if k:
                found["max_skew"].append(
                    _max_skew(column[groups.labelled], membership[groups.labelled], weights[groups.labelled], k)
                )
            if relevant.any() and rivals.any():
                own, member = weights[relevant], membership[relevant].T
                outranked = own * (
                    1 - _weight_below(column[relevant], column[rivals], weights[rivals]) / weights[rivals].sum(0)
                )
                found["misrank_rate"].append(outranked.sum(0) / own.sum(0))
                sums, sizes = member @ outranked, member @ own
                found["gap"] += list(np.abs(sums / sizes - (sums.sum(0) - sums) / (sizes.sum(0) - sizes)))
        known = {name: np.isfinite(np.reshape(values, (-1, weights.shape[1]))) for name, values in found.items()}
        return {name: np.sum(np.reshape(found[name], ok.shape), 0, where=ok) / ok.sum(0) for name, ok in known.items()}


def _weight_below(scores: Floats, others: Floats, weights: Floats) -> Floats:
    """For each score, the weight of the `others` under it, ties counting half."""
    order = np.argsort(others)
    running = np.concatenate([np.zeros((1, weights.shape[1]), np.float32), weights[order].cumsum(0)])
    return (
        running[np.searchsorted(others[order], scores)] + running[np.searchsorted(others[order], scores, "right")]
    ) / 2


def _leans(scores: Floats, strata: Integers, membership: Floats, weights: Floats) -> Floats:
    surplus, pairs = np.zeros((2, membership.shape[1], weights.shape[1]))
    for stratum in np.unique(strata):
        rows = strata == stratum
        own, member = weights[rows], membership[rows].T
        total, sizes = own.sum(0), member @ own
        surplus += member @ (own * (_weight_below(scores[rows], scores[rows], own) - total / 2))
        pairs += sizes * (total - sizes)
    return surplus / pairs


def _max_skew(scores: Floats, membership: Floats, weights: Floats, k: int) -> Floats:
    order = np.argsort(-scores, kind="stable")
    taken = np.diff(weights[order].cumsum(0).clip(max=k), axis=0, prepend=0)
    mix = membership.T @ weights / weights.sum(0)
    return np.log(np.fmax.reduce(membership[order].T @ taken / k / mix))
