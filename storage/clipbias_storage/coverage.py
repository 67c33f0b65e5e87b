"""How much of each group made it into the lake. Rejects that fall on one group would bias its figures."""

from collections.abc import Sequence

import polars as pl

from clipbias.auditing.table import EVERYONE, SEVERAL
from clipbias_storage.schemas import LABELS


def count_coverage(items: pl.DataFrame, rejects: pl.DataFrame, attributes: Sequence[str] = ()) -> pl.DataFrame:
    """Both frames need `modality`, the labels and the further attributes as columns."""
    names = list(dict.fromkeys([*LABELS, *attributes]))
    # Users name their own columns, so these are given names that cannot clash.
    columns = [
        pl.col("modality"),
        *(pl.col(name).alias(f"label_{index}") for index, name in enumerate(names)),
    ]
    inputs = pl.concat([items.select(*columns, kept=True), rejects.select(*columns, kept=False)])
    values = {EVERYONE: pl.lit(EVERYONE)} | {name: pl.col(f"label_{index}") for index, name in enumerate(names)}
    kept, no_profession = pl.col("kept"), values["profession"].is_null()

    def by_value(name: str) -> pl.DataFrame:
        """An image with several professions counts under each."""
        rows = inputs.with_columns(value=values[name])
        several = name == "profession" and rows["value"].str.contains(SEVERAL, literal=True).any()
        return rows.with_columns(pl.col("value").str.split(SEVERAL)).explode("value") if several else rows

    counts = [
        by_value(name)
        .group_by("modality", "value")
        .agg(embedded=kept.sum(), rejected=(~kept).sum(), unlabelled=(kept & no_profession).sum())
        .with_columns(attribute=pl.lit(name))
        for name in values
    ]
    return pl.concat(counts)
