"""Users' image files, on their own or inside a shard, known by their content."""

import hashlib
import os
import re
import stat
import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from clipbias.encoding.images import MAX_FILE_BYTES, UnreadableImageError

PRECOMPUTED = "vector-"
"""Starts the content hash of an item that came with its vector."""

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
        if self.in_tar:
            with Path(self.container).open("rb") as stream:
                stream.seek(self.start)
                return stream.read(self.extent)
        with _row_groups:
            return _row_group(self.container, self.name, self.start, version)[self.extent].as_py()


def uri_of(path: str) -> str:
    """How a path that the user typed would be stored: absolute, but keeping its links."""
    return os.path.abspath(path)  # noqa: PTH100


def stamp(uri: str) -> str:
    """Changes whenever the file does. The inode's change time catches tools that preserve the other one."""
    member = Member.parse(uri)
    try:
        status = Path(member.container if member else uri).stat()
    except (OSError, ValueError) as error:
        raise _unreadable(error) from None
    if not stat.S_ISREG(status.st_mode):
        raise UnreadableImageError("not a file")
    if (member.extent * member.in_tar if member else status.st_size) > MAX_FILE_BYTES:
        raise UnreadableImageError(f"larger than {MAX_FILE_BYTES >> 20} MB")
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def read(uri: str, expected_hash: str | None = None) -> bytes:
    version, member = stamp(uri), Member.parse(uri)
    try:
        data = member.read(version) if member else Path(uri).read_bytes()
    except (OSError, pa.ArrowException, IndexError) as error:
        raise _unreadable(error) from None
    if expected_hash and not expected_hash.startswith(PRECOMPUTED) and content_hash(data) != expected_hash:
        raise UnreadableImageError("file has changed since it was listed")
    return data


@lru_cache(maxsize=3)
def _row_group(path: str, column: str, group: int, version: str) -> pa.Array:
    from pyarrow import parquet

    values = parquet.ParquetFile(path).read_row_group(group, [column])[0].combine_chunks()
    return values.field("bytes") if pa.types.is_struct(values.type) else values


def _unreadable(error: Exception) -> UnreadableImageError:
    if isinstance(error, FileNotFoundError | NotADirectoryError) or type(error) is ValueError:
        return UnreadableImageError("file not found")
    return UnreadableImageError(f"cannot be read: {getattr(error, 'strerror', None) or error}")
