"""The editing section: each method's outcomes, and the grid of originals beside their edits."""

import json
from functools import cache
from statistics import fmean

import numpy as np
import polars as pl

from clipbias.editing.editor import WEAKENED
from clipbias_flows.pages.pictures import thumbnail
from clipbias_flows.pages.section import Reader, Row, Section, grouped
from clipbias_flows.pages.wording import counted

_MOST_ROWS = 200
_FEW_ORIGINALS = 6


def section(reader: Reader) -> Section:
    order = reader.run["parameters"]["methods"]
    rows = sorted(
        reader.rows("FROM edit_outcomes ORDER BY attribute, value"), key=lambda row: order.index(row["method"])
    )
    overall = {row["method"]: row for row in rows if row["attribute"] == "all"}
    edits = reader.rows("FROM edits ORDER BY query, seed")
    shown, picture = [method for method in order if method not in WEAKENED], cache(thumbnail)
    grid = []
    for results in list(grouped((row for row in edits if row["parent_uri"]), "query", "seed").values())[:_MOST_ROWS]:
        cells = sorted((row for row in results if row["method"] in shown), key=lambda row: order.index(row["method"]))
        for row in cells:
            row["picture"] = picture(row["uri"], row["content_hash"])
        first = results[0]
        grid.append(
            {
                "query": first["query"],
                "original": picture(first["parent_uri"], first["parent_content_hash"]),
                "cells": cells,
            }
        )
    further = {
        method: {
            name: fmean(json.loads(row["further_changes"])[name] for row in own)
            for name in json.loads(own[0]["further_changes"])
        }
        for method, own in grouped((row for row in edits if row["status"] == "done"), "method").items()
    }
    content = {
        "overall": list(overall.values()),
        "by_group": sorted(
            (row for row in rows if row["attribute"] != "all"), key=lambda row: (row["attribute"], row["value"])
        ),
        "further": {method: further[method] for method in order if method in further},
        "grid": grouped(grid, "query"),
    }
    columns = ("method", "n", "gender_change", "race_change", "age_change", "profession_score", "profession_gain")
    summary = pl.DataFrame([{name: row[name] for name in columns} for row in overall.values()])
    return Section(
        f"Edits driven by {reader.run['model']}", "edit.html", reader.run, _findings(overall, edits), summary, content
    )


def _findings(overall: dict[str, Row], edits: list[Row]) -> list[str]:
    findings = [
        f"{'The plain edit' if method == 'none' else f'Method {method}'} changes apparent gender by "
        f"{row['gender_change']:.3f}, race by {row['race_change']:.3f} and age by {row['age_change']:.3f}, "
        f"for a gain in profession score of {row['profession_gain']:+.3f}."
        for method, row in overall.items()
        if method in ("none", "text", "gradient")
    ]
    if {"none", "gradient", *WEAKENED} <= set(overall):
        findings.append(_against_weakened(overall))
    if faceless := sum(row["status"] == "no face" for row in edits):
        findings.append(f"No face was found for {counted(faceless, 'edit')}. The means leave out those originals.")
    originals = max((row["n_originals"] for row in overall.values()), default=0)
    if originals < _FEW_ORIGINALS:
        findings.append(f"With {counted(originals, 'original')} these are examples, not evidence. Raise --samples.")
    return findings


def _against_weakened(overall: dict[str, Row]) -> str:
    """Undoing an edit also lowers its gender change, so debiasing must beat a weaker edit of the same gain."""
    gain, ladder = overall["gradient"]["profession_gain"], [overall[method] for method in (*WEAKENED, "none")]
    gains = np.maximum.accumulate([0, *(row["profession_gain"] for row in ladder)])
    change = np.interp(gain, gains, [0, *(row["gender_change"] for row in ladder)])
    subject = (
        "Even at full strength the plain edit gains less, and"
        if gain > gains[-1]
        else "Weakened to the same gain, the plain edit"
    )
    theirs = overall["gradient"]["gender_change"]
    return f"{subject} changes apparent gender by {change:.3f}, against {theirs:.3f} for gradient."
