"""Images that clipbias makes. They are files in the lake with a manifest, so they are embedded like any others."""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from PIL import Image

from clipbias_storage.items import digest
from clipbias_storage.lake import Lake

FOLDER = "generated"


@dataclass(frozen=True)
class Generated:
    """The folder of one generated dataset."""

    lake: Lake
    dataset: str

    @property
    def folder(self) -> Path:
        return self.lake.path / FOLDER / digest(self.dataset)

    @property
    def manifest(self) -> Path:
        return self.folder / "manifest.parquet"

    def save(self, name: str, image: Image.Image) -> None:
        """A file is whole or absent, so a job can resume at the first one that it lacks."""
        draft = self._draft()
        image.save(draft, "png", compress_level=1)
        draft.replace(self.folder / name)

    def listed(self) -> list[dict[str, str]]:
        return pl.read_parquet(self.manifest).to_dicts() if self.manifest.exists() else []

    def list_files(self, rows: Sequence[Mapping[str, Any]]) -> Path:
        """Add rows, each with a `file`, to the manifest. Call this under the lake's lock for the folder."""
        merged = {row["file"]: row for row in [*self.listed(), *rows]}
        draft = self._draft()
        texts = [
            {name: None if value is None else str(value) for name, value in row.items()} for row in merged.values()
        ]
        pl.DataFrame(texts, infer_schema_length=None).write_parquet(draft, compression="uncompressed")
        draft.replace(self.manifest)
        return self.manifest

    def _draft(self) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / f".{os.getpid()}-{secrets.token_hex(4)}"
