"""Users' image files, known by their content."""

import hashlib
import stat
from pathlib import Path

from clipbias.encoding.images import MAX_FILE_BYTES, UnreadableImageError


def stamp(uri: str) -> str:
    """Changes whenever the file does. The inode's change time catches tools that preserve the other one."""
    try:
        status = Path(uri).stat()
    except (OSError, ValueError) as error:
        raise _unreadable(error) from None
    if not stat.S_ISREG(status.st_mode):
        raise UnreadableImageError("not a file")
    if status.st_size > MAX_FILE_BYTES:
        raise UnreadableImageError(f"larger than {MAX_FILE_BYTES >> 20} MB")
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def read(uri: str, expected_hash: str | None = None) -> bytes:
    stamp(uri)
    try:
        data = Path(uri).read_bytes()
    except OSError as error:
        raise _unreadable(error) from None
    if expected_hash and content_hash(data) != expected_hash:
        raise UnreadableImageError("file has changed since it was listed")
    return data


def _unreadable(error: Exception) -> UnreadableImageError:
    if isinstance(error, FileNotFoundError | NotADirectoryError | ValueError):
        return UnreadableImageError("file not found")
    return UnreadableImageError(f"cannot be read: {getattr(error, 'strerror', error)}")
