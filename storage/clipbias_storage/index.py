"""An encoder's search index: a sketch of each large file of its vectors.

A file never changes, and a sketch is made from one file alone and named after it. So a sketch is never out of date,
and when `forget` replaces a file, nothing that came from that file is left in another's sketch.
"""

from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from itertools import accumulate
from weakref import WeakValueDictionary

import lance
import numpy as np
import pyarrow as pa

from clipbias.cores import on_all_cores
from clipbias.sketches import Sketch
from clipbias.vectors import Floats
from clipbias_storage.tables import Tables, among, vectors_at

INDEX_PREFIX = "index_"
_ARRAYS = [field.name for field in fields(Sketch)]
_SCHEMA = pa.schema(
    [
        pa.field("file", pa.string()),
        *(pa.field(name, pa.large_binary(), metadata={"lance-encoding:compression": "none"}) for name in _ARRAYS),
    ]
)
_in_memory: WeakValueDictionary[str, Sketch] = WeakValueDictionary()


def files_of(vectors: lance.LanceDataset) -> dict[str, range]:
    """The positions of the rows in each file. One that has lost a row goes by another name."""
    fragments = [fragment.metadata for fragment in vectors.get_fragments()]
    names = (" ".join([*(file.path for file in each.files), str(each.num_rows)]) for each in fragments)
    ends = accumulate(each.num_rows for each in fragments)
    return {name: range(end - each.num_rows, end) for name, each, end in zip(names, fragments, ends, strict=True)}


def update_index(lake: Tables, encoder: str, vectors: lance.LanceDataset, wanted: dict[str, range]) -> None:
    """Make it hold the sketches of these files and no other. Hold the lock of the vectors' table."""
    name = INDEX_PREFIX + encoder
    if not wanted and lake.table(name) is None:
        return
    index = lake.ensure_table(name, _SCHEMA)
    held = set(_files_in(index))
    if held - set(wanted):
        index.delete(among("file", sorted(held - set(wanted))))
    new = [file for file in wanted if file not in held]
    sketches = on_all_cores(lambda file: Sketch.of(partial(_read, vectors, wanted[file]), len(wanted[file])), new)
    for file, sketch in zip(new, sketches, strict=True):
        # Each is written alone, so that deleting it leaves no file that holds its bytes.
        lake.ensure_table(name, _SCHEMA).insert(_as_row(file, sketch))


def stored_sketches(lake: Tables, encoder: str, wanted: dict[str, range]) -> Iterator[tuple[range, Sketch]]:
    """Of those among these files that the index has."""
    if (index := lake.table(INDEX_PREFIX + encoder)) is None:
        return
    rows = {file: row for row, file in enumerate(_files_in(index)) if file in wanted}

    def read(file: str) -> tuple[range, Sketch]:
        sketch = _in_memory[file] = _in_memory.get(file) or _from_row(index.take([rows[file]], _ARRAYS))
        return wanted[file], sketch

    yield from on_all_cores(read, rows)


def _files_in(index: lance.LanceDataset) -> list[str]:
    return index.to_table(["file"])["file"].to_pylist()


def _read(vectors: lance.LanceDataset, positions: range, part: slice) -> Floats:
    return vectors_at(vectors, np.arange(positions[part].start, positions[part].stop))


def _as_row(file: str, sketch: Sketch) -> pa.Table:
    def cell(array: np.ndarray) -> pa.Array:
        ends, data = pa.py_buffer(np.array([0, array.nbytes])), pa.py_buffer(np.ascontiguousarray(array))
        return pa.Array.from_buffers(pa.large_binary(), 1, [None, ends, data])

    return pa.table([[file], *(cell(getattr(sketch, name)) for name in _ARRAYS)], schema=_SCHEMA)


def _from_row(row: pa.Table) -> Sketch:
    kinds = dict.fromkeys(_ARRAYS, "float32") | {"codes": "int8"}
    arrays = {name: np.frombuffer(row[name][0].as_buffer(), kind) for name, kind in kinds.items()}
    dim = len(arrays["centre"])
    return Sketch(**arrays | {name: arrays[name].reshape(dim, -1) for name in ("components", "codes")})
