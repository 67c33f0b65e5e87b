"""A folder of images, labelled by the names of its subfolders and files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage.labels import GENDER_SPELLINGS, column_name, tidy
from clipbias_storage.lake import MARKER
from clipbias_storage.sources.record import Record

_SIDECARS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".xmp", ".md", ".html", ".db", ".ini", ".aae")


def read_folder(folder: Path, layout: str | None) -> Iterator[Record]:
    pattern = _Layout(layout) if layout else None
    for path in _files(folder):
        # A name that is not valid text cannot be stored, but can be shown.
        shown = os.fsencode(path).decode(errors="backslashreplace")
        record = Record(shown, f"{folder}/{shown}")
        columns = pattern.labels(shown) if pattern else {}
        if shown != path:
            record.problem = "file name is not UTF-8"
        elif columns is None:
            record.problem = f"path does not fit the layout {layout}"
        record.columns = columns or {}
        yield record


def _files(folder: Path) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise ClipbiasError(f"{error.filename} cannot be listed: {error.strerror}.")

    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        here = Path(parent)
        loops = here.is_symlink() and any(above.resolve().is_relative_to(here.resolve()) for above in here.parents)
        if loops or MARKER in files:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        prefix = "" if here == folder else f"{here.relative_to(folder).as_posix()}/"
        for name in sorted(files):
            if not name.startswith(".") and not name.lower().endswith(_SIDECARS):
                yield prefix + name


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
