"""A folder of Lance tables, which LanceDB opens as a database."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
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
_SLICE_ROWS = 32_768

Location = str | Path


@dataclass(frozen=True)
class Lake:
    path: Path

    @classmethod
    def open(cls, location: Location | None = None, *, create: bool = False) -> "Lake":
        """Open `location`, else $CLIPBIAS_LAKE, else ./lake."""
        named = str(location or os.environ.get("CLIPBIAS_LAKE") or "lake")
        if "://" in named:
            raise ClipbiasError(f"The lake must be a local folder, not {named}.")
        lake = cls(Path(named).expanduser().resolve())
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
        return lake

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

    def _create(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        found = {path.name for path in self.path.iterdir() if not path.name.startswith(".")}
        if MARKER not in found and found - {"locks", "lost+found"}:
            raise ClipbiasError(f"{self.path} holds other files and is not a lake. Pass --lake with a new folder.")
        with self.lock("tables"):
            draft = self.path / f".{MARKER}"
            draft.write_text(json.dumps({"format": FORMAT_VERSION}))
            draft.replace(self.path / MARKER)


def scan_frames(table: lance.LanceDataset, columns: list[str] | None, condition: str | None) -> Iterator[pl.DataFrame]:
    """The first frame is empty, so that the columns are known even where no row matches."""
    scanner = table.scanner(columns, condition, batch_size=_SLICE_ROWS, batch_readahead=2, fragment_readahead=1)
    yield pl.DataFrame(scanner.projected_schema.empty_table())
    count = 0
    for batch in scanner.to_batches():
        count += len(batch)
        yield pl.DataFrame(batch)
    if count > _SLICE_ROWS:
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
