"""`forget`: remove items from the lake for good."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import polars as pl

from clipbias.errors import ClipbiasError, UsageError
from clipbias_flows.options import Option
from clipbias_sql.filters import matching
from clipbias_storage import files, forgetting
from clipbias_storage.embeddings import TABLE_PREFIX
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location, on_s3
from clipbias_storage.runs import finished_runs
from clipbias_storage.search import Searcher

_LEARN_FROM_IMAGES = ("fit attributes", "debias")


@dataclass(frozen=True)
class Forgetting:
    items: pl.DataFrame
    """Every item that goes: the chosen ones, their copies and captions, and images made from them."""
    fits: list[str]
    """Fits that used them. These stay, and still reflect them in their sums."""
    exports: list[str]
    """Exports and other files that may show them, and which are not touched."""

    @property
    def question(self) -> str:
        return f"Remove {self.items.height:,} items, their scores and the lake's reports? This cannot be undone."

    @property
    def findings(self) -> list[str]:
        return [
            f"Items forgotten: {self.items.height:,}. The source's own files were not touched.",
            *(f"A fit that used them; fit it again: {fit}" for fit in self.fits),
            *(f"A file that may still show them: {file}" for file in self.exports),
        ]


def forget(
    items: Annotated[Sequence[str], Option("Item ids or image paths.")] = (),
    *,
    where: Annotated[str | None, Option("Forget the items that pass this filter.", "SQL")] = None,
    dataset: Annotated[str | None, Option("Keep to this dataset. Alone, it means all of it.")] = None,
    confirm: bool | Callable[[Forgetting], bool] = False,
    lake: Location | None = None,
) -> Forgetting:
    """Remove the items that are named by id or path, or that pass `where`, or else the whole of `dataset`.

    Nothing is removed unless `confirm` is true, or is a function that returns true when shown what would go.
    """
    opened = Lake.open(lake)
    with opened.alone():
        if opened.purge_marker.exists():
            forgetting.purge(opened)
            if not (items or where or dataset):
                return Forgetting(pl.DataFrame(), [], [])
        rows = forgetting.every_row(opened)
        doomed = forgetting.doom(rows, _select(opened, rows, items, where, dataset))
        exports = sorted({path for path in opened.read("exports")["path"] if (on_s3(path) or Path(path).exists())})
        shown = doomed.rows.select("item_id", "dataset", "modality", "uri", "caption").unique(
            "item_id", maintain_order=True
        )
        plan = Forgetting(shown, _fits_using(opened, doomed), exports)
        if confirm(plan) if callable(confirm) else confirm:
            forgetting.forget(opened, doomed)
    return plan


def _select(lake: Lake, rows: pl.DataFrame, items: Sequence[str], where: str | None, dataset: str | None) -> pl.Series:
    if not (items or where or dataset):
        raise UsageError("Say what to forget: items, --where or --dataset.")
    chosen = rows.filter(dataset=dataset) if dataset else rows
    if where:
        encoders = [name.removeprefix(TABLE_PREFIX) for name in lake.table_names(TABLE_PREFIX)]
        searchers = {encoder: Searcher.current(lake, encoder) for encoder in encoders}
        passing = [s.column("item_id").filter(matching(s, where, encoder)) for encoder, s in searchers.items()]
        chosen = chosen.filter(pl.col("item_id").is_in(pl.concat([rows["item_id"].clear(), *passing]).implode()))
    if items:
        named = [
            chosen.filter((pl.col("item_id") == item) | pl.col("path").eq(item) | pl.col("uri").eq(files.uri_of(item)))
            for item in items
        ]
        for item, found in zip(items, named, strict=True):
            if found.is_empty():
                raise ClipbiasError(
                    f"There is no item {item!r}, so nothing was removed. Give an item_id or a path from `items`."
                )
            if found["uri"].n_unique() > 1 and found["dataset"].n_unique() > 1:
                raise ClipbiasError(
                    f"{item!r} is in several datasets, so nothing was removed. Name one with --dataset."
                )
        chosen = pl.concat(named)
    if chosen.is_empty():
        raise ClipbiasError("No item matches, so nothing was removed.")
    return chosen["item_id"]


def _fits_using(lake: Lake, doomed: forgetting.Doomed) -> list[str]:
    whitenings = forgetting.runs_holding(lake, doomed.keys, ("fit_members",))
    names = dict(lake.read("fits", ["run_id", "fit"]).rows())
    return [
        f"{names.get(run['run_id'], run['job'])} (run {run['run_id']})"
        for run in finished_runs(lake)
        if run["run_id"] in whitenings
        or (run["job"] in _LEARN_FROM_IMAGES and run["dataset"] in doomed.rows["dataset"])
    ]
