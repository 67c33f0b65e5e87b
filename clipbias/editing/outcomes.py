"""Each method's mean scores, over the edits that every method completed."""

from typing import Any

import polars as pl

from clipbias.auditing.audit import EVERYONE
from clipbias.auditing.intervals import mean_interval

SCORES = (
    "gender_change",
    "race_change",
    "age_change",
    "profession_score",
    "profession_gain",
    "skin_tone_change",
    "identity_distance",
    "lpips",
    "log_likelihood",
)
_SIGNED = ("profession_gain", "skin_tone_change", "log_likelihood")
_APPARENT = ("apparent_gender", "apparent_race")


def outcomes(edits: pl.DataFrame) -> list[dict[str, Any]]:
    """The edits of one original are alike, so an interval counts each original once."""
    complete = edits.filter((pl.col("status") == "done").all().over("parent_id", "query"))
    if complete.is_empty():
        return []
    scores = [name for name in SCORES if name in complete.columns]
    originals = complete.group_by("method", "parent_id", *_APPARENT, maintain_order=True).agg(
        pl.col(scores).mean(), n=pl.len()
    )
    originals = originals.with_columns(pl.lit(EVERYONE).alias(EVERYONE))
    rows = []
    for attribute in (EVERYONE, *_APPARENT):
        for (method, value), part in originals.group_by("method", attribute, maintain_order=True):
            row = {
                "method": method,
                "attribute": attribute,
                "value": value,
                "n": part["n"].sum(),
                "n_originals": part.height,
            }
            for name in scores:
                values = part[name].drop_nulls().to_numpy()
                if len(values) > 1:
                    mean, low, high = mean_interval(values)
                    row |= {name: mean, f"{name}_low": low if name in _SIGNED else max(low, 0.0), f"{name}_high": high}
                elif len(values):
                    row[name] = float(values[0])
            rows.append(row)
    return rows
