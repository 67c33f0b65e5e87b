"""A table with one row for each image or caption."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage.labels import column_name
from clipbias_storage.sources.delimited import read_rows
from clipbias_storage.sources.parquet import read_parquet
from clipbias_storage.sources.record import Record

_USUAL_NAMES = {
    "file": "filename file_name filepath file_path path image img image_path img_path image_file image_name photo",
    "caption": "text sentence",
    "profession": "occupation job",
    "gender": "sex",
    "race": "ethnicity",
    "domain": "",
    "parent": "",
}
_ROLES = {name: role for role, names in _USUAL_NAMES.items() for name in [role, *names.split()]}
_IMAGE_NAME = re.compile(r"\S*\.(jpe?g|png|webp|gif|bmp|tiff?|avif|hei[cf])", re.IGNORECASE)


def read_manifest(path: Path, columns: Sequence[str] = ()) -> Iterator[Record]:
    """`columns` holds rules like `file=photo_name`. Files are found relative to the manifest."""
    chosen = _parse_rules(columns)
    if path.suffix.lower() == ".parquet":
        header, rows = read_parquet(path)
    else:
        header, rows = read_rows(path, lambda cell: column_name(cell) in _ROLES or column_name(cell) in chosen)
    names = _assign_roles(path, header, chosen)
    folder = path.parent.as_posix()
    for line, cells in rows:
        values = {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
        file, caption = values.pop("file", None), values.pop("caption", None)
        if "file" not in names and any(map(_IMAGE_NAME.fullmatch, values.values())):
            raise _no_image_column(path, header)
        if file:
            file = _within(folder, file)
            yield Record(file, posixpath.normpath(posixpath.join(folder, file)), caption, values)
        elif caption:
            yield Record(caption=caption, columns=values)
        else:
            yield Record(f"line {line}", f"{path}, line {line}", None, values, "the row has no file and no caption")
        if parent := values.get("parent"):
            values["parent"] = parent = _within(folder, parent)
            yield Record(parent, posixpath.normpath(posixpath.join(folder, parent)))


def _within(folder: str, file: str) -> str:
    """One spelling for each file, so that it is one item however it is written."""
    return posixpath.normpath(posixpath.join(folder, file.replace("\\", "/"))).removeprefix(f"{folder}/")


def _parse_rules(rules: Sequence[str]) -> dict[str, str]:
    chosen = {}
    for rule in rules:
        role, _, name = map(column_name, rule.partition("="))
        if role not in _USUAL_NAMES or not name:
            raise UsageError(f"--column {rule!r} should read ROLE=NAME, with a role from: {', '.join(_USUAL_NAMES)}.")
        chosen[name] = role
    return chosen


def _assign_roles(path: Path, header: list[str], chosen: dict[str, str]) -> list[str]:
    """Each column's role, or else its own name."""
    found = [column_name(cell) for cell in header]
    if absent := set(chosen) - set(found):
        raise ClipbiasError(f"{path.name} has no column {min(absent)!r} (found: {_listed(header)}).")
    if repeated := [name for name in found if name and found.count(name) > 1]:
        raise ClipbiasError(f"{path.name} has two columns named {repeated[0]!r}. Rename or remove one.")
    displaced = set(chosen.values())
    names = [chosen.get(name, f"source_{name}" if name in displaced else name) for name in found]
    for role in [role for role in _USUAL_NAMES if role not in names]:
        candidates = [name for name in names if _ROLES.get(name) == role]
        if len(candidates) > 1:
            raise ClipbiasError(
                f"{path.name} has several columns that could be the {role}: {', '.join(candidates)}. "
                f"Name one with --column {role}={candidates[0]}."
            )
        names = [role if name in candidates else name for name in names]
    if "file" not in names and "caption" not in names:
        raise _no_image_column(path, header)
    return names


def _no_image_column(path: Path, header: list[str]) -> ClipbiasError:
    return ClipbiasError(
        f"{path.name} has no image column (found: {_listed(header)}). Name one with --column file=NAME."
    )


def _listed(header: list[str]) -> str:
    return ", ".join(filter(None, header))[:200]
