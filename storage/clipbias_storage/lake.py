"""A folder of Lance tables, which LanceDB opens as a database."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import lance
import polars as pl
import pyarrow as pa
from filelock import FileLock

from clipbias.errors import ClipbiasError
from clipbias.memory import release_freed_memory
from clipbias_storage.schemas import TABLES

FORMAT_VERSION = 1
MARKER = "clipbias-lake.json"
SLICE_ROWS = 32_768
_writing: ContextVar[bool] = ContextVar("writing", default=False)

Location = str | Path


@dataclass(frozen=True)
class Lake:
    path: Path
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

    def table(self, name: str) -> lance.LanceDataset | None:
        """The table as it is now. Later writes by others do not show through this handle."""
        folder = self.path / f"{name}.lance"
        return lance.dataset(folder) if any(folder.glob("_versions/*.manifest")) else None

    def table_names(self, prefix: str) -> list[str]:
        return sorted(path.stem for path in self.path.glob(f"{prefix}*.lance") if self.table(path.stem) is not None)

    def ensure_table(self, name: str, schema: pa.Schema) -> lance.LanceDataset:
        with self.lock("tables"):
            table = self.table(name)
            if table is None:
                table = lance.write_dataset(schema.empty_table(), self.path / f"{name}.lance")
            return table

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

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Wait for other writers. The system drops the lock of a killed process; readers take none."""
        with FileLock(self.path / "locks" / hashlib.sha256(name.encode()).hexdigest()[:16]):
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Any number of runs may write at once, but none while `alone` is held."""
        if _writing.get():
            yield
            return
        own = FileLock(self.path / "locks" / f"writer-{secrets.token_hex(8)}")
        with self.lock("gate"):
            own.acquire()
        token = _writing.set(True)
        try:
            if self.purge_marker.exists():
                raise ClipbiasError("A `forget` was interrupted. Finish it first by running: clipbias forget")
            if self._forgets() != self._last_forget:
                raise ClipbiasError("Items were forgotten while this run was starting. Run it again.")
            yield
        finally:
            _writing.reset(token)
            own.release()
            Path(own.lock_file).unlink(missing_ok=True)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Wait for every run that is writing, and hold off new ones."""
        with self.lock("gate"):
            for writer in self.path.glob("locks/writer-*"):
                with FileLock(writer):
                    pass
                writer.unlink(missing_ok=True)
            yield

    @property
    def purge_marker(self) -> Path:
        return self.path / ".forgetting"

    def note_export(self, path: Path) -> None:
        """Remember a file outside the lake, so that `forget` can point to it."""
        if not path.resolve().is_relative_to(self.path):
            with suppress(OSError):  # Someone who may only read the lake can still export from it.
                self.append("exports", [pl.DataFrame({"path": [str(path.resolve())]})])

    def _forgets(self) -> int:
        table = self.table("forgotten")
        return 0 if table is None else table.count_rows()

    def _create(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        found = {path.name for path in self.path.iterdir() if not path.name.startswith(".")}
        if MARKER not in found and found - {"locks", "lost+found"}:
            raise ClipbiasError(f"{self.path} holds other files and is not a lake. Pass --lake with a new folder.")
        with self.lock("tables"):
            draft = self.path / f".{MARKER}"
            draft.write_text(json.dumps({"format": FORMAT_VERSION}))
            draft.replace(self.path / MARKER)


def _locate(location: Location | None) -> Path:
    named = str(location or os.environ.get("CLIPBIAS_LAKE") or "lake")
    if "://" in named:
        raise ClipbiasError(f"The lake must be a local folder, not {named}.")
    return Path(named).expanduser().resolve()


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
