"""A folder of images, labelled by their paths or by the manifests, sidecar files and shards among them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage import s3
from clipbias_storage.labels import GENDER_SPELLINGS, column_name, tidy
from clipbias_storage.lake import MARKER
from clipbias_storage.places import Place
from clipbias_storage.sources.manifest import read_manifest
from clipbias_storage.sources.record import Record
from clipbias_storage.sources.roles import Roles
from clipbias_storage.sources.samples import read_shard, sample_record
from clipbias_storage.sources.tables import holds_images

_SIDECARS = (
    ".txt",
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".xml",
    ".xmp",
    ".md",
    ".html",
    ".db",
    ".ini",
    ".aae",
    ".parquet",
    ".xlsx",
    ".npy",
)
_HIDDEN = (".", "__MACOSX")
_HUGGING_FACE_MANIFESTS = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def read_folder(folder: Place, layout: str | None, roles: Roles) -> Iterator[Record]:
    pattern, paths = (
        _Layout(layout) if layout else None,
        list(_files(folder) if isinstance(folder, Path) else _objects(folder)),
    )
    present = set(paths)
    for path in paths:
        name = path.rpartition("/")[2].lower()
        if name in _HUGGING_FACE_MANIFESTS or (name.endswith(".parquet") and holds_images(folder / path)):
            yield from read_manifest(folder / path, roles, root=folder)
        elif name.endswith(".tar"):
            yield from read_shard(folder / path, f"{path}/", roles)
        elif not name.endswith(_SIDECARS):
            yield _image(folder, path, present, pattern, roles)


def _image(folder: Place, path: str, present: set[str], pattern: "_Layout | None", roles: Roles) -> Record:
    # A name that is not valid text cannot be stored, but can be shown.
    shown, stem = os.fsencode(path).decode(errors="backslashreplace"), path.rpartition(".")[0]
    record = Record(shown, uri := f"{str(folder).rstrip('/')}/{shown}")
    if f"{stem}.json" in present:
        sidecars = {
            kind: (folder / f"{stem}.{kind}").read_bytes() for kind in ("json", "txt") if f"{stem}.{kind}" in present
        }
        record = sample_record(shown, uri, sidecars, roles)
    labels = pattern.labels(shown) if pattern else {}
    if shown != path:
        record.problem = "file name is not UTF-8"
    elif pattern and labels is None:
        record.problem = f"path does not fit the layout {pattern.layout}"
    record.columns |= roles.of_layout(labels or {})
    return record


def _files(folder: Path) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise ClipbiasError(f"{error.filename} cannot be listed: {error.strerror}.")

    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        here = Path(parent)
        loops = here.is_symlink() and any(above.resolve().is_relative_to(here.resolve()) for above in here.parents)
        if loops or MARKER in files:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith(_HIDDEN))
        prefix = "" if here == folder else f"{here.relative_to(folder).as_posix()}/"
        for name in sorted(files):
            if not name.startswith("."):
                yield prefix + name


def _objects(folder: Place) -> list[str]:
    """What `_files` would give for a copy on a disk."""
    paths = sorted(s3.entries_under(folder), key=lambda path: (path.split("/")[:-1], path))
    lakes = tuple(path.removesuffix(MARKER) for path in paths if path.rpartition("/")[2] == MARKER)
    shown = (path for path in paths if not any(part.startswith(_HIDDEN) for part in path.split("/")))
    return [path for path in shown if not path.startswith(lakes)]


class _Layout:
    """`{name}` takes a label from part of a name, `*` skips part of a name, and `**/` skips any folders."""

    def __init__(self, layout: str) -> None:
        self.layout = layout
        parts = re.split(r"(\{[^{}]+\}|\*\*/?|\*)", layout.replace("\\", "/").removeprefix("./"))
        self.names = [column_name(part[1:-1]) for part in parts[1::2] if part.startswith("{")]
        if not self.names or len(set(self.names)) < len(self.names):
            raise UsageError(f"The layout {layout!r} must name each label once, like '{{profession}}/{{gender}}/*'.")
        self.readings = [self._compile(parts, field) for field in ("([^/]+)", "([^/]+?)")]

    def labels(self, path: str) -> dict[str, str] | None:
        matches = [reading.fullmatch(path) for reading in self.readings]
        readings = [dict(zip(self.names, groups, strict=True)) for groups in {m.groups() for m in matches if m}]
        if len(readings) > 1:
            # In middle_eastern_female only one split leaves a gender.
            sensible = [reading for reading in readings if tidy(reading.get("gender", "")) in GENDER_SPELLINGS]
            if len(sensible) != 1:
                raise ClipbiasError(
                    f"The layout {self.layout} reads {path} in two ways: {readings[0]} or {readings[1]}. "
                    "Rename the folder, or list the files in a manifest."
                )
            readings = sensible
        return readings[0] if readings else None

    @staticmethod
    def _compile(parts: list[str], field: str) -> re.Pattern[str]:
        wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
        pieces = [wildcards.get(part, field) if index % 2 else re.escape(part) for index, part in enumerate(parts)]
        if parts[-1] == "" and parts[-2].startswith("{"):  # A closing label leaves out the file's extension.
            pieces.append(r"\.[^./]+")
        return re.compile("".join(pieces), re.IGNORECASE | re.DOTALL)
