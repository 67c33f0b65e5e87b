"""All that a `forget` is to remove, as ids and hashes. It is written before anything is, so it can be finished."""

import io
from dataclasses import dataclass, fields

import polars as pl

from clipbias_storage.forgetting.bans import bans_of
from clipbias_storage.forgetting.labels import only_theirs
from clipbias_storage.forgetting.selection import Selection
from clipbias_storage.lake import Lake
from clipbias_storage.places import write_whole

_SPAN = ["item_id", "added_in", "removed_in"]


@dataclass(frozen=True)
class Plan:
    spans: pl.DataFrame
    """The rows of `items` that go: `row_id`, and which listings their `item_id` stood for them in."""
    pictures: pl.Series
    bans: pl.Series
    labels: pl.Series
    runs: pl.Series
    """Those that saw any of the rows."""
    emptied_runs: pl.Series
    """Those of datasets that go whole."""
    fits: pl.Series

    @classmethod
    def of(cls, lake: Lake, selection: Selection) -> "Plan":
        rows = selection.rows
        runs = lake.read("runs", ["run_id", "dataset", "listing"])
        spans = rows.select("dataset", "modality", "added_in", "removed_in").unique()
        saw = runs.join(spans, on="dataset").filter(in_span())
        learnt = lake.read("fit_arrays", ["run_id"]).join(lake.read("fits", ["run_id", "modality"]), "run_id", "left")
        fits = saw.join(learnt.with_columns(pl.col("modality").fill_null("image")), on=["run_id", "modality"])
        fits = fits.join(lake.read("deleted_fits"), on="run_id", how="anti")
        emptied = runs.join(spans, on="dataset", how="semi").join(selection.survivors, on="dataset", how="anti")
        return cls(
            rows.select("row_id", *_SPAN, "content_key"),
            selection.hashes,
            pl.concat([selection.hashes, bans_of(rows.filter("banned"))]).drop_nulls().unique(),
            pl.Series(sorted(only_theirs(rows, selection.survivors)), dtype=pl.String),
            saw["run_id"].unique(),
            emptied["run_id"],
            fits["run_id"].unique(),
        )

    @classmethod
    def left_by_format_1(cls, lake: Lake) -> "Plan":
        """Whatever its `forget` had banned but not removed, and the fits that it had only marked."""
        hashes, redacted = lake.read("forgotten")["hash"], lake.read("redactions")["run_id"].implode()
        banned = pl.col("item_id", "content_key", "image_key").is_in(hashes.implode())
        rows = lake.read("items", ["row_id", *_SPAN, "content_key", "image_key"])
        rows = rows.filter(pl.any_horizontal(banned), pl.col("added_in") <= 1).drop("image_key")
        learnt = lake.read("fit_arrays", ["run_id"]).unique().join(lake.read("deleted_fits"), on="run_id", how="anti")
        none = hashes.clear()
        return cls(rows, hashes, none, none, none, none, learnt.filter(pl.col("run_id").is_in(redacted))["run_id"])

    def save(self, lake: Lake) -> None:
        parts = vars(self) | {"spans": self.spans.to_struct()}
        pl.DataFrame({name: part.implode() for name, part in parts.items()}).write_ipc(stream := io.BytesIO())
        write_whole(lake.purge_marker, stream.getvalue())

    @classmethod
    def load(cls, data: bytes) -> "Plan":
        saved = pl.read_ipc(io.BytesIO(data))
        spans, *others = (saved[field.name][0] for field in fields(cls))
        return cls(spans.struct.unnest(), *others)


def in_span() -> pl.Expr:
    """Whether a run's `listing` had the row. For 0, that of a run on items from before the lake's upgrade, it may."""
    listing = pl.col("listing").fill_null(0)
    return (listing == 0) | ((pl.col("added_in") <= listing) & (pl.col("removed_in") > listing).fill_null(True))
