"""Which items already have a vector: one of the same content and decoding, at least as precise as is asked."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from clipbias.encoding.images import DECODING_VERSION, UnreadableImageError
from clipbias_storage import files
from clipbias_storage.embeddings import KEY
from clipbias_storage.places import S3
from clipbias_storage.precomputed import RAW, UNIT_LENGTH
from clipbias_storage.tables import Tables

_READERS, _READERS_ON_S3 = 4, 32
_FILES_PER_TASK = 64
_UNKNOWN = pl.all_horizontal(pl.col("reason", "content_hash").is_null())


def known_files(lake: Tables, items: pl.DataFrame) -> dict[str, str]:
    """The hash of each file that any dataset has listed, by its place and its stamp."""
    if not items.select((_UNKNOWN & (pl.col("modality") == "image")).any()).item():
        return {}
    listed = pl.concat(part.drop_nulls() for part in lake.scan("items", ["uri", "file_stamp", KEY]))
    return dict(zip(listed["uri"] + "\0" + listed["file_stamp"], listed[KEY], strict=True))


def identify(items: pl.DataFrame, known: dict[str, str], on_progress: Callable[[int], None]) -> pl.DataFrame:
    """Add each item's content hash, or its reason for having none. Unchanged files are not read."""
    to_check = items.select("modality", "uri", "caption", unknown=_UNKNOWN).with_row_index("row").filter("unknown")
    listed = files.listing(to_check.filter(modality="image")["uri"])
    on_progress(items.height - to_check.height)

    def one(uri: str, caption: str | None) -> tuple[str | None, str | None, str | None]:
        if caption:
            return None, f"text-{files.content_hash(caption.encode())}", None
        try:
            stamp = files.stamp(uri, listed)
            return stamp, known.get(f"{uri}\0{stamp}") or files.content_hash(files.read(uri, None, stamp)), None
        except UnreadableImageError as error:
            return None, None, str(error)

    def many(part: pl.DataFrame) -> list[tuple[str | None, ...]]:
        on_progress(part.height)
        return [one(*row) for row in part.iter_rows()]

    # On a disk, further threads only fight over the interpreter.
    far = to_check["uri"].str.starts_with(S3).any()
    with ThreadPoolExecutor(_READERS_ON_S3 if far else _READERS) as threads:
        parts = threads.map(many, to_check.select("uri", "caption").iter_slices(_FILES_PER_TASK))
        rows = [row for part in parts for row in part]
    found = pl.DataFrame(rows, dict.fromkeys(("file_stamp", "content_hash", "reason"), pl.String), orient="row")
    items = items.with_columns(file_stamp=pl.lit(None, pl.String))
    if items["reason"].count():
        items = items.with_columns(pl.when(pl.col("reason").is_null()).then("content_hash"))
    return items.with_columns(items[each.name].scatter(to_check["row"], each) for each in found if each.count())


def needing_vectors(items: pl.DataFrame, stored: pl.DataFrame, precision: str) -> pl.DataFrame:
    """One item for each content that has no usable vector, as rows ready to store."""
    current = pl.col("decoding_version") == DECODING_VERSION
    precise = pl.col("precision").is_in([precision, "float32", RAW, UNIT_LENGTH])
    pair = pl.col(KEY).hash() ^ pl.col("content_hash").hash(seed=1)  # A join of the texts would take far more memory.
    usable = stored.select(pair.filter(current & precise)).to_series()
    lacking = pl.col("reason").is_null() & ~pair.is_in(usable.implode())
    chosen = items.select(pl.arg_where(lacking).filter(pl.col(KEY).hash().filter(lacking).is_first_distinct()))[:, 0]
    return (items if chosen.len() == items.height else items[chosen]).with_columns(
        precision=pl.col("brought").fill_null(precision), decoding_version=pl.lit(DECODING_VERSION, pl.Int64)
    )
