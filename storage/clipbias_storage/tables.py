"""A folder of Lance tables, on a disk or on S3, which LanceDB opens as a database."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import lance
import numpy as np
import polars as pl
import pyarrow as pa
from filelock import FileLock

from clipbias.memory import release_freed_memory
from clipbias.vectors import Floats, Integers
from clipbias_storage import fencing, leases, s3
from clipbias_storage.places import Place, on_s3
from clipbias_storage.schemas import TABLES, WRITTEN_OUTSIDE_RUNS
from clipbias_storage.waiting import announced

if TYPE_CHECKING:
    import lancedb

SLICE_ROWS = 32_768
FRAGMENT_ROWS = 65_536
"""The most rows in one file, and so the most that removing one row rewrites."""
POSITION = "_rowoffset"
"""Where a row is in one version of its table."""


@dataclass(frozen=True)
class Tables:
    path: Place

    @property
    def uri(self) -> str:
        return str(self.path)

    def table(self, name: str) -> lance.LanceDataset | None:
        """The table as it is now. Later writes by others do not show through this handle."""
        try:
            table = lance.dataset(str(self.path / f"{name}.lance"), storage_options=self._storage_options)
        except ValueError as error:
            if re.match(r"Dataset at path .* was not found: Not found: .*_versions,", str(error)):
                return None
            raise
        leases.confirm_held()
        return table

    def database(self) -> "lancedb.DBConnection":
        import lancedb  # It takes nearly a second, which no other command should wait for.

        return lancedb.connect(self.uri, storage_options=self._storage_options)

    def last_commit(self, name: str) -> object:
        """Changes whenever the table does, and is quicker than opening it."""
        if not isinstance(self.path, Path):
            commits = s3.entries_under(self.path / f"{name}.lance" / "_versions").values()
            return frozenset((entry["name"], entry["ETag"]) for entry in commits)
        try:
            status = os.stat(folder := f"{self.path}/{name}.lance/_versions")  # noqa: PTH116 (pathlib takes longer)
        except FileNotFoundError:
            return None
        # Some disks keep time in steps of two seconds, so a young folder may change again and keep its time.
        commits_in = _commits_in if time.time() - status.st_mtime > 3 else _commits_in.__wrapped__
        return commits_in(folder, status.st_ino, status.st_mtime_ns)

    def table_bytes(self) -> int:
        if not isinstance(self.path, Path):
            return sum(entry["size"] for name, entry in s3.entries_under(self.path).items() if ".lance/" in name)
        return sum(path.stat().st_size for path in self.path.glob("*.lance/**/*") if path.is_file())

    def bytes_in_use(self) -> int:
        """Of the rows as they are now, without the files that only old versions have."""
        tables = filter(None, map(self.table, self.table_names()))
        files = (file for table in tables for part in table.get_fragments() for file in part.metadata.files)
        return sum(file.file_size_bytes or 0 for file in files)

    def table_names(self, prefix: str = "") -> list[str]:
        return sorted(path.stem for path in self.path.glob(f"{prefix}*.lance") if self.table(path.stem) is not None)

    def ensure_table(self, name: str, schema: pa.Schema) -> lance.LanceDataset:
        """A handle for one write. It is opened before the leases are confirmed, so any fence comes after it."""
        if (table := self.table(name)) is None:
            with self.lock("tables"):
                table = table if (table := self.table(name)) is not None else self.overwrite(name, schema, [])
        leases.confirm_held(surely=True)
        return table

    def overwrite(self, name: str, schema: pa.Schema, parts: Iterable[pl.DataFrame]) -> lance.LanceDataset:
        return lance.write_dataset(
            as_batches(parts, schema),
            str(self.path / f"{name}.lance"),
            mode="create" if self.table(name) is None else "overwrite",
            max_rows_per_file=FRAGMENT_ROWS,
            storage_options=self._storage_options,
        )

    def append(self, name: str, parts: Iterable[pl.DataFrame]) -> None:
        """Add rows to one of the fixed tables, in one commit. Columns that they lack are null."""
        with self.outside_runs(name):
            table = self.ensure_table(name, TABLES[name])
            table.insert(as_batches(parts, TABLES[name]), max_rows_per_file=FRAGMENT_ROWS)

    def outside_runs(self, name: str) -> AbstractContextManager[object]:
        """Hold this to write to a table that `alone` does not guard, or its new file may be taken for litter."""
        return self.lock(name) if name in WRITTEN_OUTSIDE_RUNS and not on_s3(self.path) else nullcontext()

    def scan(self, name: str, columns: list[str] | None = None, **equal: str) -> Iterator[pl.DataFrame]:
        """The rows of a fixed table whose columns have the given values, in one slice or more."""
        return scan_frames(self.table(name), TABLES[name], columns, where(**equal) or None)

    def read(self, name: str, columns: list[str] | None = None, **equal: str) -> pl.DataFrame:
        return pl.concat(self.scan(name, columns, **equal))

    def lock(self, name: str) -> AbstractContextManager[object]:
        """Wait for other writers. The lock of a killed process lapses; readers take none."""
        leases.confirm_held()
        return lock_at(self.path / "locks" / hashlib.sha256(name.encode()).hexdigest()[:16])

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Wait for every run that is writing, and hold off new ones."""
        with self.lock("gate"):
            self._outwait_writers()
            yield

    def fence(self, table: lance.LanceDataset) -> None:
        """Call this while `alone`, before dropping old versions. On a disk, a stalled writer keeps its lock."""
        if on_s3(self.path):
            fencing.fence(table)

    def _outwait_writers(self) -> None:
        """Hold the gate."""
        for writer in self.path.glob("locks/writer-*"):
            with lock_at(writer):
                pass
            writer.unlink(missing_ok=True)
        if not isinstance(self.path, Path):
            leases.drop_drafts(self.path)
            for path in self.path.glob("*.lance"):
                if (table := self.table(path.stem)) is not None:
                    self.fence(table)
            leases.taken_over.discard(self.path)

    @property
    def _storage_options(self) -> dict[str, str] | None:
        return s3.lance_options(self.path) if on_s3(self.path) else None


