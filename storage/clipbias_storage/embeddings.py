"""One encoder's table of items and their raw vectors.

A row is an item with one content at one precision. Rows are written outside their dataset, and a single
commit then switches `in_dataset`, so readers see a dataset before a run or after it, never halfway.
Rows that leave a dataset stay in the table, where their vectors can be reused.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats
from clipbias_storage.lake import Lake, conform, quote, where
from clipbias_storage.schemas import DESCRIPTION, ROW_ID, embeddings_schema

TABLE_PREFIX = "embeddings_"
PAGE_ROWS = 8192
POSITION = "_rowoffset"
_MAX_SMALL_FRAGMENTS = 32


class Embeddings:
    """Reads see the table as it was when this was made, plus this object's own writes."""

    def __init__(self, lake: Lake, encoder: str) -> None:
        self.lake, self.name = lake, TABLE_PREFIX + encoder
        self.table = lake.table(self.name)

    def describe(self, condition: str | None = None, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Rows without their vectors, in the order that `pages` gives them."""
        schema = embeddings_schema(1)
        columns = list(columns or schema.names[:-1])
        if self.table is None:
            return pl.DataFrame(schema.empty_table()).select(columns)
        return pl.DataFrame(self.table.to_table(columns, filter=condition))

    def pages(self, condition: str, columns: Sequence[str] = ()) -> Iterator[tuple[pa.RecordBatch, Floats]]:
        """Stream rows and their vectors in bounded memory."""
        if self.table is None:
            return
        batches = self.table.to_batches(
            [*columns, "vector"],
            filter=condition,
            batch_size=PAGE_ROWS,
            batch_readahead=2,
            fragment_readahead=1,
            io_buffer_size=2**26,
        )
        for batch in batches:
            if len(batch):
                yield batch.drop_columns("vector"), matrix(batch["vector"])

    def take(self, positions: Sequence[int]) -> Floats:
        """Vectors by the POSITION column of `describe`, which holds only until this object next writes."""
        assert self.table is not None
        return matrix(self.table.take(positions, ["vector"])["vector"].combine_chunks())

    def vectors(self, condition: str, key: str) -> dict[str, Floats]:
        """A few vectors, by the value of one of their columns."""
        return {
            name: vector
            for rows, vectors in self.pages(condition, [key])
            for name, vector in zip(rows[key].to_pylist(), vectors.copy(), strict=True)
        }

    def add(self, rows: pl.DataFrame, vectors: Floats) -> None:
        """Store rows outside their dataset. Adding a row again changes nothing."""
        if not np.isfinite(vectors).all():
            raise ClipbiasError("A vector that is not finite cannot be stored.")
        schema = embeddings_schema(vectors.shape[1])
        new = conform(
            rows.with_columns(pl.Series("vector", vectors, pl.Array(pl.Float32, vectors.shape[1])), in_dataset=False),
            schema,
        )
        self.table = self.lake.ensure_table(self.name, schema)
        self.table.merge_insert(ROW_ID.name).when_not_matched_insert_all().execute(new)

    def publish(self, dataset: str, rows: pl.DataFrame | None) -> None:
        """Make `rows`, which are already stored, the whole of the dataset, with the labels that they give."""
        assert self.table is not None
        schema = pa.schema([ROW_ID, *DESCRIPTION])
        before = self.describe(members(dataset), schema.names)
        after = before.clear() if rows is None else rows.with_columns(in_dataset=True).select(schema.names)
        leaving = before.join(after, on=ROW_ID.name, how="anti").with_columns(in_dataset=False)
        changes = pl.concat([after.join(before, on=schema.names, how="anti", nulls_equal=True), leaving])
        if changes.height:
            with self.lake.lock(self.name):
                self.table.checkout_latest()
                update = self.table.merge_insert(ROW_ID.name).when_matched_update_all()
                update.write_mode("rewrite_columns").execute(conform(changes, schema))
                self._merge_small_fragments()

    def _merge_small_fragments(self) -> None:
        """Each shard leaves a fragment, and a thousand of them slow a scan tenfold."""
        assert self.table is not None
        target = 16 * PAGE_ROWS
        if self.table.stats.dataset_stats(target // 2)["num_small_files"] > _MAX_SMALL_FRAGMENTS:
            self.table.optimize.compact_files(target_rows_per_fragment=target, num_threads=1)


def members(dataset: str, **equal: str) -> str:
    """The filter for the items that are now in a dataset."""
    return f"in_dataset AND {where(dataset=dataset, **equal)}"


def among(column: str, values: Sequence[str]) -> str:
    return f"`{column}` IN ({', '.join(map(quote, values))})" if len(values) else "false"


def matrix(column: pa.FixedSizeListArray) -> Floats:
    return column.flatten().to_numpy().reshape(len(column), column.type.list_size)
