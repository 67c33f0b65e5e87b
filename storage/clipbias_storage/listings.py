"""Who is in a dataset, and with which labels.

A dataset's listings are numbered from 1. A row of `items` is in those from `added_in` up to, but not in, `removed_in`.
An embed run writes its rows under the next number, and its record then makes that listing the present one. So readers
see a dataset before a run or after it, never halfway, and `forget` can find everyone who has ever been listed.
"""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa

from clipbias_storage.schemas import LABELS
from clipbias_storage.schemas.items import ITEMS
from clipbias_storage.tables import SLICE_ROWS, Tables, conform, quote, scan_frames

DESCRIPTION = (*LABELS, "attributes", "person")
"""What a source says about an item."""
_IDENTIFYING = ("item_id", "content_key", "image_key", "parent_id", "parent_key", *DESCRIPTION)
_PASSING = ("uri", "file_stamp", "occurrence")
"""These change in place, as they say only where the item lies now."""


@dataclass(frozen=True)
class Listing:
    dataset: str
    number: int = 0
    changed_in: int = 0
    """The last listing that changed anything that a figure rests on. Runs on earlier ones are out of date."""

    @classmethod
    def of(cls, lake: Tables, dataset: str) -> "Listing":
        return present_listings(lake).get(dataset, cls(dataset))

    @classmethod
    def recorded(cls, embed_run: Mapping[str, Any]) -> "Listing":
        return cls(embed_run["dataset"], embed_run["listing"], json.loads(embed_run["details"])["changed_in"])

    @property
    def condition(self) -> str:
        """The filter for its rows."""
        in_it = f"added_in <= {self.number} AND (removed_in IS NULL OR removed_in > {self.number})"
        return f"dataset = {quote(self.dataset)} AND {in_it}"

    def read(self, lake: Tables, columns: Sequence[str] | None = None) -> pl.DataFrame:
        return pl.concat(map(_compact, scan_frames(lake.table("items"), ITEMS, columns, self.condition)))


def _compact(rows: pl.DataFrame) -> pl.DataFrame:
    """A column that has no value takes no memory as a constant."""
    return rows.with_columns(pl.lit(None, each.dtype).alias(each.name) for each in rows if not each.count())


def present_listings(lake: Tables) -> dict[str, Listing]:
    runs = lake.read("runs", ["dataset", "listing", "details"], job="embed", status="finished")
    latest = runs.sort("listing").unique("dataset", keep="last", maintain_order=True)
    return {run["dataset"]: Listing.recorded(run) for run in latest.to_dicts()}


def write_next(lake: Tables, present: Listing, items: pl.DataFrame) -> None:
    """Make `items` the rows of the next listing, writing only what differs. Hold the dataset's lock."""
    number, table = present.number + 1, lake.ensure_table("items", ITEMS)
    digests = {"same": pl.struct(_IDENTIFYING).hash(), "unmoved": pl.struct(*_IDENTIFYING, *_PASSING).hash()}
    # These include the rows of a run that did not finish.
    open_rows = f"dataset = {quote(present.dataset)} AND removed_in IS NULL"
    parts = scan_frames(table, ITEMS, ["row_id", *_IDENTIFYING, *_PASSING], open_rows)
    before = pl.concat(part.select("row_id", **digests) for part in parts)
    after = pl.concat(part.select(*_PASSING, **digests) for part in items.iter_slices(SLICE_ROWS))
    leaving = before.join(after.select("same"), on="same", how="anti").select("row_id", removed_in=number)
    moved = after.filter(~pl.col("unmoved").is_in(before["unmoved"].implode())).join(before, on="same")
    for changes in (leaving, moved.select("row_id", *_PASSING)):
        if changes.height:
            schema = pa.schema(map(ITEMS.field, changes.columns))
            with lake.lock("items"):
                update = lake.ensure_table("items", ITEMS).merge_insert("row_id").when_matched_update_all()
                update.write_mode("rewrite_columns").execute(conform(changes, schema))
    joining = items.filter(~after["same"].is_in(before["same"].implode()))
    if joining.height:
        lake.append("items", with_row_ids(joining).with_columns(added_in=number).iter_slices(SLICE_ROWS))


def with_row_ids(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(row_id=pl.lit(secrets.token_hex(6)) + pl.int_range(pl.len()).cast(pl.String))


def alike_for_figures(before: pl.DataFrame, after: pl.DataFrame) -> bool:
    """Whether two listings give the same figures. `after` has a `reason` for each reject."""
    if before.height != after.height:
        return False
    # It makes no odds why an input is unusable, if it was before.
    unread = pl.col("item_id").is_in(before.filter(pl.col("content_key").is_null())["item_id"].implode())
    after = after.with_columns(pl.when(~unread | pl.col("reason").is_null()).then("content_key"))
    name = pl.when(pl.col("named") & pl.col("content_key").is_not_null()).then("item_id")
    row = pl.struct(name, "content_key", "parent_id", *DESCRIPTION).hash()
    old, new = (pl.concat(part.select(row) for part in rows.iter_slices(SLICE_ROWS))[:, 0] for rows in (before, after))
    return old.sort().equals(new.sort())
