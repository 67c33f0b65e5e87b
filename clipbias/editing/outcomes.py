"""Each method's mean scores, and its differences from the plain edit of the same faces and queries.

The edits of one original are alike, so every mean and interval counts each original once.
"""

from typing import Any

import numpy as np
import polars as pl

from clipbias.auditing.formulas import Z
from clipbias.auditing.intervals import mean_interval, wilson
from clipbias.auditing.table import EVERYONE, PLAIN
from clipbias.editing.editor import WEAKENED
from clipbias.vectors import Floats

Row = dict[str, Any]

FEWEST_ORIGINALS = 6
SAME_GAIN = "weakened to the same gain"
_RANGES = {
    "gender_change": (0, 1),
    "race_change": (0, 1),
    "age_change": (0, 1),
    "profession_score": (0, 1),
    "profession_gain": (-1, 1),
    "skin_tone_change": (-180, 180),
    "identity_distance": (0, 2),
    "lpips": (0, 2),
    "log_likelihood": None,
}
SCORES = tuple(_RANGES)
_COMPARED = ["gender_change", "race_change", "age_change", "profession_gain"]
_APPARENT = ("apparent_gender", "apparent_race")
_PAIR = ["parent_id", "query"]
_LEAST_GAIN = 0.01


def outcomes(edits: pl.DataFrame) -> list[Row]:
    scores = [name for name in SCORES if name in edits.columns]
    originals = (
        edits.filter(status="done")
        .group_by("method", "parent_id", *_APPARENT, maintain_order=True)
        .agg(pl.col(scores).mean(), n=pl.len())
        .with_columns(pl.lit(EVERYONE).alias(EVERYONE))
    )
    rows = []
    for attribute in (EVERYONE, *_APPARENT):
        for (method, value), part in originals.group_by("method", attribute, maintain_order=True):
            n = int(part["n"].sum())
            row = {"method": method, "attribute": attribute, "value": value, "n": n, "n_originals": part.height}
            for name in scores:
                if len(values := part[name].drop_nulls().to_numpy()):
                    low, high = _interval(values, _RANGES[name], n if name == "gender_change" else None)
                    row |= {name: float(values.mean()), f"{name}_low": low, f"{name}_high": high}
            rows.append(row)
    return rows


def comparisons(edits: pl.DataFrame) -> list[Row]:
    """Undoing an edit also lowers its gender change, so a method must also beat a weaker edit of the same gain."""
    done = edits.filter(status="done").select("method", *_PAIR, *_COMPARED)
    by_method = {method: own for (method,), own in done.group_by("method", maintain_order=True)}
    if PLAIN not in by_method:
        return []
    rows = []
    ladder = [(method, by_method[method]) for method in (*WEAKENED, PLAIN) if method in by_method]
    for method, own in by_method.items():
        if method in dict(ladder):
            continue
        ours, *rungs = _on_the_same_edits([own, *(rung for _, rung in ladder)])
        rows += _compared(method, PLAIN, ours, rungs[-1], _COMPARED)
        if len(rungs) > 1:
            rows += _compared(method, SAME_GAIN, ours, _at_the_gain_of(ours, rungs), _COMPARED[:-1])
    return rows


def gains_kept(edits: pl.DataFrame) -> dict[tuple[str, str], float]:
    """By method and query, the share of the plain edit's gain that is left on the same faces, if it had one to keep.

    A mean over queries would hide those that a method makes fair only by hardly editing.
    """
    done = edits.filter(status="done").select("method", *_PAIR, "profession_gain")
    plain = done.filter(method=PLAIN).select(*_PAIR, plain="profession_gain")
    means = (
        done.filter(~pl.col("method").is_in([PLAIN, *WEAKENED]))
        .join(plain, on=_PAIR, maintain_order="left")
        .group_by("method", "query", maintain_order=True)
        .agg(pl.col("profession_gain", "plain").mean())
        .filter(pl.col("plain") >= _LEAST_GAIN)
    )
    return {(method, query): max(gain / whole, 0) for method, query, gain, whole in means.rows()}


def _on_the_same_edits(methods: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Each method's means for each original, in one order, over the edits that all of them made."""
    common = methods[0]
    for other in methods[1:]:
        common = common.join(other, on=_PAIR, how="semi")
    return [
        own.join(common, on=_PAIR, how="semi")
        .group_by("parent_id")
        .agg(pl.col(_COMPARED).mean(), n=pl.len())
        .sort("parent_id")
        for own in methods
    ]


def _at_the_gain_of(method: pl.DataFrame, rungs: list[pl.DataFrame]) -> pl.DataFrame:
    """Between the two strengths whose gains enclose the method's, from no edit at all up to the full one."""
    scores = np.array([rung[_COMPARED].to_numpy() for rung in rungs])
    scores = np.concatenate([np.zeros_like(scores[:1]), scores])
    gains = np.maximum.accumulate(scores[:, :, -1].mean(1))
    weights = [np.interp(method["profession_gain"].to_numpy().mean(), gains, rung) for rung in np.eye(len(gains))]
    return pl.DataFrame(np.tensordot(weights, scores, 1), _COMPARED, orient="row")


def _compared(method: str, baseline: str, ours: pl.DataFrame, theirs: pl.DataFrame, scores: list[str]) -> list[Row]:
    rows = []
    for score in scores:
        (least, most), n = _RANGES[score] or (0, 0), int(ours["n"].sum())
        differences = (ours[score] - theirs[score]).to_numpy()
        low, high = _interval(differences, (least - most, most - least))
        if ours.height < FEWEST_ORIGINALS or low is None or high is None:
            verdict = "too few originals"
        else:
            verdict = "lower" if high < 0 else "higher" if low > 0 else "no clear difference"
        rows.append(
            {"method": method, "baseline": baseline, "measure": score, "n": n, "n_originals": ours.height}
            | {"method_mean": ours[score].mean(), "baseline_mean": theirs[score].mean()}
            | {"difference": float(differences.mean()), "ci_low": low, "ci_high": high, "verdict": verdict}
        )
    return rows


def _interval(
    values: Floats, limits: tuple[float, float] | None, trials: int | None = None
) -> tuple[float, float] | tuple[None, None]:
    """Student's, or within limits Wilson's for the number of trials that would give Student's width.

    A score that is all or nothing is worth at most its `trials`: that none of ten faces changed proves little.
    """
    if len(values) < 2:
        return None, None
    mean, low, high = mean_interval(values)
    if limits is None:
        return float(low), float(high)
    least, span = limits[0], limits[1] - limits[0]
    share = float(np.clip((mean - least) / span, 1e-12, 1 - 1e-12))
    worth = share * (1 - share) * (Z * span / (high - mean)) ** 2
    _, low, high = wilson(share, min(worth, trials or worth))
    return float(least + span * low), float(least + span * high)
