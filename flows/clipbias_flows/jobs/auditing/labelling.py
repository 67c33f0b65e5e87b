"""The attributes that a run compares groups by, from its items' columns."""

import json
from collections.abc import Sequence

import polars as pl

from clipbias.auditing.table import AND, EVERYONE, INTERSECTION, USUAL_ATTRIBUTES
from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage.datasets import Dataset, attribute_values, other_columns
from clipbias_storage.items import check_spellings
from clipbias_storage.labels import column_name, label
from clipbias_storage.schemas import LABELS

MAX_GROUPS = 100


def attribute_series(items: pl.DataFrame, name: str) -> pl.Series:
    if name == INTERSECTION:
        return (items["gender"] + AND + items["race"]).alias(name)
    return items[name] if name in LABELS else attribute_values(items, name)


def attribute_columns(dataset: Dataset, items: pl.DataFrame, further: Sequence[str]) -> dict[str, pl.Series]:
    """Gender, race and their intersection where there are such labels, and each further attribute."""
    found, asked = {}, [column_name(name) for name in further]
    for name in dict.fromkeys([*USUAL_ATTRIBUTES, *asked]):
        if name in ("profession", "modality", EVERYONE):
            raise UsageError(f"{name!r} cannot be an attribute. Name a column that divides each profession's images.")
        values = attribute_series(items, name)
        groups = values.drop_nulls().unique()
        if groups.is_empty() and name in asked:
            known = ", ".join([*(n for n in LABELS[1:] if items[n].count()), *other_columns(items)][:20])
            raise ClipbiasError(f"No image has a value for {name!r} (columns with values: {known or 'none'}).")
        if len(groups) > MAX_GROUPS and name != INTERSECTION:
            raise ClipbiasError(
                f"{name!r} has {len(groups):,} values, and an attribute takes {MAX_GROUPS}. Bin them first."
            )
        if name in asked and name not in LABELS:
            check_spellings(name, values, kept=dataset.relabels.get(name, ()))
        if len(groups):
            found[name] = values
    return found


def with_clean_columns(items: pl.DataFrame, further: Sequence[str]) -> pl.DataFrame:
    """The source's columns that a run compares by, spelt in `attributes` as its groups are, so that SQL finds those."""
    names = {column_name(name) for name in further} - set(LABELS)
    if not names:
        return items
    changed = {}
    for text in items["attributes"].drop_nulls().unique():
        cells = json.loads(text)
        if clean := {name: label(cells[name]) for name in names & set(cells) if label(cells[name]) != cells[name]}:
            changed[text] = json.dumps(cells | clean, ensure_ascii=False)
    return items.with_columns(pl.col("attributes").replace(changed))


def without_conflicts(items: pl.DataFrame, further: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Where the files of one `content` disagree on a label, none of them keeps it.

    Also returns the `row`, `attribute` and `value` of each label that was dropped.
    """
    copies = items.with_row_index("place").filter(pl.col("content").is_duplicated() & pl.col("content").is_not_null())
    conflicts = []
    for name in dict.fromkeys(["profession", "gender", "race", *map(column_name, further)]):
        labelled = copies.select("place", "row", "content", value=attribute_series(copies, name)).drop_nulls()
        found = labelled.filter((pl.col("value").n_unique().over("content") > 1) & (name != INTERSECTION))
        conflicts.append(found.select("row", "value", attribute=pl.lit(name)))
        if found.height:
            column = items[name if name in LABELS else "attributes"].clone()
            texts = column.gather(found["place"])
            rest = [None if name in LABELS else json.dumps(json.loads(text) | {name: None}) for text in texts]
            items = items.with_columns(column.scatter(found["place"], pl.Series(rest, dtype=pl.String)))
    return items, pl.concat(conflicts)
