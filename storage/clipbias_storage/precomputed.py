"""Vectors that a source brings with it. They are stored as they are, under the model that the user names."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats, vector_problem
from clipbias_storage import files
from clipbias_storage.embeddings import PAGE_ROWS, Embeddings

RAW, UNIT_LENGTH = "precomputed", "precomputed, unit length"
"""The `precision` of such rows."""

_DESCRIBED = dict.fromkeys(("item_id", "content_hash", "brought", "problem"), pl.String)


def describe(items: pl.DataFrame, vectors: Mapping[str, Floats], dim: int | None) -> pl.DataFrame:
    """Give each item that has a vector its content hash and precision, or a reason. `dim` is the model's, if known."""
    lengths = {len(vector) for vector in vectors.values()} | ({dim} if dim else set())
    if len(lengths) > 1:
        sizes = " and ".join(map(str, sorted(lengths)))
        raise ClipbiasError(f"Vectors of {sizes} numbers cannot be of one model. Check --model.")
    ids = list(vectors)

    def of_page(start: int) -> pl.DataFrame:
        page = ids[start : start + PAGE_ROWS]
        block = np.array([vectors[item] for item in page], np.float32)
        with np.errstate(all="ignore"):
            squares = np.vecdot(block, block)
        problems: list[str | None] = [None] * len(page)
        for row in np.flatnonzero(~(np.isfinite(squares) & (squares > 0))):
            problems[row] = vector_problem(block[row])
        columns = {
            "item_id": page,
            "content_hash": [files.PRECOMPUTED + files.content_hash(vector.data) for vector in block],
            "brought": [UNIT_LENGTH if unit else RAW for unit in (abs(squares - 1) < 0.02).tolist()],
            "problem": problems,
        }
        usable = pl.when(pl.col("problem").is_null()).then(pl.col("content_hash", "brought"))
        return pl.DataFrame(columns, _DESCRIBED).with_columns(usable)

    known = pl.concat([pl.DataFrame(schema=_DESCRIBED), *map(of_page, range(0, len(ids), PAGE_ROWS))])
    items = items.join(known, on="item_id", how="left", maintain_order="left")
    return items.with_columns(reason=pl.coalesce("reason", "problem")).drop("problem")


def store(embeddings: Embeddings, rows: pl.DataFrame, vectors: Mapping[str, Floats]) -> None:
    if rows.height:
        parts = rows.iter_slices(4 * PAGE_ROWS)
        pages = (
            (part, np.array([vectors[item] for item in part["listed_id"].to_list()], np.float32)) for part in parts
        )
        embeddings.add_many(pages, len(vectors[rows["listed_id"][0]]))
