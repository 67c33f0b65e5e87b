"""One encoder's table of items and their raw vectors.

A row is an item with one content at one precision. Rows are written outside their dataset, and a single
commit then switches `in_dataset`, so readers see a dataset before a run or after it, never halfway.
Rows that leave a dataset stay in the table, where their vectors can be reused.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from clipbias.cores import on_all_cores
from clipbias.errors import ClipbiasError
from clipbias.memory import release_freed_memory
from clipbias.vectors import Floats
from clipbias_storage.lake import Lake, conform, quote, scan_frames, where
from clipbias_storage.schemas import DESCRIPTION, ROW_ID, embeddings_schema

TABLE_PREFIX = "embeddings_"
PAGE_ROWS = 4096
POSITION = "_rowoffset"
ITEM_COLUMNS = tuple(embeddings_schema(1).names[:-1])
_MAX_SMALL_FRAGMENTS = 32


class Embeddings:
    """Reads see the table as it was when this was made, plus this object's own writes."""

    def __init__(self, lake: Lake, encoder: str) -> None:
        self.lake, self.name = lake, TABLE_PREFIX + encoder
        self.table = lake.table(self.name)

    @property
    def dim(self) -> int | None:
        return None if self.table is None else self.table.schema.field("vector").type.list_size

    def scan(self, condition: str | None, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Rows without their vectors, a slice at a time, in the order that `pages` gives them."""
        if self.table is None:
            empty = pl.DataFrame(embeddings_schema(1).empty_table()).with_row_index(POSITION)
            return iter([empty.select(columns)])
        return scan_frames(self.table, list(columns), condition)

    def describe(self, condition: str | None = None, columns: Sequence[str] = ITEM_COLUMNS) -> pl.DataFrame:
        return pl.concat(self.scan(condition, columns))

    def narrow(self, condition: str, *columns: pl.Expr) -> pl.DataFrame:
        """Like `describe`, but computing `columns` on the way, so that long strings are never all in memory."""
        needed = {name for column in columns for name in column.meta.root_names()}
        return pl.concat(part.select(columns) for part in self.scan(condition, sorted(needed)))

    def rows_at(self, positions: Sequence[int], columns: Sequence[str]) -> pl.DataFrame:
        """Rows by their POSITION, which holds only until this object next writes."""
        return pl.DataFrame(self._take(positions, list(columns)))

    def pages(self, condition: str) -> Iterator[tuple[slice, Floats]]:
        """Stream vectors in bounded memory, each page with its place among the rows of `describe`."""
        if self.table is None:
            return
        batches = self.table.to_batches(
            ["vector"],
            filter=condition,
            batch_size=PAGE_ROWS,
            batch_readahead=2,
            fragment_readahead=1,
            io_buffer_size=2**25,
        )
        start = 0
        for batch in batches:
            yield slice(start, start + len(batch)), matrix(batch["vector"])
            start += len(batch)
        release_freed_memory()

    def measure(self, condition: str, work: Callable[[Floats], Floats]) -> Floats:
        """Apply `work` to every page of vectors, and join the results."""
        return np.concatenate(list(on_all_cores(lambda page: work(page[1]), self.pages(condition))))

    def take(self, positions: Sequence[int]) -> Floats:
        """Vectors by their POSITION."""
        return matrix(self._take(positions, ["vector"])["vector"].combine_chunks())

    def _take(self, positions: Sequence[int], columns: list[str]) -> pa.Table:
        assert self.table is not None
        return (
            self.table.take(positions, columns) if len(positions) else self.table.schema.empty_table().select(columns)
        )

    def add(self, rows: pl.DataFrame, vectors: Floats) -> None:
        """Store rows outside their dataset. Adding a row again changes nothing."""
        if not np.isfinite(vectors).all():
            raise ClipbiasError("A vector that is not finite cannot be stored.")
        if self.dim not in (None, vectors.shape[1]):
            raise ClipbiasError(f"This model gives {vectors.shape[1]} numbers, and its stored vectors have {self.dim}.")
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
        target = 32 * PAGE_ROWS
        if self.table.stats.dataset_stats(target // 2)["num_small_files"] > _MAX_SMALL_FRAGMENTS:
            self.table.optimize.compact_files(target_rows_per_fragment=target, num_threads=1)


def members(dataset: str, **equal: str) -> str:
    """The filter for the items that are now in a dataset."""
    return f"in_dataset AND {where(dataset=dataset, **equal)}"


def among(column: str, values: Sequence[str]) -> str:
    return f"`{column}` IN ({', '.join(map(quote, values))})" if len(values) else "false"


def matrix(column: pa.FixedSizeListArray) -> Floats:
    return column.flatten().to_numpy().reshape(len(column), column.type.list_size)


def beside(parts: Iterable[pl.DataFrame], further: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Give each slice of a scan its share of columns that were worked out for all of the rows."""
    start = 0
    for part in parts:
        yield part.hstack(further.slice(start, part.height))
        start += part.height
