"""Datasets: which source each is bound to, and who is in it."""

import json
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError
from clipbias_storage import files
from clipbias_storage.embedded import EmbeddedItems
from clipbias_storage.embeddings import ITEM_COLUMNS, POSITION, Embeddings, members
from clipbias_storage.labels import label, parse_relabels
from clipbias_storage.lake import Lake, quote, where
from clipbias_storage.runs import Run, finished_runs


@dataclass(frozen=True)
class Dataset:
    """A dataset under one model, frozen at the moment it was opened."""

    name: str
    model: ModelSpec
    lake: Lake
    embed_run: dict[str, Any]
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
        runs = [run for run in runs if run["dataset"] == name]
        own = next((run for run in runs if run["encoder"] == model.key), None)
        if own is None or own["source"] != runs[0]["source"]:
            raise ClipbiasError(
                f"Dataset {name!r} has not been embedded with {model.name}. Pass --model {runs[0]['model']}, or run: "
                f"clipbias embed {runs[0]['source']} --dataset {name} --model {model.name}"
            )
        return cls(name, model, lake, own)

    def start_run(self, job: str, parameters: dict[str, Any]) -> Run:
        source, items_run_id = self.embed_run["source"], self.embed_run["run_id"]
        return Run(self.lake, job, self.model, self.name, parameters, source, items_run_id)

    def of(self, modality: str) -> EmbeddedItems:
        """Its images or its captions."""
        if modality not in self._opened:
            self._opened[modality] = EmbeddedItems(self.lake, self.model.key, dataset=self.name, modality=modality)
        return self._opened[modality]

    def items(self, modality: str, *columns: str | pl.Expr) -> pl.DataFrame:
        """Their columns, and each one's `row` in `of(modality)`."""
        items = self.of(modality).describe(*columns).with_row_index("row")
        if items.is_empty():
            raise ClipbiasError(f"Dataset {self.name!r} has no {'images' if modality == 'image' else 'captions'}.")
        return items

    @property
    def relabels(self) -> dict[str, dict[str, str | None]]:
        return parse_relabels(json.loads(self.embed_run["parameters"]).get("relabel", ()))

    def rejects(self) -> pl.DataFrame:
        return self.lake.read("rejects", run_id=self.embed_run["run_id"])


def caption_paths(lake: Lake, dataset: str, encoder: str) -> pl.DataFrame:
    """`item_id` and the `path` of its image, for every caption that the dataset has ever had."""
    captions = Embeddings(lake, encoder).describe(where(dataset=dataset, modality="text"), ["item_id", "path"])
    return captions.unique("item_id")


def other_columns(items: pl.DataFrame) -> list[str]:
    """The names of the source's columns that are not among the usual labels."""
    return sorted({name for text in items["attributes"].drop_nulls().unique() for name in json.loads(text)})


def attribute_values(items: pl.DataFrame, name: str) -> pl.Series:
    """One of those columns, cleaned as labels are."""
    texts = items["attributes"].drop_nulls().unique()
    values = [label(json.loads(text).get(name)) for text in texts]
    return items["attributes"].replace_strict(texts, values, default=None, return_dtype=pl.String).alias(name)


def find_item(lake: Lake, encoder: str, item: str, dataset: str | None = None) -> dict[str, Any]:
    """An item's row with its vector, by its id, or an image's by its file or its path within the source."""
    embeddings, file = Embeddings(lake, encoder), quote(files.uri_of(item))
    named = f"item_id = {quote(item)} OR (modality = 'image' AND (path = {quote(item)} OR uri = {file}))"
    condition = f"{members(dataset) if dataset else 'in_dataset'} AND ({named})"
    found = embeddings.describe(condition, [*ITEM_COLUMNS, POSITION]).sort("dataset")
    if found.is_empty():
        raise ClipbiasError(f"There is no item {item!r} under this model. Give an item_id or a path from `items`.")
    if found["content_hash"].n_unique() > 1:
        raise ClipbiasError(f"{item!r} is in several datasets ({', '.join(found['dataset'])}). Give its item_id.")
    row = found.row(0, named=True)
    return row | {"vector": embeddings.take([row[POSITION]])[0]}
