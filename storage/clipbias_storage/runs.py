"""Runs. Derived rows carry their run's id, and count only once its record has been written, last."""

import json
import platform
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, is_dataclass
from datetime import UTC, datetime
from importlib import metadata
from itertools import chain
from typing import Any

import polars as pl

from clipbias.auditing.rows import frame_of
from clipbias.encoding.names import ModelSpec
from clipbias.errors import first_line
from clipbias.memory import release_freed_memory
from clipbias_storage.lake import Lake
from clipbias_storage.listings import Listing
from clipbias_storage.schemas import TABLES
from clipbias_storage.tables import SLICE_ROWS
from clipbias_storage.upkeep import upkeep_meanwhile

_PACKAGES = ("clipbias", "torch", "open_clip_torch", "pillow", "numpy", "pylance", "duckdb")


@dataclass
class Run:
    lake: Lake
    job: str
    model: ModelSpec
    dataset: str | None
    parameters: dict[str, Any]
    source: str | None = None
    items_run_id: str | None = None
    """The embed run whose items this run worked on."""
    listing: int | None = None
    """The number of the dataset's listing that it saw. By default, the present one when it starts."""
    details: dict[str, Any] = field(default_factory=dict)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    id: str = field(init=False)

    def __post_init__(self) -> None:
        self.id = f"{self.started_at:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"

    def write(self, table: str, rows: pl.DataFrame | Sequence[Any], **constants: str | None) -> None:
        """Rows are a frame, dataclasses or mappings. A column that the table lacks is an error."""
        if not isinstance(rows, pl.DataFrame):
            typed = rows and is_dataclass(rows[0])
            rows = frame_of(type(rows[0]), rows) if typed else pl.DataFrame(rows, infer_schema_length=None)
        if rows.height:
            self.stream(table, rows.iter_slices(SLICE_ROWS), **constants)

    def stream(self, table: str, parts: Iterable[pl.DataFrame], **constants: str | None) -> None:
        literals = {name: pl.lit(value) for name, value in {"run_id": self.id, **constants}.items()}
        checked = (_checked(table, part.with_columns(**literals)) for part in parts if part.height)
        if (first := next(checked, None)) is not None:  # Inside Lance, an error would lose its type.
            self.lake.append(table, chain([first], checked))
        release_freed_memory()

    @contextmanager
    def recorded(self) -> Iterator["Run"]:
        """Publish the run if the block ends well, and otherwise note why it failed."""
        with self.lake.writing():
            if self.dataset and self.listing is None:
                self.listing = Listing.of(self.lake, self.dataset).number
            try:
                with upkeep_meanwhile(self.lake):
                    yield self
            except Exception as error:
                self.details["error"] = first_line(error)
                with suppress(OSError):  # On a full disk, the first error is the one to report.
                    self._record("failed")
                raise
            self._record("finished")

    def _record(self, status: str) -> None:
        versions = {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES}
        record = {
            "job": self.job,
            "status": status,
            "dataset": self.dataset,
            "model": self.model.name,
            "encoder": self.model.key,
            "source": self.source,
            "items_run_id": self.items_run_id,
            "listing": self.listing,
            "parameters": json.dumps(self.parameters, default=str),
            "details": json.dumps(self.details),
            "versions": json.dumps(versions),
            "started_at": self.started_at,
            "finished_at": datetime.now(UTC),
        }
        self.write("runs", [record])


def stored_columns(table: str, rows: pl.DataFrame) -> pl.DataFrame:
    """For a working frame that has more columns than its table, on purpose."""
    return rows.select(name for name in rows.columns if name in TABLES[table].names)


def _checked(table: str, rows: pl.DataFrame) -> pl.DataFrame:
    if unknown := set(rows.columns) - set(TABLES[table].names):
        raise TypeError(f"Table {table} has no column {', '.join(sorted(unknown))}.")
    return rows


def finished_runs(lake: Lake, **equal: str) -> list[dict[str, Any]]:
    """The records that match, newest first."""
    return lake.read("runs", None, status="finished", **equal).sort("finished_at", descending=True).to_dicts()