@lru_cache(maxsize=64)
def _commits_in(folder: str, *stamp: int) -> object:
    return *stamp, frozenset(path.name for path in Path(folder).iterdir())


def lock_at(path: Place) -> AbstractContextManager[object]:
    return _file_lock(path) if isinstance(path, Path) else leases.Lease(path)


@contextmanager
def _file_lock(path: Path) -> Iterator[None]:
    with announced(f"another job that is using the lake at {path.parents[1]}"):
        held = FileLock(path).acquire()
    with held:
        yield


def scan_frames(
    table: lance.LanceDataset | None, schema: pa.Schema, columns: Sequence[str] | None, condition: str | None = None
) -> Iterator[pl.DataFrame]:
    """The first frame is empty, so that the columns are known even where no row matches, or there is no table."""
    empty = pl.DataFrame(schema.empty_table()).with_columns(pl.lit(0, pl.UInt64).alias(POSITION))
    yield empty.select(columns := list(columns or schema.names))
    if table is None:
        return
    scanner = table.scanner(
        columns, condition, batch_size=SLICE_ROWS, batch_readahead=1, fragment_readahead=1, io_buffer_size=2**24
    )
    count = 0
    for batch in scanner.to_batches():
        count += len(batch)
        yield pl.DataFrame(batch)
    if count > SLICE_ROWS:
        release_freed_memory()


def rows_at(table: lance.LanceDataset, positions: Integers, columns: Sequence[str]) -> pa.Table:
    """Rows by their POSITION. Those that lie close together are read as one range, which is several times faster."""
    if not len(positions):
        return table.schema.empty_table().select(columns)
    first, span = int(positions.min()), int(positions.max() - positions.min()) + 1
    if span > 2 * len(positions):
        return table.take(positions.tolist(), list(columns))
    rows = table.scanner(list(columns), offset=first, limit=span, batch_size=span).to_table()
    return rows if span == len(positions) and (np.diff(positions) == 1).all() else rows.take(positions - first)


def vectors_at(table: lance.LanceDataset, positions: Integers) -> Floats:
    column = rows_at(table, positions, ["vector"])["vector"]
    vectors = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return vectors.flatten().to_numpy().reshape(len(vectors), vectors.type.list_size)


def conform(rows: pl.DataFrame, schema: pa.Schema) -> pa.Table:
    table = rows.select(name for name in schema.names if name in rows.columns).to_arrow()
    columns = [
        table[field.name].cast(field.type) if field.name in rows.columns else pa.nulls(rows.height, field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def as_batches(parts: Iterable[pl.DataFrame], schema: pa.Schema) -> pa.RecordBatchReader:
    batches = (batch for part in parts for batch in conform(part, schema).to_batches())
    return pa.RecordBatchReader.from_batches(schema, batches)


def quote(text: str) -> str:
    """A string literal for a Lance filter."""
    return "'" + text.replace("'", "''") + "'"


def where(**equal: str) -> str:
    return " AND ".join(f"`{column}` = {quote(value)}" for column, value in equal.items())


def among(column: str, values: Sequence[str]) -> str:
    return f"`{column}` IN ({', '.join(map(quote, values))})" if len(values) else "false"
