"""Vectors that a source brings with it. They are stored as they are, under the model that the user names."""

import numpy as np
import polars as pl

from clipbias.cores import on_all_cores
from clipbias.vectors import vector_problem
from clipbias_storage import files
from clipbias_storage.embeddings import PAGE_ROWS, Embeddings
from clipbias_storage.sources.vectors import BroughtVectors, one_length

RAW, UNIT_LENGTH = "precomputed", "precomputed, unit length"
"""The `precision` of such rows."""

_DESCRIBED = {"content_hash": pl.String, "unit": pl.Boolean, "problem": pl.String}


def describe(items: pl.DataFrame, vectors: BroughtVectors, dim: int | None) -> pl.DataFrame:
    """Give each item that has a vector its content hash and precision, or a reason. `dim` is the model's, if known."""
    one_length([vectors.dim, dim])

    def of_page(numbers: pl.DataFrame) -> pl.DataFrame:
        block = vectors.take(numbers.to_series().to_numpy())
        with np.errstate(all="ignore"):
            squares = np.vecdot(block, block)
        hashes = files.vector_hashes(block)
        problems = pl.Series(dtype=pl.String).clear(len(block))
        for row in np.flatnonzero(~(np.isfinite(squares) & (squares > 0))).tolist():
            if problem := vector_problem(block[row]):
                hashes[row], problems[row] = None, problem
        columns = {"content_hash": hashes, "unit": abs(squares - 1) < 0.02, "problem": problems}
        return pl.DataFrame(columns)

    pages = items.select("vector").drop_nulls().iter_slices(PAGE_ROWS)
    known = pl.concat([pl.DataFrame(schema=_DESCRIBED), *on_all_cores(of_page, pages)]).rechunk()
    if known.height < items.height:
        has_one = pl.col("vector").is_not_null()
        known = known.select(pl.all().gather(items.select(pl.when(has_one).then(has_one.cum_sum() - 1)).to_series()))
    precision = pl.when("unit").then(pl.lit(UNIT_LENGTH)).otherwise(pl.lit(RAW))
    known = known.with_columns(brought=pl.when(pl.col("content_hash").is_not_null()).then(precision))
    items = items.with_columns(known["content_hash"], known["brought"])
    return items.with_columns(pl.coalesce("reason", known["problem"])) if known["problem"].count() else items


def store(embeddings: Embeddings, rows: pl.DataFrame, vectors: BroughtVectors) -> None:
    if rows.height and vectors.dim:
        embeddings.add_many(rows, lambda page: vectors.take(page["vector"].to_numpy()), vectors.dim)
