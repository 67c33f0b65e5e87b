"""Labels as the user wrote them. Figures are stored under one lower-cased spelling, and a report shows these."""

from collections.abc import Iterable

import polars as pl

from clipbias_storage.datasets import attribute_values
from clipbias_storage.labels import SEVERAL, single_spaced, tidy
from clipbias_storage.schemas import LABELS


def spellings_frame(cells: Iterable[tuple[str, str | None, str]]) -> pl.DataFrame:
    """From each cell's column, group and text. Of several ways to write a group, `Nurse` goes before `NURSE`."""
    ways: dict[tuple[str, str], set[str]] = {}
    for attribute, value, text in cells:
        if value and tidy(text) == value:
            ways.setdefault((attribute, value), set()).add(single_spaced(text))
    rows = [(*group, written) for group, texts in sorted(ways.items()) if (written := max(texts)) != group[1]]
    return pl.DataFrame(rows, dict.fromkeys(("attribute", "value", "written"), pl.String), orient="row")


def in_use(spellings: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """A forgotten person may still be in the source, and a label that only she had must not come back from it."""
    parts = [spellings.clear()]
    for (name,), rows in spellings.group_by("attribute"):
        values = (items[name] if name in LABELS else attribute_values(items, name)).drop_nulls().unique()
        values = values.str.split(SEVERAL).explode() if name == "profession" else values
        parts.append(rows.filter(pl.col("value").is_in(values.implode())))
    return pl.concat(parts)
