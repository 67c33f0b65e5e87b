"""Images that clipbias makes. They are files in the lake with a manifest, so they are embedded like any others."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats
from clipbias_storage.items import digest
from clipbias_storage.lake import Lake
from clipbias_storage.places import Place, write_whole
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
    def folder(self) -> Place:
        return self.lake.path / FOLDER / digest(self.dataset)

    @property
    def manifest(self) -> Place:
        return self.folder / "manifest.parquet"

    def names(self) -> set[str]:
        return {path.name for path in self.folder.glob("*")}

    def save(self, name: str, image: Image.Image, **notes: object) -> None:
        """A file is whole or absent, so a job can resume at the first one that it lacks."""
        info = PngInfo()
        for key, value in notes.items():
            info.add_text(key, str(value))
        self._write(name, lambda stream: image.save(stream, "png", compress_level=1, pnginfo=info))

    def save_array(self, name: str, array: Floats) -> None:
        self._write(name, lambda stream: np.save(stream, array))

    def open(self, name: str) -> io.BytesIO:
        return io.BytesIO((self.folder / name).read_bytes())

    def listed(self) -> list[dict[str, str]]:
        return pl.read_parquet(self.open(self.manifest.name)).to_dicts() if self.manifest.exists() else []

    def list_files(self, rows: Sequence[Mapping[str, Any]]) -> str:
        """Add rows, each with a `file`, to the manifest. Call this under the lake's lock for the folder."""
        merged = {row["file"]: row for row in [*self.listed(), *rows]}
        self.write_manifest(list(merged.values()))
        return str(self.manifest)

    def write_manifest(self, rows: Sequence[Mapping[str, Any]]) -> None:
        texts = [{name: None if value is None else str(value) for name, value in row.items()} for row in rows]
        self._write(self.manifest.name, pl.DataFrame(texts or {"file": []}, infer_schema_length=None).write_parquet)

    def _write(self, name: str, write: Callable[[io.BytesIO], object]) -> None:
        write(stream := io.BytesIO())
        write_whole(self.folder / name, stream.getvalue())
