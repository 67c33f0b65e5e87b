"""Where a file is: on a disk, or on S3. Both kinds of place have pathlib's methods."""

import secrets
import shutil
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

from clipbias.encoding.formats import LARGEST_POINTER, LFS_POINTER, what_else
from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage import leases, s3
from clipbias_storage.s3 import S3 as S3

if TYPE_CHECKING:
    from upath import UPath

Location = str | Path
"""A place as a user names it."""
Place: TypeAlias = "Path | UPath"


def on_s3(location: "Location | Place") -> bool:
    return str(location).startswith(S3)


def locate(location: "Location | Place") -> Place:
    if on_s3(location):
        return s3.locate(str(location))
    scheme, found, _ = str(location).partition(":/")
    if found and len(scheme) > 1 and scheme.isalnum():
        raise UsageError(f"{location} is neither a path nor an address like {S3}bucket/key, given as text.")
    return Path(str(location)).expanduser()


def check_is_file(path: Place) -> Place:
    """A pipe may never answer, and a repository that was cloned without Git LFS has only pointers to its files."""
    if not path.is_file():
        raise ClipbiasError(f"{path} is not an ordinary file. Save its content as one.")
    if path.stat().st_size < LARGEST_POINTER and what_else(path.read_bytes()) == LFS_POINTER:
        raise ClipbiasError(f"{path} is {LFS_POINTER}.")
    return path


def readable(path: Place) -> Path | IO[bytes]:
    """For a library that takes a local path or a stream."""
    return path if isinstance(path, Path) else path.open("rb")


def write_whole(path: Place, data: bytes) -> None:
    """Readers find the old file or the new one, never a part. S3 promises that of every object."""
    if not isinstance(path, Path):
        leases.put(path, data)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    draft.write_bytes(data)
    draft.replace(path)


def remove(path: Place) -> None:
    """A file, or a folder with all that is in it. A link is not followed."""
    if not isinstance(path, Path):
        path.fs.rm(path.path, recursive=True)
    elif path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
