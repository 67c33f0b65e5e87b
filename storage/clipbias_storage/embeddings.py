"""One encoder's raw vectors: one for each content, whichever items have it. It holds no path and no label."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl
import pyarrow as pa
from lance import LanceOperation
from lance.fragment import FragmentMetadata, write_fragments

from clipbias.cores import on_all_cores
from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats, Integers
from clipbias_storage import leases
from clipbias_storage.index import files_of, update_index
from clipbias_storage.schemas.items import vectors_schema
from clipbias_storage.tables import FRAGMENT_ROWS, Tables, conform, rows_at, scan_frames, vectors_at

TABLE_PREFIX = "vectors_"
PAGE_ROWS = 4096
KEY = "content_key"
VECTOR_COLUMNS = tuple(vectors_schema(1).names[1:-1])
"""What is known of a vector besides its key."""
INDEX_FROM_ROWS = 20_000
_MAX_SMALL_FRAGMENTS = 16
_SUPERSEDES = (
    "target.content_hash != source.content_hash OR target.decoding_version != source.decoding_version "
    "OR (source.precision = 'float32' AND target.precision != 'float32')"
)


class Embeddings:
    """Reads see the table as it was when this was made, plus this object's own writes."""

    def __init__(self, lake: Tables, encoder: str) -> None:
        self.lake, self.name = lake, TABLE_PREFIX + encoder
        self.table = lake.table(self.name)

    @classmethod
    def of_every_encoder(cls, lake: Tables) -> list["Embeddings"]:
        return [cls(lake, name.removeprefix(TABLE_PREFIX)) for name in lake.table_names(TABLE_PREFIX)]

    @property
    def dim(self) -> int | None:
        return None if self.table is None else self.table.schema.field("vector").type.list_size

    def scan(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        return scan_frames(self.table, vectors_schema(1), columns)

    def describe(self, columns: Sequence[str] = (KEY, *VECTOR_COLUMNS)) -> pl.DataFrame:
        return pl.concat(self.scan(columns))

    def rows_at(self, positions: Integers, columns: Sequence[str]) -> pa.Table:
        if self.table is None:
            return vectors_schema(1).empty_table().select(columns)
        return rows_at(self.table, positions, columns)

    def take(self, positions: Integers) -> Floats:
        return np.empty((0, 1), np.float32) if self.table is None else vectors_at(self.table, positions)

    def add(self, rows: pl.DataFrame, vectors: Floats) -> None:
        """A content that has a vector keeps it, unless this one is more precise or of another picture."""
        schema = self._schema(vectors.shape[1])
        if not np.isfinite(vectors).all():
            raise ClipbiasError("A vector that is not finite cannot be stored.")
        self.table = self.lake.ensure_table(self.name, schema)
        merge = self.table.merge_insert(KEY).when_matched_update_all(_SUPERSEDES).when_not_matched_insert_all()
        merge.execute(_with_vectors(rows, vectors, schema))

    def add_many(self, rows: pl.DataFrame, read: Callable[[pl.DataFrame], Floats], dim: int) -> None:
        """Like `add`, in one commit and bounded memory. `read` gives some rows' vectors, which must be finite."""
        schema = self._schema(dim)

        def write(part: pl.DataFrame) -> list[FragmentMetadata]:
            pages = (_with_vectors(page, read(page), schema) for page in part.iter_slices(PAGE_ROWS))
            batches = pa.RecordBatchReader.from_batches(schema, (each for page in pages for each in page.to_batches()))
            return write_fragments(batches, table)

        with self.lake.lock(self.name):
            table = self.table = self.lake.ensure_table(self.name, schema)
            if self.lake.path in leases.taken_over:  # Its last holder may yet add the same keys.
                self.lake.fence(table)
            known = rows[KEY].hash().is_in(pl.concat(part[KEY].hash() for part in self.scan([KEY])).implode())
            if written := list(chain(*on_all_cores(write, rows.filter(~known).iter_slices(FRAGMENT_ROWS)))):
                self.table = table.commit(table, LanceOperation.Append(written), table.version)
        for page in rows.filter(known).iter_slices(4 * PAGE_ROWS):
            self.add(page, read(page))

    def tidy(self) -> None:
        """Merge the fragments that shards leave, and bring the index up to date."""
        if self.table is None:
            return
        with self.lake.lock(self.name):
            table = self.table = self.lake.ensure_table(self.name, self.table.schema)
            if table.stats.dataset_stats(FRAGMENT_ROWS // 2)["num_small_files"] > _MAX_SMALL_FRAGMENTS:
                table.optimize.compact_files(target_rows_per_fragment=FRAGMENT_ROWS, num_threads=1)
            files = files_of(table) if table.count_rows() >= INDEX_FROM_ROWS else {}
            large = {file: rows for file, rows in files.items() if len(rows) >= INDEX_FROM_ROWS // 10}
            update_index(self.lake, self.name.removeprefix(TABLE_PREFIX), table, large)

    def _schema(self, dim: int) -> pa.Schema:
        if self.dim not in (None, dim):
            raise ClipbiasError(f"This model gives {dim} numbers, and its stored vectors have {self.dim}.")
        return vectors_schema(dim)


def _with_vectors(rows: pl.DataFrame, vectors: Floats, schema: pa.Schema) -> pa.Table:
    """Float32 vectors are not copied."""
    column = pa.FixedSizeListArray.from_arrays(np.asarray(vectors, np.float32).ravel(), vectors.shape[1])
    described = conform(rows, schema.remove(schema.get_field_index("vector")))
    return pa.table([*described.columns, column], schema=schema)


def beside(parts: Iterable[pl.DataFrame], further: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Give each slice of a scan its share of columns that were worked out for all of the rows."""
    start = 0
    for part in parts:
        yield part.hstack(further.slice(start, part.height))
        start += part.height
