"""A dataset's units: its `person` column, joined with copies and near-copies."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from clipbias.auditing.table import SEVERAL
from clipbias.auditing.units import Link, Units, same_key
from clipbias.near_copies import near_copies
from clipbias.vectors import Integers, Mask
from clipbias_storage.datasets import Dataset

_MOST_UNREMEMBERED = 4000

CONTENT = pl.when(pl.col("content_hash").is_not_null()).then(pl.col("content_hash").hash()).alias("content")
"""Stands for the content in far less memory. It may differ under another version of Polars, so no row stores it."""


@dataclass(frozen=True)
class DatasetUnits:
    units: Units
    joined: dict[str, Mask]
    """For each basis, the rows that it joined to another."""

    @classmethod
    def of(cls, rows: int, links: dict[str, Link]) -> "DatasetUnits":
        joined = {basis: np.bincount(np.concatenate(link), minlength=rows) > 0 for basis, link in links.items()}
        return cls(Units.linked(rows, links.values()), joined)

    def __getitem__(self, rows: Integers) -> "DatasetUnits":
        return DatasetUnits(self.units[rows].renumbered(), {basis: mask[rows] for basis, mask in self.joined.items()})

    @property
    def details(self) -> dict[str, object]:
        """For a run's record: the number of units, and how many rows each basis joined."""
        counts = {basis: int(mask.sum()) for basis, mask in self.joined.items()}
        return {"units": self.units.count, "joined": {basis: count for basis, count in counts.items() if count}}


def dataset_units(dataset: Dataset, modality: str = "image", *, by_vectors: bool = True) -> DatasetUnits:
    """In the order of `dataset.items(modality)`. Captions are joined by their image, and not by their vectors."""
    items = dataset.items(modality, "person", CONTENT, *["path"] * (modality == "text"))
    links = {"person": same_people(items["person"])}
    if modality == "text":
        links["image"] = same_values(items["path"])
        links["copy"] = same_values(items.select(pl.when(pl.col("path").is_null()).then("content")).to_series())
    else:
        links["copy"] = same_values(items["content"])
        if by_vectors:
            links["near-copy"] = _near_copies(dataset, items)
    return DatasetUnits.of(items.height, links)


def find_near_copies_early(dataset: Dataset) -> None:
    """For `embed`: the search takes longer than an audit does, and its result serves every later run."""
    if len(dataset.of("image")) > _MOST_UNREMEMBERED:
        _near_copies(dataset, dataset.items("image", CONTENT))


def _near_copies(dataset: Dataset, items: pl.DataFrame) -> Link:
    """Those of a large dataset are kept in the lake, for as long as it has the same pictures."""
    images, lake = dataset.of("image"), dataset.lake
    if items.height <= _MOST_UNREMEMBERED:
        return near_copies(images, distinct_rows(items))
    state = f"{dataset.model.key} {items.height} {items['content'].to_numpy().sum()}"
    found = lake.read("near_copies", ["content_hash", "cluster"], state=state)
    if found.is_empty():
        units = Units.linked(items.height, [near_copies(images, distinct_rows(items))])
        found = images.rows_at(units.shared, ["content_hash"]).with_columns(cluster=units.codes[units.shared])
        # The row of nulls marks the search as done, even where it found nothing.
        rows = pl.concat([found, found.clear(1)]).with_columns(state=pl.lit(state))
        with suppress(OSError), lake.writing():
            lake.append("near_copies", [rows.with_columns(run_id=pl.lit(dataset.embed_run["run_id"]))])
    joined = items.join(found.drop_nulls().select(CONTENT, "cluster").unique("content"), "content")
    return same_key(joined["cluster"].to_numpy(), joined["row"].to_numpy().astype(np.int64))


def distinct_rows(items: pl.DataFrame) -> Integers:
    """One `row` of each `content`, shuffled in a way that does not depend on the source's order."""
    return items.unique("content", keep="first").sort("content")["row"].to_numpy().astype(np.int64)


def same_values(values: pl.Series) -> Link:
    known = values.is_not_null()
    return same_key(values.filter(known).hash().to_numpy(), np.flatnonzero(known.to_numpy()))


def same_people(people: pl.Series) -> Link:
    """An image of several people is joined to each."""
    shown = people.to_frame("person").with_row_index("row").drop_nulls()
    shown = shown.with_columns(pl.col("person").str.split(SEVERAL)).explode("person")
    return same_key(shown["person"].hash().to_numpy(), shown["row"].to_numpy().astype(np.int64))
