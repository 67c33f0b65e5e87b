"""Readers of users' data. Each yields `Record`s."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage.sources.coco import read_coco_captions
from clipbias_storage.sources.folder import read_folder
from clipbias_storage.sources.manifest import read_manifest
from clipbias_storage.sources.record import Record

_GENERIC_NAMES = {"manifest", "captions", "metadata", "labels", "annotations", "data", "index", "images"}


def read_source(source: Path, *, layout: str | None = None, columns: Sequence[str] = ()) -> Iterator[Record]:
    if not source.exists():
        raise ClipbiasError(f"{source} does not exist. Name a CSV manifest, a COCO caption file or a folder.")
    if source.is_dir():
        if columns:
            raise UsageError(f"--column is for manifests, and {source} is a folder. Use --layout.")
        return read_folder(source, layout)
    if layout:
        raise UsageError(f"--layout is for folders, and {source.name} is a file. Use --column.")
    if source.suffix.lower() == ".json":
        return read_coco_captions(source)
    if source.suffix.lower() in (".csv", ".tsv", ".txt", ".tab", ".parquet", ""):
        return read_manifest(source, columns)
    raise ClipbiasError(
        f"{source.name} is not a kind of source that clipbias reads. "
        "Name a CSV or TSV manifest, a COCO caption file or a folder."
    )


def default_dataset_name(source: Path) -> str:
    """`staff/manifest.csv`, `staff/images`, `staff.csv` and `staff/` are all "staff"."""
    name = source.name if source.is_dir() else source.stem
    return source.parent.name or name if name.lower() in _GENERIC_NAMES else name
