"""Images that clipbias makes. They are files in the lake with a manifest, so they are embedded like any others."""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats
from clipbias_storage.items import digest
from clipbias_storage.lake import Lake
from clipbias_storage.runs import finished_runs

FOLDER = "generated"


@dataclass(frozen=True)
class Generated:
    """The folder of one generated dataset."""

    lake: Lake
    dataset: str

    @classmethod
    def claim(cls, lake: Lake, dataset: str) -> "Generated":
        """Refuse the name of a user's own dataset before any long work is done."""
        generated = cls(lake, dataset)
        runs = finished_runs(lake, job="embed", dataset=dataset)
        if dataset != dataset.strip() or not dataset or (runs and runs[0]["source"] != str(generated.manifest)):
            raise ClipbiasError(f"The name {dataset!r} is taken or empty. Give the new images another with --name.")
        return generated

    @property
    def folder(self) -> Path:
        return self.lake.path / FOLDER / digest(self.dataset)

    @property
    def manifest(self) -> Path:
        return self.folder / "manifest.parquet"

    def save(self, name: str, image: Image.Image, **notes: object) -> None:
        """A file is whole or absent, so a job can resume at the first one that it lacks."""
        draft, info = self._draft(), PngInfo()
        for key, value in notes.items():
            info.add_text(key, str(value))
        image.save(draft, "png", compress_level=1, pnginfo=info)
        draft.replace(self.folder / name)

    def save_array(self, name: str, array: Floats) -> None:
        draft = self._draft()
        with draft.open("wb") as stream:
            np.save(stream, array)
        draft.replace(self.folder / name)

    def listed(self) -> list[dict[str, str]]:
        return pl.read_parquet(self.manifest).to_dicts() if self.manifest.exists() else []

    def list_files(self, rows: Sequence[Mapping[str, Any]]) -> Path:
        """Add rows, each with a `file`, to the manifest. Call this under the lake's lock for the folder."""
        merged = {row["file"]: row for row in [*self.listed(), *rows]}
        return self.write_manifest(list(merged.values()))

    def write_manifest(self, rows: Sequence[Mapping[str, Any]]) -> Path:
        draft = self._draft()
        texts = [{name: None if value is None else str(value) for name, value in row.items()} for row in rows]
        pl.DataFrame(texts or {"file": []}, infer_schema_length=None).write_parquet(draft)
        draft.replace(self.manifest)
        return self.manifest

    def _draft(self) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / f".{os.getpid()}-{secrets.token_hex(4)}"
