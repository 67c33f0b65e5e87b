"""Which rows of `items` go: those that were named, exact copies of their pictures, and what was made from those.

It is one step, never a chain. Sharing a path or a placeholder with someone who goes takes no one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from clipbias.errors import ClipbiasError
from clipbias_storage.datasets import is_named
from clipbias_storage.embeddings import KEY, Embeddings
from clipbias_storage.lake import Lake
from clipbias_storage.listings import present_listings
from clipbias_storage.schemas.items import ITEMS

_IMAGE = pl.col("modality") == "image"
_CONTENT = ["dataset", KEY, "image_key"]


@dataclass(frozen=True)
class Selection:
    rows: pl.DataFrame
    """Every row that goes, with `why`. Those that are `banned` are also kept out from now on."""
    survivors: pl.DataFrame
    hashes: pl.Series
    """Of the pictures that go, under every encoder."""
    relabelled: pl.DataFrame
    """Pictures that match only under labels or a path that have since been changed. They stay."""


def every_row(lake: Lake) -> pl.DataFrame:
    """Everyone who has ever been listed, with `present` for those who still are."""
    numbers = {name: listing.number for name, listing in present_listings(lake).items()}
    number = pl.col("dataset").replace_strict(numbers, default=0, return_dtype=pl.Int64)
    rows = lake.read("items", [name for name in ITEMS.names if name not in ("file_stamp", "occurrence")])
    return rows.with_columns(present=(pl.col("added_in") <= number) & (pl.col("removed_in") > number).fill_null(True))


def match_names(rows: pl.DataFrame, names: Sequence[str], scope: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Verdicts as `select` takes them, and the rows that the names stand for: whoever had each name last."""
    numbered, last = rows.with_row_index("row").filter(scope), []
    for name in names:
        found = numbered.filter(is_named(name))
        if found.is_empty():
            raise ClipbiasError(
                f"There is no item {name!r}, so nothing was removed. Give an item_id or a path from `items`."
            )
        if found["uri"].n_unique() > 1 and found["dataset"].n_unique() > 1:
            raise ClipbiasError(f"{name!r} is in several datasets, so nothing was removed. Name one with --dataset.")
        newest = pl.col("added_in") == pl.col("added_in").max().over("dataset")
        last.append(found.filter(pl.when(pl.col("present").any().over("dataset")).then("present").otherwise(newest)))
    named = pl.concat(last)
    is_last = pl.int_range(pl.len()).is_in(named["row"].cast(pl.Int64).implode())
    nobody_else = pl.col("person").is_null() | pl.col("person").is_in(named["person"].implode())
    maybe = pl.col("item_id").is_in(named["item_id"].implode()) & (nobody_else | (named["person"].count() == 0))
    verdicts = rows.select(verdict=pl.when(is_last).then(True).when(~maybe).then(False), firm=is_last)
    return verdicts["verdict"], verdicts["firm"]


def select(lake: Lake, rows: pl.DataFrame, verdicts: pl.Series, firm: pl.Series | None = None) -> Selection:
    """A row's verdict is true, false, or null where its labels do not say. A `firm` match is never doubted."""
    rows = rows.with_columns(verdict=verdicts, firm=pl.col("present") | (False if firm is None else firm))
    matched = rows.filter("verdict")
    earlier = _earlier_versions(rows, matched)
    matched = pl.concat(
        [matched.with_columns(why=pl.lit("matched")), earlier.with_columns(why=pl.lit("earlier version"))]
    )
    corrected, shared = _now_someone_elses(rows, matched)
    theirs = matched.filter(~pl.col("row_id").is_in(pl.concat([corrected, shared]).implode()))

    stored = [table.describe([KEY, "content_hash"]) for table in Embeddings.of_every_encoder(lake)]
    # Two empty files are no copies of a picture.
    unrejected = theirs.filter(_IMAGE).join(lake.read("rejects", ["item_id"]), on="item_id", how="anti")
    pictures = pl.concat([_with_aliases(theirs.filter(_IMAGE)[KEY], stored), unrejected[KEY].drop_nulls()])
    copies = rows.filter(_IMAGE, pl.col(KEY).is_in(pictures.implode()))
    made = _made_from(rows, pl.concat([theirs.drop("why").filter(_IMAGE), copies]))
    hashes = pl.concat([pictures, _with_aliases(made[KEY], stored)]).unique()
    lone = ~_IMAGE & pl.col("path").is_null()
    copies = pl.concat(
        [rows.filter(_IMAGE, pl.col(KEY).is_in(hashes.implode())), _same(rows.filter(lone), theirs.filter(lone), [KEY])]
    )

    kinds = [
        theirs.with_columns(banned=True),
        made.with_columns(why=pl.lit("made from it"), banned=True),
        # Someone else may once have had the same placeholder, and must not lose their place for it.
        copies.with_columns(why=pl.lit("copy"), banned="present"),
        matched.with_columns(why=pl.lit("old record"), banned=False),
    ]
    going = pl.concat(kinds).unique("row_id", keep="first", maintain_order=True)
    captions = _captions(rows, going).with_columns(why=pl.lit("caption"), banned=False)
    going = pl.concat([going, captions]).unique("row_id", keep="first", maintain_order=True)
    survivors = rows.join(going, on="row_id", how="anti")
    relabelled = _same(
        survivors.filter(_IMAGE, "present"), matched.filter(pl.col("row_id").is_in(corrected.implode())), _CONTENT
    )
    return Selection(going, survivors, hashes, relabelled)


