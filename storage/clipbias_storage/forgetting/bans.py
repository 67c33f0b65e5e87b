"""The hashes that keep forgotten items from coming back with the next `embed`."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from clipbias.errors import UsageError
from clipbias_storage.datasets import is_named
from clipbias_storage.items import digest
from clipbias_storage.listings import DESCRIPTION

_IMAGE = pl.col("modality") == "image"


def bans_of(rows: pl.DataFrame) -> pl.Series:
    """For an image, where it was listed. For a caption, its text as a caption of its own image, or of none."""
    ids = pl.when(_IMAGE | pl.col("path").is_not_null()).then("item_id").otherwise("content_key")
    # Labels are all that a row without a file name has in place of a path.
    parts = {
        "nameless": (_IMAGE & ~pl.col("named"), ["dataset", *DESCRIPTION]),
        "captions": (pl.col("image_key").is_not_null(), ["image_key", "caption"]),
    }
    bans, numbered = rows.select(ids).to_series().clone(), rows.with_row_index("row")
    for kind, columns in parts.values():
        own = numbered.filter(kind)
        bans.scatter(own["row"], pl.Series([digest(*row) for row in own.select(columns).iter_rows()], dtype=pl.String))
    return bans.alias("ban")


@dataclass(frozen=True)
class Screening:
    items: pl.DataFrame
    """Those that may be listed. Not even a reject is kept of the others, as it would hold their path."""
    forgotten: int
    held_back: list[str]
    """The paths of new pictures that stand where a forgotten one did."""


def screen(items: pl.DataFrame, present: pl.DataFrame, hashes: pl.Series, admit: Sequence[str] = ()) -> Screening:
    """`present` has the dataset's rows so far. Someone who is among them is never held back for changing places."""
    if hashes.is_empty() and not admit:
        return Screening(items, 0, [])
    banned, unread = hashes.implode(), pl.col("content_key").is_null()
    items = items.with_columns(bans_of(items))
    same_picture = _IMAGE & pl.any_horizontal(pl.col("content_key", "content_hash").is_in(banned))
    made_from = pl.when(pl.col("parent_key").is_null()).then("parent_id").otherwise("parent_key").is_in(banned)
    same_caption = ~_IMAGE & pl.any_horizontal(pl.col("ban", "item_id").is_in(banned))

    earlier = present.filter(_IMAGE)
    moving = earlier.join(items, on=["item_id", "content_key"], how="anti")["content_key"]
    known = pl.col("ban").is_in(bans_of(earlier).implode()) | pl.col("content_key").is_in(moving.implode())
    in_her_place = _IMAGE & pl.col("ban").is_in(banned) & ~known.fill_null(False)
    items = items.with_columns(out=(same_picture | made_from | same_caption | (in_her_place & unread)).fill_null(False))
    held = items.filter(in_her_place, ~pl.col("out"))
    for name in admit:
        named = is_named(name)
        if items.filter(_IMAGE, named, ~pl.col("out")).is_empty():
            raise UsageError("At a path given to --admit, the source has no picture, or the one that was forgotten.")
        held = held.filter(~named)
    paths = pl.concat([held["path"], items.filter(_IMAGE, "out")["path"]]).implode()
    kept = items.filter(~pl.col("out"), ~pl.col("path").is_in(paths).fill_null(False))
    waiting = items["path"].is_in(held["path"].implode()).sum()
    return Screening(kept.drop("ban", "out"), items.height - kept.height - int(waiting), held["path"].to_list())
