"""A table with one row for each image or caption."""

import re
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage.files import Member
from clipbias_storage.labels import column_name
from clipbias_storage.places import Place, on_s3, readable
from clipbias_storage.sources.cells import as_vector, texts
from clipbias_storage.sources.finder import Finder
from clipbias_storage.sources.names import ADDRESS, is_image_name
from clipbias_storage.sources.record import Record
from clipbias_storage.sources.roles import Roles, listed
from clipbias_storage.sources.tables import Table, open_table

_ABOUT_IMAGES = re.compile(r"(.*_)?(image|img|photo|url|uri|link)(_.*|id)?|key")
_WRITTEN, _SEVERAL = (str, list), (list, np.ndarray)


def read_manifest(
    path: Place,
    roles: Roles,
    finder: Finder,
    *,
    table: Table | None = None,
    within: str | None = None,
    partial: bool = False,
    vectors: "Place | None" = None,
    caption_vectors: "Place | None" = None,
    file_columns: Sequence[str] = (),
) -> Iterator[Record]:
    """`within` is the manifest's path in the folder that is the source. The vectors match it row by row."""
    header, rows, images = table or open_table(path, roles.is_known)
    images = images or [name for name in file_columns if name in header][:1]
    columns = roles.assign(path.name, header, images=images, partial=partial)
    if vectors and roles.chosen.get("vector"):
        raise UsageError("--vectors and --column vector= both give the vectors. Keep one.")
    if vectors:
        roles.take("vector", vectors.name)
    has_vectors, has_files = vectors is not None or "vector" in columns, "file" in columns
    if not has_files and not has_vectors and "caption" not in columns:
        raise _no_image_column(path, header, next(rows, (0, []))[1])
    if has_vectors and not has_files and "caption" in columns:
        _check_vectors_are_of_captions(path, header, roles, vectors)
    find = finder.as_named if has_vectors and not finder.elsewhere else finder.find
    matrix, of_captions, count = _read_vectors(vectors), _read_vectors(caption_vectors), 0
    special, blanks = itemgetter(*(columns.pop(role, -1) for role in ("file", "caption", "vector"))), [""] * len(header)
    for count, (line, cells) in enumerate(rows, 1):
        file, captions, vector = special(cells := cells + blanks[len(cells) :] + [""])
        values = texts(columns, cells)
        if not has_files and "file" not in roles.chosen and any(map(_names_file, values.values())):
            raise _no_image_column(path, header, cells)
        try:
            vector = matrix[count - 1] if count <= len(matrix) else as_vector(vector) if has_vectors else None
        except ValueError:
            raise ClipbiasError(f"{path.name}, row {line}: a vector must be a whole list of numbers.") from None
        if isinstance(file, list) and len(file) < 2:
            file = "".join(file)
        if isinstance(file, _SEVERAL) or not isinstance(captions, _WRITTEN):
            raise ClipbiasError(f"{path.name}, row {line}: a file must be one name, and a caption must be text.")
        name, uri, problem, named = None, None, None, bool(captions)
        if isinstance(file, Member):
            name, uri, named = f"{within or path.name}/{line}", file.uri, False
        elif file:
            (name, uri, problem), named = find(file), True
        elif not captions:
            name, uri = f"{within or path.name}/{line}", f"{path}, row {line}"
            problem = "the row has no file and no caption"
        if has_vectors:
            problem = "the row has no vector" if vector is None else None
        if parent := values.get("parent"):
            values["parent"], address, trouble = finder.find(parent)
            yield Record(values["parent"], address, problem=trouble)
        for caption in [captions] if isinstance(captions, str) else captions or [""]:
            yield Record(name, uri, caption or None, values, problem, vector, named)
        if count <= len(of_captions) and isinstance(captions, str) and captions:
            yield Record(name, None, captions, values, vector=of_captions[count - 1])
    for file, brought in ((vectors, matrix), (caption_vectors, of_captions)):
        if file and count != len(brought):
            raise ClipbiasError(
                f"{file.name} has {len(brought):,} vectors and {path.name} has {count:,} rows. They must match."
            )


def _check_vectors_are_of_captions(path: Place, header: list[str], roles: Roles, vectors: "Place | None") -> None:
    """A table with captions and no files usually has the captions' vectors, but LAION's have the images'."""
    signs = [name for name in header if _ABOUT_IMAGES.fullmatch(column_name(name))]
    if "file" not in roles.chosen and (signs or (vectors and _ABOUT_IMAGES.fullmatch(column_name(vectors.stem)))):
        column = next((name for name in signs if name not in roles.taken["vector"]), "NAME")
        raise ClipbiasError(
            f"{path.name} does not say whether its vectors are of images or of captions. For images, name the column "
            f"that tells them apart, with --column file={column}. For captions, pass --column file= alone."
        )
    if "file" not in roles.chosen:
        roles.notes.append(
            "The vectors were taken to be the captions'. If they are of images, pass --column file=NAME."
        )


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


def _names_file(cell: str) -> bool:
    return is_image_name(cell) and "://" not in cell


def _no_image_column(path: Place, header: list[str], cells: list[Any]) -> ClipbiasError:
    written = texts(dict(zip(header, range(len(cells)), strict=False)), cells)
    likely = (column_name(name) for name, cell in written.items() if is_image_name(cell) or ADDRESS.match(cell))
    return ClipbiasError(
        f"{path.name} has no image column (found: {listed(header)}). "
        f"Name one with --column file={next(likely, '') or 'NAME'}."
    )
