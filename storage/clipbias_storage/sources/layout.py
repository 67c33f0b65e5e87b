"""Labels that are spelt out in a file's path."""

import re
import unicodedata

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage.labels import GENDER_SPELLINGS, column_name, tidy
from clipbias_storage.sources.record import Record, Records
from clipbias_storage.sources.roles import Roles


class Layout:
    """`{name}` takes a label from part of a name, `*` skips part of a name, and `**/` skips any folders.

    Without a `layout`, it changes nothing.
    """

    def __init__(self, layout: str | None, roles: Roles) -> None:
        self.layout, self._roles = layout, roles
        self._fitted, self._misfit = False, ""
        if layout:
            parts = re.split(r"(\{[^{}]+\}|\*\*/?|\*)", _plain(layout.replace("\\", "/")))
            self._names = [column_name(part[1:-1]) for part in parts[1::2] if part.startswith("{")]
            if not self._names or len(set(self._names)) < len(self._names):
                raise UsageError(
                    f"The layout {layout!r} must name each label once, like '{{profession}}/{{gender}}/*'."
                )
            self._readings = [_compile(parts, field) for field in ("([^/]+)", "([^/]+?)")]

    def label(self, record: Record, *paths: str) -> Record:
        """By the first of `paths` that fits."""
        if not self.layout:
            return record
        if labels := next(filter(None, map(self._labels, paths)), None):
            record.columns, self._fitted = record.columns | self._roles.of_layout(labels), True
        else:
            record.problem = record.problem or f"path does not fit the layout {self.layout}"
            self._misfit = self._misfit or paths[0]
        return record

    def label_all(self, records: Records, path: str | None = None) -> Records:
        """Each by its own path. With a `path`, only those that have no name, by that."""
        if not self.layout:
            return records
        rows = zip(records, records.rows["named"], strict=True)
        return records.relabelled(
            [record if path and named else self.label(record, path or record.path or "") for record, named in rows]
        )

    def check_used(self) -> None:
        if self._misfit and not self._fitted:
            raise UsageError(f"--layout {self.layout} fits no image's path. The first is {self._misfit}.")

    def _labels(self, path: str) -> dict[str, str] | None:
        matches = [reading.fullmatch(_plain(path)) for reading in self._readings]
        readings = [dict(zip(self._names, groups, strict=True)) for groups in {m.groups() for m in matches if m}]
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


def _plain(path: str) -> str:
    return unicodedata.normalize("NFC", path).removeprefix("./")


def _compile(parts: list[str], field: str) -> re.Pattern[str]:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
    pieces = [wildcards.get(part, field) if index % 2 else re.escape(part) for index, part in enumerate(parts)]
    if parts[-1] == "" and parts[-2].startswith("{"):  # A closing label leaves out the file's extension.
        pieces.append(r"\.[^./]+")
    return re.compile("".join(pieces), re.IGNORECASE | re.DOTALL)
