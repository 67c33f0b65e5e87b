"""What an item is known by, which is never its row number.

`item_id` comes from its dataset and file name or, where it has no name, from its content. `content_key` joins it to
its vector under every encoder. That is the hash of its file or text. An item that only brings vectors has another hash
under each encoder, so it keeps the key that it was first given.
"""

import polars as pl

from clipbias_storage.files import PRECOMPUTED
from clipbias_storage.items import digest, item_ids
from clipbias_storage.listings import DESCRIPTION
from clipbias_storage.tables import Tables

_PLACE = pl.struct("modality", pl.when("named").then("path"), "caption", *DESCRIPTION).hash().alias("place")


def with_keys(items: pl.DataFrame, present: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """`present` has the dataset's rows so far, and `stored` this encoder's keys and hashes."""
    items = items.with_columns(content_key="content_hash", occurrence=pl.lit(0, pl.Int64))
    if not items["brought"].count():
        return items
    if not items["named"].all():  # No two items with a name have one place.
        items = items.with_columns(occurrence=pl.int_range(pl.len()).over(_PLACE))
    own_hashes = stored["content_key"].hash().filter(stored["content_key"] == stored["content_hash"])
    if (
        present["content_key"].drop_nulls().hash().is_in(own_hashes.implode()).all()
    ):  # No key came from another encoder.
        return items
    keys = items.select("content_hash", "occurrence", _PLACE, is_brought=pl.col("brought").is_not_null())
    earlier = present.select("content_key", "occurrence", _PLACE).drop_nulls("content_key")
    earlier = earlier.join(stored.select("content_key", "content_hash"), on="content_key", how="left")
    # A vector that was brought for a file can be brought anew. Otherwise a new vector is a new picture.
    of_a_file = ~pl.col("content_key").str.starts_with(PRECOMPUTED)
    vacant = pl.col("content_hash").is_null() | (of_a_file & pl.col("content_hash").str.starts_with(PRECOMPUTED))
    keys = keys.with_columns(content_key=pl.when(~pl.col("is_brought")).then("content_hash"))
    # A row whose vector is unusable under this encoder keeps those that it has under the others.
    is_brought, lacks_one = pl.col("is_brought"), pl.col("content_hash").is_null()
    for rows, on, wanted in (
        (earlier, ["content_hash", "place"], is_brought),
        (earlier, ["content_hash"], is_brought),
        (earlier.filter(vacant), ["place", "occurrence"], is_brought),
        (earlier.filter(lacks_one), ["place", "occurrence"], lacks_one),
    ):
        if keys["content_key"].has_nulls():
            key = pl.coalesce("content_key", pl.when(wanted).then(looked_up(keys, rows, on, "content_key")))
            keys = keys.with_columns(key)
    one_vector = pl.col("content_hash").eq_missing(pl.col("content_hash").first().over("content_key"))
    return items.with_columns(keys.select(pl.coalesce(pl.when(one_vector).then("content_key"), "content_hash")))


def looked_up(rows: pl.DataFrame, table: pl.DataFrame, on: list[str], column: str) -> pl.Series:
    """For each row, the column of one that matches it in the table. A join of the whole rows would copy them all."""
    found = table.select(*on, found=column).unique(on)
    return rows.select(on).join(found, on=on, how="left", maintain_order="left")["found"]


def with_identities(lake: Tables, items: pl.DataFrame, present: pl.DataFrame) -> pl.DataFrame:
    """Name the items that have no name, and tie captions to their pictures and generated images to their sources."""
    if not items["named"].all():
        items = _named_by_content(items)
    items = items.with_columns(image_key=pl.lit(None, pl.String))
    if "text" in items["modality"]:
        images = items.select("path", "content_key", "modality").filter(modality="image")
        of_path = looked_up(items, images, ["path"], "content_key")
        items = items.with_columns(image_key=pl.when(pl.col("modality") == "text").then(of_path))
    return items.with_columns(parent_key=_parent_keys(lake, items, present))


def _named_by_content(items: pl.DataFrame) -> pl.DataFrame:
    """Their `path` is their container's and their row's. Copies are numbered by their labels, not by their order."""
    dataset, nameless = items["dataset"][0], items.filter(~pl.col("named"), modality="image")
    unread = nameless.filter(pl.col("content_key").is_null())
    described = {path: digest(*rest) for path, *rest in unread.select("path", *DESCRIPTION).iter_rows()}
    content = pl.coalesce("content_key", pl.col("path").replace_strict(described, default=None, return_dtype=pl.String))
    names = nameless.sort(DESCRIPTION).select(
        "path", new=pl.col("path").str.replace("[^/]*$", "") + content.str.tail(16)
    )
    copy = pl.int_range(pl.len()).over("new")
    names = names.with_columns(new=pl.when(copy == 0).then("new").otherwise(pl.format("{}-{}", "new", copy + 1)))
    items = items.join(names, on="path", how="left", maintain_order="left")
    renamed = items.with_row_index("row").drop_nulls("new")
    new_ids = items["item_id"].clone().scatter(renamed["row"], item_ids(dataset, renamed["new"], renamed["caption"]))
    return items.with_columns(new_ids, path=pl.coalesce("new", "path")).drop("new")


def _parent_keys(lake: Tables, items: pl.DataFrame, present: pl.DataFrame) -> pl.Expr | pl.Series:
    """A source in another dataset is the picture that had its id when the generated image was first listed."""
    if not items["parent_id"].count():
        return pl.lit(None, pl.String)
    wanted = pl.col("item_id").is_in(items["parent_id"].drop_nulls().implode())
    everywhere = lake.scan("items", ["item_id", "content_key", "added_in"])
    elsewhere = pl.concat(part.filter(wanted) for part in everywhere).sort("added_in").unique("item_id", keep="last")
    links = items.select("item_id", "content_key", "parent_id")
    for name, sources in (("here", items), ("elsewhere", elsewhere)):
        keys = sources.select(pl.col("content_key").alias(name), parent_id="item_id")
        links = links.join(keys, on="parent_id", how="left", maintain_order="left")
    known = ["item_id", "content_key", "parent_id"]
    links = links.join(present.select(*known, "parent_key"), on=known, how="left", maintain_order="left")
    return links.select(pl.coalesce("here", "parent_key", "elsewhere")).to_series()
