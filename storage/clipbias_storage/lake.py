"""A folder of Lance tables, on a disk or on S3, which LanceDB opens as a database."""

import hashlib
import json
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import lance
import polars as pl
import pyarrow as pa
from filelock import FileLock

from clipbias.errors import ClipbiasError
from clipbias.memory import release_freed_memory
from clipbias_storage import leases, s3
from clipbias_storage.places import Location, Place, locate, on_s3, write_whole
from clipbias_storage.schemas import TABLES

FORMAT_VERSION = 1
MARKER = "clipbias-lake.json"
SLICE_ROWS = 32_768
_writing: ContextVar[frozenset["Lake"]] = ContextVar("writing", default=frozenset())


@dataclass(frozen=True)
class Lake:
    path: Place
    _last_forget: int | None = field(default=None, compare=False)

    @staticmethod
    def exists(location: Location | None = None) -> bool:
        return (_locate(location) / MARKER).exists()

    @classmethod
    def open(cls, location: Location | None = None, *, create: bool = False) -> "Lake":
        """Open `location`, else $CLIPBIAS_LAKE, else ./lake."""
        lake = cls(_locate(location))
        marker = lake.path / MARKER
        if not marker.exists():
            if not create:
                raise ClipbiasError(f"There is no lake at {lake.path}. Run `clipbias embed` first, or pass --lake.")
            lake._create()
        try:
            version = int(json.loads(marker.read_bytes())["format"])
        except (ValueError, KeyError, TypeError):
            raise ClipbiasError(f"{marker} is damaged: it should give the lake's format version.") from None
        if version > FORMAT_VERSION:
            raise ClipbiasError(
                f"The lake at {lake.path} has format {version}, and this clipbias reads up to {FORMAT_VERSION}. "
                "Upgrade clipbias."
            )
        return cls(lake.path, lake._forgets())

    @property
    def uri(self) -> str:
        return str(self.path)

    def table(self, name: str) -> lance.LanceDataset | None:
        """The table as it is now. Later writes by others do not show through this handle."""
        leases.confirm_held()
        try:
            return lance.dataset(str(self.path / f"{name}.lance"), storage_options=self._storage_options)
        except ValueError as error:
            if re.match(r"Dataset at path .* was not found: Not found: .*_versions,", str(error)):
                return None
            raise

    def last_commit(self, name: str) -> object:
        """Changes whenever the table does, and is quicker than opening it."""
        commits = self.path / f"{name}.lance" / "_versions"
        if not isinstance(commits, Path):
            return frozenset((entry["name"], entry["ETag"]) for entry in s3.entries_under(commits).values())
        return commits.exists() and (commits.stat().st_ino, commits.stat().st_mtime_ns)

    def table_bytes(self) -> int:
        if not isinstance(self.path, Path):
            return sum(entry["size"] for name, entry in s3.entries_under(self.path).items() if ".lance/" in name)
        return sum(path.stat().st_size for path in self.path.glob("*.lance/**/*") if path.is_file())

    def table_names(self, prefix: str) -> list[str]:
        return sorted(path.stem for path in self.path.glob(f"{prefix}*.lance") if self.table(path.stem) is not None)

    def ensure_table(self, name: str, schema: pa.Schema) -> lance.LanceDataset:
        if (table := self.table(name)) is not None:
            return table
        with self.lock("tables"):
            if (table := self.table(name)) is not None:
                return table
            folder = str(self.path / f"{name}.lance")
            return lance.write_dataset(schema.empty_table(), folder, storage_options=self._storage_options)

    def append(self, name: str, parts: Iterable[pl.DataFrame]) -> None:
        """Add rows to one of the fixed tables, in one commit. Columns that they lack are null."""
        batches = (batch for part in parts for batch in conform(part, TABLES[name]).to_batches())
        self.ensure_table(name, TABLES[name]).insert(pa.RecordBatchReader.from_batches(TABLES[name], batches))

    def scan(self, name: str, columns: list[str] | None = None, **equal: str) -> Iterator[pl.DataFrame]:
        """The rows of a fixed table whose columns have the given values, in one slice or more."""
        table = self.table(name)
        if table is None:
            return iter([pl.DataFrame(TABLES[name].empty_table()).select(columns or pl.all())])
        return scan_frames(table, columns, where(**equal) or None)

    def read(self, name: str, columns: list[str] | None = None, **equal: str) -> pl.DataFrame:
        return pl.concat(self.scan(name, columns, **equal))

    def lock(self, name: str) -> AbstractContextManager[object]:
        """Wait for other writers. The lock of a killed process lapses; readers take none."""
        leases.confirm_held()
        return _lock_at(self.path / "locks" / hashlib.sha256(name.encode()).hexdigest()[:16])

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Any number of runs may write at once, but none while `alone` is held."""
        if self in _writing.get():
            yield
            return
        own = self.path / "locks" / f"writer-{secrets.token_hex(8)}"
        with ExitStack() as stack:
            stack.callback(own.unlink, missing_ok=True)
            with self.lock("gate"):
                stack.enter_context(_lock_at(own))
            stack.callback(_writing.reset, _writing.set(_writing.get() | {self}))
            if self.purge_marker.exists():
                raise ClipbiasError("A `forget` was interrupted. Finish it first by running: clipbias forget")
            if self._forgets() != self._last_forget:
                raise ClipbiasError("Items were forgotten while this run was starting. Run it again.")
            yield

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Wait for every run that is writing, and hold off new ones."""
        with self.lock("gate"):
            for writer in self.path.glob("locks/writer-*"):
                with _lock_at(writer):
                    pass
                writer.unlink(missing_ok=True)
            yield

    @property
    def purge_marker(self) -> Place:
        return self.path / ".forgetting"

    def note_export(self, path: Place) -> None:
        """Remember a file that `forget` would not remove, so that it can point to it."""
        if str(path.resolve().parent) != str(self.path / "reports"):
            with suppress(OSError):  # Someone who may only read the lake can still export from it.
                self.append("exports", [pl.DataFrame({"path": [str(path.resolve())]})])

    @property
    def _storage_options(self) -> dict[str, str] | None:
        return s3.lance_options() if on_s3(self.path) else None

    def _forgets(self) -> int:
        table = self.table("forgotten")
        return 0 if table is None else table.count_rows()

    def _create(self) -> None:
        found = {path.name for path in self.path.glob("*") if not path.name.startswith(".")}
        if MARKER not in found and found - {"locks", "lost+found"}:
            raise ClipbiasError(f"{self.path} holds other files and is not a lake. Pass --lake with a new folder.")
        with self.lock("tables"):
            write_whole(self.path / MARKER, json.dumps({"format": FORMAT_VERSION}).encode())


