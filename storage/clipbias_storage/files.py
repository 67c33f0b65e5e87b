"""Users' image files, on their own or inside a shard, known by their content."""

import hashlib
import os
import re
import stat
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from clipbias.encoding.images import MAX_FILE_BYTES, UnreadableImageError
from clipbias.vectors import Floats
from clipbias_storage import s3
from clipbias_storage.places import locate, on_s3, readable

PRECOMPUTED = "vector-"
"""Starts the content hash of an item that came with its vector."""

NOT_FOUND, CANNOT_BE_READ, CHANGED = "file not found", "cannot be read", "file has changed since it was listed"

_HASH_LENGTH = 32
_MEMBER = re.compile(r"(.+?\.(?:tar|parquet))::(.+)@(\d+)\+(\d+)", re.IGNORECASE | re.DOTALL)
_row_groups = threading.Lock()


@dataclass(frozen=True, slots=True)
class Member:
    """An image in a tar file (name, offset and size) or in a Parquet file (column, row group and row)."""

    container: str
    name: str
    start: int
    extent: int

    @classmethod
    def parse(cls, uri: str) -> "Member | None":
        match = _MEMBER.fullmatch(uri) if "::" in uri else None
        return cls(match[1], match[2], int(match[3]), int(match[4])) if match else None

    @property
    def uri(self) -> str:
        return f"{self.container}::{self.name}@{self.start}+{self.extent}"

    @property
    def in_tar(self) -> bool:
        return self.container.lower().endswith(".tar")

    def at(self, row: int) -> "Member":
        return replace(self, extent=row)

    def read(self, version: str) -> bytes:
        if self.in_tar and on_s3(self.container):
            return s3.read(self.container, self.start, self.extent)
        if self.in_tar:
            with Path(self.container).open("rb") as stream:
                stream.seek(self.start)
                return stream.read(self.extent)
        with _row_groups:
            return _row_group(self.container, self.name, self.start, version)[self.extent].as_py()


def uri_of(path: str) -> str:
    """How a path that the user typed would be stored: absolute, but keeping its links."""
    return path if on_s3(path) else os.path.abspath(path)  # noqa: PTH100


def listing(uris: Iterable[str | None]) -> dict[str, Any]:
    """What `stamp` would otherwise ask S3 one file at a time."""
    remote = (Member.parse(uri) or uri for uri in uris if uri and on_s3(uri))
    return s3.describe_many(file if isinstance(file, str) else file.container for file in remote)


def stamp(uri: str, listed: Mapping[str, Any] | None = None) -> str:
    """Its size and more, which change whenever the file does."""
    member = Member.parse(uri)
    file = member.container if member else uri
    try:
        if on_s3(file):
            entry = (listed or {}).get(file) or s3.describe(file)
            regular, size, version = entry["type"] == "file", entry["size"], entry.get("ETag", "").strip('"')
        else:  # The inode's change time catches tools that preserve the other one.
            status = Path(file).stat()
            regular, size = stat.S_ISREG(status.st_mode), status.st_size
            version = f"{status.st_mtime_ns}:{status.st_ctime_ns}"
    except (OSError, ValueError) as error:
        raise _unreadable(uri, error) from None
    if not regular:
        raise UnreadableImageError("not a file")
    if (member.extent * member.in_tar if member else size) > MAX_FILE_BYTES:
        raise UnreadableImageError(f"larger than {MAX_FILE_BYTES >> 20} MB")
    return f"{size}:{version}"


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_HASH_LENGTH]


def vector_hashes(vectors: Floats) -> pl.Series:
    """The content hash of each row of a contiguous matrix."""
    ends = np.arange(len(vectors) + 1, dtype=np.int64) * vectors[0].nbytes
    rows = pa.Array.from_buffers(pa.large_binary(), len(vectors), [None, pa.py_buffer(ends), pa.py_buffer(vectors)])
    return PRECOMPUTED + sha256_of_each(pl.Series(rows), _HASH_LENGTH)


def sha256_of_each(cells: pl.Series, length: int) -> pl.Series:
    """Unlike hashlib, this lets other threads work meanwhile."""
    import polars_hash

    return cells.to_frame("cell").select(polars_hash.col("cell").chash.sha2_256().str.head(length)).to_series()


def read(uri: str, expected_hash: str | None = None, known_stamp: str | None = None) -> bytes:
    version, member = known_stamp or stamp(uri), Member.parse(uri)
    try:
        if member:
            data = member.read(version)
        else:
            data = s3.read(uri, 0, int(version.partition(":")[0])) if on_s3(uri) else Path(uri).read_bytes()
    except (OSError, pa.ArrowException, IndexError) as error:
        raise _unreadable(uri, error) from None
    if expected_hash and not expected_hash.startswith(PRECOMPUTED) and content_hash(data) != expected_hash:
        raise UnreadableImageError(CHANGED)
    return data


@lru_cache(maxsize=3)
def _row_group(path: str, column: str, group: int, version: str) -> pa.Array:
    from pyarrow import parquet

    values = parquet.ParquetFile(readable(locate(path))).read_row_group(group, [column])[0].combine_chunks()
    return values.field("bytes") if pa.types.is_struct(values.type) else values


def _unreadable(uri: str, error: Exception) -> Exception:
    if isinstance(error, FileNotFoundError | NotADirectoryError) or type(error) is ValueError:
        return UnreadableImageError(NOT_FOUND)
    if on_s3(uri) and isinstance(error, OSError):
        # An outage or an expired key says nothing about the image. As a reject it would drop out of every figure.
        return type(error)(f"{uri} cannot be read: {error}")
    return UnreadableImageError(f"{CANNOT_BE_READ}: {getattr(error, 'strerror', None) or error}")
