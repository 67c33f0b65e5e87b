"""The editing section: whom each query turned into whom, what each method changes, and the edits themselves."""

import json
from collections.abc import Iterable
from functools import cache
from itertools import chain, zip_longest
from statistics import fmean

import polars as pl

from clipbias.auditing.table import EVERYONE, PLAIN
from clipbias.editing.editor import WEAKENED
from clipbias.editing.outcomes import comparisons, gains_kept
from clipbias_flows.pages.edit_findings import FAIR_SHARE, findings, people, share_in_words
from clipbias_flows.pages.pictures import thumbnail
from clipbias_flows.pages.section import Reader, Row, Section, grouped

_MOST_FACES, _FEWEST_FOR_A_QUERY = 200, 6
_SUMMARY = ("method", "n", "gender_change", "race_change", "age_change", "profession_score", "profession_gain")


def section(reader: Reader) -> Section:
    methods, queries = (reader.run["parameters"][name] for name in ("methods", "queries"))
    shown = [method for method in methods if method not in WEAKENED]
    means = sorted(
        reader.rows("FROM edit_outcomes ORDER BY attribute, value"), key=lambda r: methods.index(r["method"])
    )
    overall = [row for row in means if row["attribute"] == EVERYONE]
    edits = sorted(reader.rows("FROM edits ORDER BY seed"), key=lambda row: methods.index(row["method"]))
    shifts = reader.rows("FROM edit_shifts WHERE n_changed NOTNULL ORDER BY query, attribute, n DESC, value")
    scores = pl.DataFrame(edits, infer_schema_length=None)
    # A run from before comparisons were stored has all that they are made from.
    pairs = reader.rows("FROM edit_comparisons") or (comparisons(scores) if edits else [])
    kept = gains_kept(scores) if edits else {}
    content = {
        "methods": shown,
        "plain": PLAIN,
        "shifts": {
            attribute: [
                {"query": query, "who": people(attribute, value), "by_method": {row["method"]: row for row in own}}
                for (query, value), own in grouped(rows, "query", "value").items()
            ]
            for attribute, rows in grouped(shifts, "attribute").items()
        },
        "kept": {key: (share_in_words(share), share < FAIR_SHARE) for key, share in kept.items()},
        "pairs": pairs,
        "overall": overall,
        "by_group": sorted((row for row in means if row not in overall), key=lambda r: (r["attribute"], r["value"])),
        "further": _further(edits),
        "grid": _grid([row for row in edits if row["parent_uri"] and row["method"] in shown], queries),
    }
    summary = pl.DataFrame([{name: row[name] for name in _SUMMARY} for row in overall])
    found = findings(reader.run, shifts, overall, pairs, edits, kept)
    return Section(f"Edits driven by {reader.run['model']}", "edit.html", reader.run, found, summary, content)


def _further(edits: list[Row]) -> dict[str, dict[str, float]]:
    by_method = grouped((row for row in edits if row["status"] == "done"), "method")
    changes = {method: [json.loads(row["further_changes"]) for row in own] for method, own in by_method.items()}
    return {method: {name: fmean(row[name] for row in own) for name in own[0]} for method, own in changes.items()}


def _grid(edits: list[Row], queries: list[str]) -> dict[str, list[Row]]:
    """A row for each query and original."""
    picture, by_query = cache(thumbnail), grouped(edits, "query")
    most = max(_MOST_FACES // len(queries), _FEWEST_FOR_A_QUERY)
    return {
        query: [
            {
                "original": picture(cells[0]["parent_uri"], cells[0]["parent_content_hash"]),
                "cells": [cell | {"picture": picture(cell["uri"], cell["content_hash"])} for cell in cells],
            }
            for cells in _in_turns(grouped(by_query[query], "parent_id").values())[:most]
        ]
        for query in queries
        if query in by_query
    }


def _in_turns(originals: Iterable[list[Row]]) -> list[list[Row]]:
    """Each apparent gender in turn, and first those that every method ran on. None is picked by its result."""
    by_gender: dict[str, list[list[Row]]] = {}
    for cells in sorted(originals, key=len, reverse=True):
        by_gender.setdefault(cells[0]["apparent_gender"], []).append(cells)
    return list(filter(None, chain(*zip_longest(*by_gender.values()))))