def _locate(location: Location | None) -> Place:
    path = locate(location or os.environ.get("CLIPBIAS_LAKE") or "lake").resolve()
    if on_s3(path):
        s3.check_reachable(path)
    return path


def _lock_at(path: Place) -> AbstractContextManager[object]:
    return FileLock(path) if isinstance(path, Path) else leases.Lease(path)


def scan_frames(table: lance.LanceDataset, columns: list[str] | None, condition: str | None) -> Iterator[pl.DataFrame]:
    """The first frame is empty, so that the columns are known even where no row matches."""
    scanner = table.scanner(
        columns, condition, batch_size=SLICE_ROWS, batch_readahead=1, fragment_readahead=1, io_buffer_size=2**24
    )
    yield pl.DataFrame(scanner.projected_schema.empty_table())
    count = 0
    for batch in scanner.to_batches():
        count += len(batch)
        yield pl.DataFrame(batch)
    if count > SLICE_ROWS:
        release_freed_memory()


def conform(rows: pl.DataFrame, schema: pa.Schema) -> pa.Table:
    table = rows.to_arrow()
    columns = [
        table[field.name].cast(field.type) if field.name in rows.columns else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def quote(text: str) -> str:
    """A string literal for a Lance filter."""
    return "'" + text.replace("'", "''") + "'"


def where(**equal: str) -> str:
    return " AND ".join(f"`{column}` = {quote(value)}" for column, value in equal.items())
