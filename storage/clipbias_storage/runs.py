"""Runs. Derived rows carry their run's id, and count only once its record has been written, last."""

import json
import platform
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import polars as pl

from clipbias.encoding.names import ModelSpec
from clipbias.errors import first_line
from clipbias.memory import release_freed_memory
from clipbias_storage.lake import SLICE_ROWS, Lake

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
    details: dict[str, Any] = field(default_factory=dict)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    id: str = field(init=False)

    def __post_init__(self) -> None:
        self.id = f"{self.started_at:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"

    def write(self, table: str, rows: pl.DataFrame | Sequence[Mapping[str, Any]], **constants: str) -> None:
        frame = rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows, infer_schema_length=None)
        if frame.height:
            self.stream(table, frame.iter_slices(SLICE_ROWS), **constants)

    def stream(self, table: str, parts: Iterable[pl.DataFrame], **constants: str) -> None:
        literals = {name: pl.lit(value) for name, value in {"run_id": self.id, **constants}.items()}
        self.lake.append(table, (part.with_columns(**literals) for part in parts if part.height))
        release_freed_memory()

    @contextmanager
    def recorded(self) -> Iterator["Run"]:
        """Publish the run if the block ends well, and otherwise note why it failed."""
        with self.lake.writing():
            try:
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
            "parameters": json.dumps(self.parameters, default=str),
            "details": json.dumps(self.details),
            "versions": json.dumps(versions),
            "started_at": self.started_at,
            "finished_at": datetime.now(UTC),
        }
        self.write("runs", [record])


def finished_runs(lake: Lake, **equal: str) -> list[dict[str, Any]]:
    """The records that match, newest first."""
    return lake.read("runs", None, status="finished", **equal).sort("finished_at", descending=True).to_dicts()
