"""The vectors that a source brings, kept in files until they are needed."""

import mmap
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import IO

import numpy as np

from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats, Integers
from clipbias_storage.places import Place, on_s3, readable
from clipbias_storage.sources.record import Block

_MOST_IN_MEMORY = 2**27


class BroughtVectors:
    """Numbered from 0, in the order in which they were added."""

    def __init__(self) -> None:
        self.dim: int | None = None
        self._blocks: list[Block] = []
        self._starts, self._held_bytes = [0], 0

    def __len__(self) -> int:
        return self._starts[-1]

    def add(self, block: Block) -> int:
        """Returns the number of its first vector."""
        matrix = block()
        self.dim = one_length([matrix.shape[1], self.dim])
        if not isinstance(matrix, np.memmap):
            self._held_bytes += matrix.nbytes
            block = block if self._held_bytes <= _MOST_IN_MEMORY else self._set_aside(matrix)
        self._blocks.append(block)
        self._starts.append(len(self) + len(matrix))
        return self._starts[-2]

    def take(self, numbers: Integers) -> Floats:
        """In float32. A run of them from a file of that type is not copied."""
        homes = np.searchsorted(self._starts, numbers, "right") - 1
        rows = numbers - np.take(self._starts, homes)
        if len(rows) and homes[0] == homes[-1] and (np.diff(numbers) == 1).all():
            return np.ascontiguousarray(self._blocks[homes[0]]()[rows[0] : rows[-1] + 1], np.float32)
        vectors = np.empty((len(numbers), self.dim or 0), np.float32)
        for home in np.unique(homes):
            vectors[homes == home] = self._blocks[home]()[rows[homes == home]]
        return vectors

    def _set_aside(self, matrix: Floats) -> Block:
        offset = self._spare_file.tell()
        np.asarray(matrix, np.float32).tofile(self._spare_file)
        return partial(_mapped_part, self._spare_file, offset, matrix.shape)

    @cached_property
    def _spare_file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def _mapped_part(file: IO[bytes], offset: int, shape: tuple[int, ...]) -> Floats:
    return np.ndarray(shape, np.float32, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), offset)


def one_length(lengths: Iterable[int | None]) -> int | None:
    known = sorted({length for length in lengths if length is not None})
    if len(known) > 1:
        raise ClipbiasError(
            f"Vectors of {' and '.join(map(str, known))} numbers cannot be of one model. Check --model."
        )
    return known[0] if known else None


def stacked(vectors: Sequence[Floats]) -> Block | None:
    if one_length(map(len, vectors)) is None:
        return None
    matrix = np.array(vectors, np.float32)
    return lambda: matrix


def read_matrix(path: Place) -> Block:
    try:
        matrix = np.load(readable(path), mmap_mode=None if on_s3(path) else "r", allow_pickle=False)
    except (ValueError, EOFError):
        matrix = None
    if not isinstance(matrix, np.ndarray) or matrix.ndim != 2 or matrix.dtype.kind != "f":
        raise ClipbiasError(f"{path.name} is not a .npy file with one row of floats for each item.")
    if not isinstance(matrix, np.memmap):
        return lambda: matrix
    return partial(_mapped, path, path.stat().st_mtime_ns)


def _mapped(path: Place, modified: int) -> Floats:
    """Each vector is read twice, to be hashed and to be stored."""
    if path.stat().st_mtime_ns != modified:
        raise ClipbiasError(f"{path.name} changed while it was being read. Run this again once it is written.")
    return np.load(readable(path), mmap_mode="r", allow_pickle=False)
