"""Parquet files, whose images may be inside them."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from clipbias.encoding.formats import looks_like_image
from clipbias.errors import ClipbiasError, first_line
from clipbias_storage.files import Member
from clipbias_storage.labels import column_name
from clipbias_storage.places import Place, readable
from clipbias_storage.sources.cells import BLANKS, Column, Page, as_pages, as_rows, cell, object_cells

_BATCH_ROWS, _BATCH_IMAGES, _SAMPLED = 16_384, 64, 16
_LONGEST_TEXT = 20_000


class ParquetTable:
    def __init__(self, path: Place, is_known: Callable[[str], bool]) -> None:
        self._path, self._is_known = path, is_known
        with self._readable():
            self._file = parquet.ParquetFile(readable(path), buffer_size=2**20, pre_buffer=False)
            schema = self._file.schema_arrow
            self._nested = {name: field.name for field in schema for name in _paths(field) if is_known(name)}
            self._nested = {name: parent for name, parent in self._nested.items() if name not in schema.names}
            self._texts: set[str] = set()
            self.images = [field.name for field in schema if self._holds_images(field)]
            """The columns that do, whatever their first rows hold."""
        self.header = [*schema.names, *self._nested]

    def pages(self) -> Iterator[Page]:
        """Images are read a few at a time, and only their places are kept."""
        return as_pages(as_rows(self._batches())) if self.images else self._batches()

    def _batches(self) -> Iterator[Page]:
        schema, number = self._file.schema_arrow, 0
        classes = _class_names(schema)
        for group in range(self._file.num_row_groups):
            first = number
            with self._readable():
                size = _BATCH_IMAGES if self.images else _BATCH_ROWS
                for batch in self._file.iter_batches(size, [group], use_threads=False):
                    columns = [
                        self._cells(values, Member(str(self._path), name, group, number - first), classes.get(name))
                        for name, values in zip(schema.names, batch.columns, strict=True)
                    ]
                    for name, parent in self._nested.items():
                        objects = (object_cells({parent: value}, self._is_known) for value in batch[parent].to_pylist())
                        columns.append([cells.get(name, "") for cells in objects])
                    if batch.num_rows:
                        yield Page(pl.int_range(batch.num_rows, eager=True) + number + 1, columns)
                    number += batch.num_rows

    def _cells(self, values: pa.Array, first: Member, class_names: list[str] | None) -> Column:
        kind = values.type
        if first.name in self.images:
            parts = dict(zip(kind.names, values.flatten(), strict=True)) if _is_image(kind) else {"bytes": values}
            paths = parts["path"].to_pylist() if "path" in parts else [None] * len(values)
            inside = parts["bytes"].is_valid().to_pylist()
            return [first.at(first.extent + row) if inside[row] else paths[row] or "" for row in range(len(values))]
        if first.name in self._texts:
            return [(data or b"").decode(errors="replace").strip() for data in values.to_pylist()]
        if "binary" in str(kind):
            return [""] * len(values)
        if hasattr(kind, "value_type") and pa.types.is_floating(kind.value_type) and not pa.types.is_dictionary(kind):
            return ["" if vector is None else vector for vector in values.to_numpy(zero_copy_only=False)]
        if class_names:
            names = dict(enumerate(class_names))
            return [
                [names[each] for each in code if each in names] if isinstance(code, list) else names.get(code, "")
                for code in values.to_pylist()
            ]
        if pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string()):
            values.validate(full=True)
            return pl.Series(values).cast(pl.String).str.strip_chars(BLANKS).fill_null("")
        return [cell(value) for value in values.to_pylist()]

    def _holds_images(self, field: pa.Field) -> bool:
        """Bytes may also be a checksum, a packed array, or text from a program that does not mark it as such."""
        if pa.types.is_nested(field.type) or "binary" not in str(field.type):
            return _is_image(field.type)
        batches = self._file.iter_batches(_BATCH_IMAGES, columns=[field.name], use_threads=False)
        sample = list(islice((data for batch in batches for data in batch[0].drop_null().to_pylist()), _SAMPLED))
        if any(map(looks_like_image, sample)):
            return True
        if all(len(data) <= _LONGEST_TEXT and _is_text(data) for data in sample):
            self._texts.add(field.name)
            return False
        return column_name(field.name) in ("image", "img", "jpg", "photo")

    @contextmanager
    def _readable(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise ClipbiasError(f"{self._path.name} cannot be read as Parquet: {first_line(error)}") from error


def _is_image(kind: pa.DataType) -> bool:
    """Whether it is Hugging Face's Image feature."""
    return pa.types.is_struct(kind) and "bytes" in kind.names and set(kind.names) <= {"bytes", "path"}


def _is_text(data: bytes) -> bool:
    text = data.decode(errors="replace")
    return "\ufffd" not in text and "".join(text.split()).isprintable()


def _paths(field: pa.Field) -> Iterator[str]:
    kind = getattr(field.type, "value_type", field.type)
    for inner in kind if pa.types.is_struct(kind) else ():
        yield from (f"{field.name}.{name}" for name in (inner.name, *_paths(inner)))


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """What Hugging Face's class numbers stand for, alone or in a list."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    single = {name: each[0] if isinstance(each, list) else each.get("feature", each) for name, each in features.items()}
    return {name: each["names"] for name, each in single.items() if isinstance(each.get("names"), list)}
