"""A table with one row for each image or caption."""

import posixpath
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from clipbias.errors import ClipbiasError
from clipbias_storage.files import Member
from clipbias_storage.places import S3, Place, on_s3, readable
from clipbias_storage.sources.record import LISTED, Record
from clipbias_storage.sources.roles import Roles, listed
from clipbias_storage.sources.tables import read_table

_IMAGE_NAME = re.compile(r"[^\n]*\.(jpe?g|png|webp|gif|bmp|tiff?|avif|hei[cf])", re.IGNORECASE)
_TEXTS, _SEVERAL, _NEVER_EMPTY = (str, list), (list, np.ndarray), (np.ndarray, Member)


def read_manifest(
    path: Place, roles: Roles, *, root: "Place | None" = None, vectors: "Place | None" = None
) -> Iterator[Record]:
    """Files lie relative to the manifest and are named relative to `root`. `vectors` matches it row by row."""
    header, rows = read_table(path, roles.is_known)
    first = list(islice(rows, 1))
    inside = [name for _, cells in first for name, cell in zip(header, cells, strict=False) if isinstance(cell, Member)]
    columns = roles.assign(path.name, header, images=inside)
    names = list(columns)
    if not {"file", "caption", "vector"} & set(names) and vectors is None:
        raise _no_image_column(path, header)
    matrix, count = _read_vectors(vectors), 0
    folder, top = path.parent.as_posix(), (root or path.parent).as_posix().rstrip("/")
    for count, (line, cells) in enumerate(chain(first, rows), 1):
        values: dict[str, Any] = {
            name: cell
            for name, index in columns.items()
            if index < len(cells) and (isinstance(cell := cells[index], _NEVER_EMPTY) or cell)
        }
        file, captions, vector = values.pop("file", None), values.pop("caption", None), values.pop("vector", None)
        values = {
            name: cell if isinstance(cell, str) else LISTED.join(cell)
            for name, cell in values.items()
            if isinstance(cell, _TEXTS)
        }
        if "file" not in names and any(_IMAGE_NAME.fullmatch(text) and "://" not in text for text in values.values()):
            raise _no_image_column(path, header)
        record = Record(columns=values, vector=matrix[count - 1] if count <= len(matrix) else vector)
        if isinstance(record.vector, _TEXTS) or isinstance(file, _SEVERAL):
            raise ClipbiasError(f"{path.name}, row {line}: a file must be one name, and a vector a list of numbers.")
        if isinstance(file, Member):
            record.path, record.uri, record.named = f"{_within(top, folder, path.name)[0]}/{line}", file.uri, False
        elif file:
            record.path, record.uri = _within(top, folder, file)
        elif not captions:
            record.path, record.uri, record.named = f"{path.name}/{line}", f"{path}, row {line}", False
            record.problem = "the row has no file and no caption" if record.vector is None else None
        if "vector" in names and record.vector is None:
            record.problem = "the row has no vector"
        if parent := values.get("parent"):
            values["parent"], uri = _within(top, folder, parent)
            yield Record(values["parent"], uri)
        for caption in captions if isinstance(captions, list) else [captions]:
            yield Record(record.path, record.uri, caption, values, record.problem, record.vector, record.named)
    if vectors and count != len(matrix):
        raise ClipbiasError(
            f"{vectors.name} has {len(matrix):,} vectors and {path.name} has {count:,} rows. They must match."
        )


def _within(top: str, folder: str, file: str) -> tuple[str, str]:
    """One spelling for each file, so that it is one item however it is written: within the source, and in full."""
    file = file.replace("\\", "/")
    whole = file if file.startswith(("/", S3)) else f"{folder.rstrip('/')}/{file}"
    whole = S3 + posixpath.normpath(whole.removeprefix(S3)) if whole.startswith(S3) else posixpath.normpath(whole)
    return whole.removeprefix(f"{top}/"), whole


def _read_vectors(path: "Place | None") -> np.ndarray:
    if path is None:
        return np.empty((0, 0))
    try:
        matrix = np.load(readable(path), mmap_mode=None if on_s3(path) else "r", allow_pickle=False)
    except (ValueError, EOFError):
        matrix = None
    if not isinstance(matrix, np.ndarray) or matrix.ndim != 2 or matrix.dtype.kind != "f":
        raise ClipbiasError(f"{path.name} is not a .npy file with one row of floats for each item.")
    return np.asarray(matrix)


def _no_image_column(path: Place, header: list[str]) -> ClipbiasError:
    return ClipbiasError(
        f"{path.name} has no image column (found: {listed(header)}). Name one with --column file=NAME."
    )
