"""Labels as the user wrote them. Figures are stored under one lower-cased spelling, and a report shows these."""

from collections.abc import Iterable

import polars as pl

from clipbias_storage.labels import single_spaced, tidy


def spellings_frame(cells: Iterable[tuple[str, str | None, str]]) -> pl.DataFrame:
    """From each cell's column, group and text. Of several ways to write a group, `Nurse` goes before `NURSE`."""
    ways: dict[tuple[str, str], set[str]] = {}
    for attribute, value, text in cells:
        if value and tidy(text) == value:
            ways.setdefault((attribute, value), set()).add(single_spaced(text))
    rows = [(*group, written) for group, texts in sorted(ways.items()) if (written := max(texts)) != group[1]]
    return pl.DataFrame(rows, dict.fromkeys(("attribute", "value", "written"), pl.String), orient="row")
