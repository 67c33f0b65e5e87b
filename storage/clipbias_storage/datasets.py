"""Datasets: which source each is bound to, and who is in it."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError
from clipbias_storage import files
from clipbias_storage.embedded import EmbeddedItems
from clipbias_storage.labels import labels, parse_relabels
from clipbias_storage.lake import Lake
from clipbias_storage.listings import DESCRIPTION, Listing
from clipbias_storage.runs import Run, finished_runs

ITEM_COLUMNS = ("item_id", "dataset", "modality", "path", "uri", "caption", *DESCRIPTION, "parent_id", "content_hash")


@dataclass(frozen=True)
class Dataset:
    """A dataset under one model, frozen at the moment it was opened. Its labels are the same under every model."""

    name: str
    model: ModelSpec
    lake: Lake
    listing: Listing
    embed_run: dict[str, Any]
    """This model's latest."""
    listing_run: dict[str, Any]
    """The latest of any model, which read the labels."""
    _opened: dict[str, EmbeddedItems] = field(default_factory=dict)

    @classmethod
    def open(cls, lake: Lake, name: str | None, model: ModelSpec) -> "Dataset":
        """`name` may be left out where the lake has one dataset."""
        runs = finished_runs(lake, job="embed")
        names = sorted({run["dataset"] for run in runs})
        if name is None and len(names) == 1:
            name = names[0]
        if name is None or name not in names:
            problem = "Name a dataset with --dataset" if name is None else f"There is no dataset {name!r}"
            raise ClipbiasError(f"{problem}. The lake at {lake.path} has: {', '.join(names) or 'none'}.")
        runs = sorted((run for run in runs if run["dataset"] == name), key=lambda run: -run["listing"])
        own = next((run for run in runs if run["encoder"] == model.key), None)
        if own is None or own["source"] != runs[0]["source"]:
            raise ClipbiasError(
                f"Dataset {name!r} has not been embedded with {model.name}. Pass --model {runs[0]['model']}, or run: "
                + _embed_command(runs[0], model)
            )
        return cls(name, model, lake, Listing.recorded(runs[0]), own, runs[0])

    def start_run(self, job: str, parameters: dict[str, Any]) -> Run:
        source, items_run_id = self.embed_run["source"], self.embed_run["run_id"]
        return Run(self.lake, job, self.model, self.name, parameters, source, items_run_id, listing=self.listing.number)

    def of(self, modality: str) -> EmbeddedItems:
        """Its images or its captions. A part of them would give figures that pass for the whole's, so is refused."""
        if modality not in self._opened:
            embedded = EmbeddedItems(self.lake, self.model.key, self.listing, modality=modality)
            if self.embed_run["listing"] < self.listing.number:
                lacking = embedded.lacking_vectors(["item_id"]).join(self._reasons(), on="item_id", how="anti")
                if lacking.height:
                    raise ClipbiasError(
                        f"Dataset {self.name!r} has changed since it was embedded with {self.model.name}: "
                        f"{lacking.height:,} of its items have no vector. Run: "
                        + _embed_command(self.listing_run, self.model)
                    )
            self._opened[modality] = embedded
        return self._opened[modality]

    def items(self, modality: str, *columns: str | pl.Expr) -> pl.DataFrame:
        """Their columns, and each one's `row` in `of(modality)`."""
        if not len(self.of(modality)):
            raise ClipbiasError(f"Dataset {self.name!r} has no {'images' if modality == 'image' else 'captions'}.")
        return self.of(modality).describe(*columns).with_row_index("row")

    def listed_images(self, *columns: str) -> pl.DataFrame:
        """Every image that the source lists, with a vector or not."""
        return self.listing.read(self.lake, list({"modality", *columns})).filter(modality="image").select(columns)

    @property
    def relabels(self) -> dict[str, dict[str, str | None]]:
        return parse_relabels(json.loads(self.listing_run["parameters"]).get("relabel", ()))

    def rejects(self) -> pl.DataFrame:
        """The images that have no vector, with their present labels and their `reason`."""
        lacking = self.of("image").lacking_vectors(["item_id", "modality", "uri", *DESCRIPTION])
        return lacking.join(self._reasons(), on="item_id", how="left", maintain_order="left")

    def _reasons(self) -> pl.DataFrame:
        runs = (self.embed_run, self.listing_run)
        rejects = pl.concat(self.lake.read("rejects", ["item_id", "reason"], run_id=run["run_id"]) for run in runs)
        return rejects.unique("item_id", keep="first")


def _embed_command(run: dict[str, Any], model: ModelSpec) -> str:
    return f"clipbias embed {run['source']} --dataset {run['dataset']} --model {model.name}"


def caption_paths(lake: Lake, dataset: str) -> pl.DataFrame:
    """`item_id` and the `path` of its image, for every caption that the dataset has ever had."""
    return lake.read("items", ["item_id", "path"], dataset=dataset, modality="text").unique("item_id")


def other_columns(items: pl.DataFrame) -> list[str]:
    """The names of the source's columns that are not among the usual labels."""
    return sorted({name for text in items["attributes"].drop_nulls().unique() for name in json.loads(text)})


def attribute_cells(attributes: pl.Series, name: str) -> pl.Series:
    """One of those columns, as the source wrote it."""
    return attributes.str.json_decode(pl.Struct({name: pl.String})).struct.unnest().to_series()


def attribute_values(items: pl.DataFrame, name: str) -> pl.Series:
    """One of those columns, cleaned as labels are."""
    return labels(attribute_cells(items["attributes"], name))


def is_named(item: str) -> pl.Expr:
    """By its id, or for an image by its file or its path within the source."""
    by_file = (pl.col("path") == item) | (pl.col("uri") == files.uri_of(item))
    return ((pl.col("item_id") == item) | ((pl.col("modality") == "image") & by_file)).fill_null(False)


def find_item(lake: Lake, encoder: str, item: str) -> dict[str, Any]:
    """An item's columns and its vector."""
    embedded = EmbeddedItems(lake, encoder)
    return item_among(embedded, embedded.describe(is_named(item)).to_series(), item)


def item_among(embedded: EmbeddedItems, named: pl.Series, item: str) -> dict[str, Any]:
    """`named` is `is_named(item)` for each row."""
    rows = np.flatnonzero(named.to_numpy())
    found = embedded.rows_at(rows, ITEM_COLUMNS).with_columns(row=rows).sort("dataset")
    if found.is_empty():
        raise ClipbiasError(f"There is no item {item!r} under this model. Give an item_id or a path from `items`.")
    if found["content_hash"].n_unique() > 1:
        raise ClipbiasError(f"{item!r} is in several datasets ({', '.join(found['dataset'])}). Give its item_id.")
    return found.row(0, named=True) | {"vector": embedded.vectors(found["row"][:1])[0]}