def _same(rows: pl.DataFrame, others: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    return rows.join(others, on=columns, how="semi", nulls_equal=True, maintain_order="left")


def _earlier_versions(rows: pl.DataFrame, matched: pl.DataFrame) -> pl.DataFrame:
    """Pictures that a matched one replaced at its path. One that came from another path replaced someone else."""
    images = matched.filter(_IMAGE, "named")
    first = _same(rows.filter(_IMAGE), images.drop_nulls(KEY), _CONTENT).sort("added_in").unique(_CONTENT, keep="first")
    origins = first.drop_nulls("removed_in").select(*_CONTENT, origin="item_id")
    images = images.join(origins, on=_CONTENT, how="left", nulls_equal=True)
    at_home = images.filter((pl.col("origin") == pl.col("item_id")).fill_null(True))
    arrivals = at_home.group_by("item_id").agg(arrived=pl.col("added_in").max())
    unsaid = rows.filter(_IMAGE, ~pl.col("present"), pl.col("verdict").is_null()).join(arrivals, on="item_id")
    return unsaid.filter(pl.col("added_in") <= pl.col("arrived")).drop("arrived")


def _now_someone_elses(rows: pl.DataFrame, matched: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """The ids of past rows whose label or path was then corrected, and of those that held a shared placeholder."""
    past = matched.filter(~pl.col("firm")).drop_nulls(KEY)
    others = _same(rows.filter(~pl.col("verdict")), past, _CONTENT)
    latest = others.group_by(_CONTENT).agg(since=pl.col("added_in").max(), kept=pl.col("present").any())
    past = past.join(latest, on=_CONTENT, nulls_equal=True)
    corrected = pl.col("since") >= pl.col("removed_in")
    # Only her own row says that she had it: she then had another picture, and others still have this one.
    later = _same(rows.filter(~pl.col("row_id").is_in(past["row_id"].implode())), past, ["item_id"])
    replaced = pl.col("item_id").is_in(later.join(past, on=["item_id", KEY], how="anti")["item_id"].implode())
    return past.filter(corrected, ~(replaced & pl.col("kept")))["row_id"], past.filter(
        replaced, corrected | pl.col("kept")
    )["row_id"]


def _with_aliases(keys: pl.Series, stored: list[pl.DataFrame]) -> pl.Series:
    """Those that have a vector, with their hashes under every encoder."""
    hashes = [table.filter(pl.col(KEY).is_in(keys.implode()))["content_hash"] for table in stored]
    known = pl.concat([keys.clear(), *hashes]).implode()
    same = [table.filter(pl.col("content_hash").is_in(known)) for table in stored]
    return pl.concat([keys.clear(), *(column for table in same for column in table)]).unique()


def _made_from(rows: pl.DataFrame, sources: pl.DataFrame) -> pl.DataFrame:
    """Edits and variations, and those of them. An id stands in only where the source's content is not known."""
    waiting, made = rows.drop_nulls("parent_id"), [rows.clear()]
    while sources.height:
        by_id = pl.col("parent_key").is_null() & pl.col("parent_id").is_in(sources["item_id"].implode())
        sources = waiting.filter(pl.col("parent_key").is_in(sources[KEY].implode()) | by_id)
        waiting = waiting.join(sources, on="row_id", how="anti")
        made.append(sources)
    return pl.concat(made)


def _captions(rows: pl.DataFrame, going: pl.DataFrame) -> pl.DataFrame:
    """Those of the images that go, and the earlier rows of the captions that do."""
    texts, images = rows.filter(~_IMAGE), going.filter(_IMAGE, pl.col("why") != "old record")
    of_images = _same(texts, images.select("dataset", "path", image_key=KEY), ["dataset", "path", "image_key"])
    records = going.filter(_IMAGE, why="old record").select("dataset", "path", "removed_in", image_key=KEY)
    of_records = _same(texts, records, ["dataset", "path", "image_key", "removed_in"])
    banned = going.filter(~_IMAGE, "banned")
    copies = _same(texts.drop_nulls("image_key"), banned, ["image_key", "caption"])
    return pl.concat([of_images, of_records, copies, _same(texts, banned, ["item_id", "image_key"])])
