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


def describe(items: pl.DataFrame, vectors: Mapping[str, Floats], dim: int | None) -> pl.DataFrame:
    """Give each item that has a vector its content hash and precision, or a reason. `dim` is the model's, if known."""
    lengths = {len(vector) for vector in vectors.values()} | ({dim} if dim else set())
    if len(lengths) > 1:
        sizes = " and ".join(map(str, sorted(lengths)))
        raise ClipbiasError(f"Vectors of {sizes} numbers cannot be of one model. Check --model.")
    rows: list[tuple[str | None, ...]] = []
    for item, given in vectors.items():
        vector = np.asarray(given, np.float32)
        if problem := vector_problem(vector):
            rows.append((item, None, None, problem))
        else:
            precision = UNIT_LENGTH if abs(float(vector @ vector) - 1) < 0.02 else RAW
            rows.append((item, files.PRECOMPUTED + files.content_hash(vector.tobytes()), precision, None))
    known = pl.DataFrame(
        rows, dict.fromkeys(("item_id", "content_hash", "brought", "problem"), pl.String), orient="row"
    )
    items = items.join(known, on="item_id", how="left", maintain_order="left")
    return items.with_columns(reason=pl.coalesce("reason", "problem")).drop("problem")


def store(embeddings: Embeddings, rows: pl.DataFrame, vectors: Mapping[str, Floats]) -> None:
    for part in rows.iter_slices(16 * PAGE_ROWS):
        embeddings.add(part, np.stack([vectors[item] for item in part["item_id"]], dtype=np.float32))


def require_raw(embeddings: Embeddings, condition: str, dataset: str) -> None:
    if embeddings.table is not None and embeddings.table.count_rows(f"{condition} AND `precision` = '{UNIT_LENGTH}'"):
        raise ClipbiasError(
            f"Dataset {dataset!r} has precomputed vectors of unit length, and a likelihood depends on the raw length. "
            "Embed its images, or bring vectors that were not normalised."
        )
