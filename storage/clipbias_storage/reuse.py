"""Which items already have a vector: one of the same content and decoding, at least as precise as is asked."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import polars as pl

from clipbias.encoding.images import DECODING_VERSION, UnreadableImageError
from clipbias_storage import files
from clipbias_storage.embeddings import PAGE_ROWS, Embeddings
from clipbias_storage.places import S3
from clipbias_storage.precomputed import RAW, UNIT_LENGTH

_READERS, _READERS_ON_S3 = 4, 32
_FILES_PER_TASK = 64
_OF_THE_VECTOR = ("precision", "decoding_version", "token_count", "truncated")


def identify(items: pl.DataFrame, stored: pl.DataFrame, on_progress: Callable[[int], None]) -> pl.DataFrame:
    """Add each item's content hash, or its reason for having none. Unchanged files are not read."""
    to_check = items.with_row_index("row").filter(pl.all_horizontal(pl.col("reason", "content_hash").is_null()))
    images = stored.filter(modality="image").drop_nulls("file_stamp")
    known = dict(zip(images["uri"] + "\0" + images["file_stamp"], images["content_hash"], strict=True))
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
    unless_rejected = pl.when(pl.col("reason").is_null()).then("content_hash")
    items = items.with_columns(file_stamp=pl.lit(None, pl.String), content_hash=unless_rejected)
    return items.with_columns(items[column.name].scatter(to_check["row"], column) for column in found)


def needing_vectors(items: pl.DataFrame, stored: pl.DataFrame, precision: str) -> pl.DataFrame:
    """One item for each content that has no usable vector, as rows ready to store."""
    lacking = items.drop_nulls("content_hash").join(
        _usable(stored, precision), on="content_hash", how="anti", maintain_order="left"
    )
    first = lacking.unique("content_hash", keep="first", maintain_order=True)
    return _with_row_id(
        first.with_columns(
            precision=pl.col("brought").fill_null(precision), decoding_version=pl.lit(DECODING_VERSION, pl.Int64)
        )
    )


def store_all(embeddings: Embeddings, items: pl.DataFrame, precision: str) -> pl.DataFrame:
    """Give each item a stored row, copying the most precise vector of its content. Returns the rows."""
    stored = embeddings.describe(columns=["row_id", "content_hash", *_OF_THE_VECTOR]).with_row_index("position")
    best = _usable(stored, precision).sort(pl.col("precision") != "float32", "position")
    best = best.unique("content_hash", keep="first").drop("row_id")
    rows = _with_row_id(items.join(best, on="content_hash", maintain_order="left"))
    source = copy(embeddings)  # Positions hold for this version of the table only.
    for copies in rows.join(stored, on="row_id", how="anti", maintain_order="left").iter_slices(4 * PAGE_ROWS):
        embeddings.add(copies, source.take(copies["position"].to_list()))
    return rows


def _usable(stored: pl.DataFrame, precision: str) -> pl.DataFrame:
    current = pl.col("decoding_version") == DECODING_VERSION
    return stored.filter(current, pl.col("precision").is_in([precision, "float32", RAW, UNIT_LENGTH]))


def _with_row_id(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(
        row_id=pl.concat_str("item_id", "content_hash", "precision", "decoding_version", separator=":")
    )
