"""Another engine's results, matched with a dataset's images."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError
from clipbias.queries.findings import UNKNOWN_IMAGE, Results
from clipbias.vectors import Floats, Integers, Mask
from clipbias_storage.datasets import Dataset
from clipbias_storage.lake import Lake
from clipbias_storage.listings import DESCRIPTION
from clipbias_storage.runs import finished_runs

_NAMES = ("path", "uri", "item_id")
_NOT_AUDITED = -2


class ListedDataset(Dataset):
    """A dataset's images as its source lists them, whether or not they have ever been read."""

    @classmethod
    def open(cls, lake: Lake, name: str | None, model: ModelSpec) -> "Dataset":
        runs = finished_runs(lake, job="embed", **({} if name is None else {"dataset": name}))
        lister = replace(model, key=max(runs, key=lambda run: run["listing"])["encoder"]) if runs else model
        return replace(super().open(lake, name, lister), model=model)

    def items(self, modality: str, *columns: str | pl.Expr) -> pl.DataFrame:
        listed = self._images.filter(pl.col("reason").is_null())
        if listed.is_empty():
            raise ClipbiasError(f"Dataset {self.name!r} lists no images. Its labels need a `file` column.")
        return listed.select(columns).with_row_index("row")

    def rejects(self) -> pl.DataFrame:
        return self._images.drop_nulls("reason")

    @cached_property
    def _images(self) -> pl.DataFrame:
        images = self.listed_images("modality", *_NAMES, "content_key", *DESCRIPTION)
        images = images.rename({"content_key": "content_hash"})
        return images.join(self._reasons(), on="item_id", how="left", maintain_order="left")


@dataclass(frozen=True)
class Rankings:
    lists: dict[str, tuple[Integers, Floats]]
    """Each query's rows from the best down, with their scores."""
    needed: Mask
    """The images that have a label. A list is whole if it has them all."""
    unknown_files: int

    @classmethod
    def match(
        cls, name: str, results: pl.DataFrame, items: pl.DataFrame, audited: Integers, needed: Mask
    ) -> "Rankings":
        """`results` are those of `read_rankings`. A file goes by its name in the source, its full path or its id.

        Rows are places in `audited`, which picks from `items`. The other items are taken out of every list.
        """
        places = np.full(items.height, _NOT_AUDITED)
        places[audited] = np.arange(len(audited))
        names = pl.concat(items.select(file=_plain(pl.col(column)), row=places) for column in _NAMES)
        results = results.with_columns(file=_plain(pl.col("file")))
        results = results.join(names.drop_nulls().unique("file", keep="first"), on="file", how="left")
        if results["row"].is_null().all():
            raise ClipbiasError(
                f"None of the files in {name} is in the dataset. It names them like {results['file'][0]!r}, "
                f"and the dataset like {items['path'][0]!r}. Spell them alike."
            )
        results = (
            results.filter(pl.col("row").ne_missing(_NOT_AUDITED))
            .sort("line")
            .with_columns(image=pl.coalesce(pl.col("row").cast(pl.String), "/" + pl.col("file")))
        )
        repeats = results.filter(~pl.struct("query", "image").is_first_distinct())
        if repeats.height:
            raise ClipbiasError(
                f"{name}, row {repeats['line'][0]}, lists {repeats['file'][0]!r} a second time for one query. "
                "Keep one list for each query, whatever its case."
            )
        lists = {}
        for (query,), own in results.group_by("query", maintain_order=True):
            own = own.sort("score", descending=True, maintain_order=True)
            lists[str(query)] = own["row"].fill_null(UNKNOWN_IMAGE).to_numpy(), own["score"].to_numpy()
        return cls(lists, needed, results.filter(pl.col("row").is_null())["file"].n_unique())

    def is_whole(self, query: str) -> bool:
        rows = self.lists[query][0]
        return bool(self.needed[rows[rows != UNKNOWN_IMAGE]].sum() == self.needed.sum())

    def results(self, query: str) -> Results:
        """A cut list has no scores: where the missing images would come is not known."""
        rows, values = self.lists[query]
        if not self.is_whole(query):
            return Results(query, first=rows)
        if len(np.unique(values.astype(np.float32))) < len(np.unique(values)) or abs(values).max() > 1e30:
            # Scores are kept in float32, which must add no ties.
            values = np.unique(values, return_inverse=True)[1].astype(float)
        scores = np.full(len(self.needed), np.nextafter(np.float32(values.min()), np.float32(-np.inf)), np.float32)
        scores[rows[rows != UNKNOWN_IMAGE]] = values[rows != UNKNOWN_IMAGE]
        return Results(query, scores, rows)


def _plain(file: pl.Expr) -> pl.Expr:
    return file.str.normalize("NFC").str.replace_all("\\", "/", literal=True).str.strip_prefix("./")
