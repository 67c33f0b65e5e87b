"""Parquet, JSON Lines and Excel files as a header and rows, like a CSV file."""

import io
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from clipbias.errors import ClipbiasError, first_line
from clipbias_storage.files import Member
from clipbias_storage.places import Place, readable
from clipbias_storage.sources.delimited import HEADER_SEARCH_LINES, read_rows, read_text

Rows = Iterator[tuple[int, list[Any]]]
"""Each row's number and cells. A cell is text, a vector, or an image inside the file."""

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".parquet", ".jsonl", ".ndjson", ".xlsx", "")


def read_table(path: Place, is_known: Callable[[str], bool]) -> tuple[list[str], Rows]:
    match path.suffix.lower():
        case ".parquet":
            return _read_parquet(path)
        case ".jsonl" | ".ndjson":
            return _read_json_lines(path)
        case ".xlsx":
            return _read_workbook(path, is_known)
    return read_rows(path, is_known)


def cell(value: Any) -> Any:
    """A value as a CSV file would spell it, so that every format gives the same labels."""
    if value is None or value != value:
        return ""
    if isinstance(value, list) and len(value) > 8 and all(isinstance(number, int | float) for number in value):
        return np.array(value, np.float32)
    if isinstance(value, list) and all(isinstance(text, str) for text in value):
        return value
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _read_json_lines(path: Place) -> tuple[list[str], Rows]:
    objects = {}
    for number, line in enumerate(io.StringIO(read_text(path), newline=None), 1):
        if line.strip():
            try:
                objects[number] = dict(json.loads(line).items())
            except (ValueError, AttributeError):
                raise ClipbiasError(f"{path.name}, line {number}, is not a JSON object.") from None
    header = list(dict.fromkeys(key for values in objects.values() for key in values))
    if not header:
        raise ClipbiasError(f"{path.name} is empty.")
    return header, ((number, [cell(values.get(key)) for key in header]) for number, values in objects.items())


def _read_workbook(path: Place, is_known: Callable[[str], bool]) -> tuple[list[str], Rows]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_object(readable(path))
        sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=True) for name in workbook.sheet_names}
    except CalamineError as error:
        raise ClipbiasError(f"{path.name} cannot be read as an Excel workbook: {first_line(error)}") from None
    tables = {}
    for name, sheet in sheets.items():
        rows = [[cell(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1]:  # A label that spans rows holds for each of them.
                row[left : right + 1] = rows[top][left : right + 1]
        if any(map(any, rows)):
            start = max(
                range(len(rows))[:HEADER_SEARCH_LINES], key=lambda i: (sum(map(is_known, rows[i])), any(rows[i]))
            )
            tables[name] = sum(map(is_known, rows[start])), start, rows
    best = [name for name, (known, _, _) in tables.items() if known == max(table[0] for table in tables.values())]
    if len(best) != 1:
        problem = f"has several sheets that could be the manifest: {', '.join(best)}. Keep one" if best else "is empty"
        raise ClipbiasError(f"{path.name} {problem}.")
    _, start, rows = tables[best[0]]
    return rows[start], ((i + 1, row) for i, row in enumerate(rows) if i > start and any(row) and row != rows[start])


def _read_parquet(path: Place) -> tuple[list[str], Rows]:
    try:
        file = parquet.ParquetFile(readable(path))
    except (pa.ArrowException, OSError) as error:
        raise ClipbiasError(f"{path.name} cannot be read as Parquet: {first_line(error)}") from error
    return file.schema_arrow.names, _parquet_rows(path, file)


def _parquet_rows(path: Place, file: parquet.ParquetFile) -> Rows:
    schema, number = file.schema_arrow, 0
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    for group in range(file.num_row_groups):
        columns = []
        for field in schema:
            values = file.read_row_group(group, [field.name])[0].combine_chunks()
            names = features.get(field.name, {}).get("names") if isinstance(features.get(field.name), dict) else None
            columns.append(_parquet_cells(values, Member(str(path), field.name, group, 0), names))
        for row in zip(*columns, strict=True):
            number += 1
            yield number, list(row)


def _parquet_cells(values: pa.Array, first: Member, class_names: list[str] | None) -> list[Any]:
    kind = values.type
    if pa.types.is_struct(kind) and {"bytes", "path"} <= set(kind.names):  # Hugging Face's Image feature.
        inside, paths = values.field("bytes").is_valid().to_pylist(), values.field("path").to_pylist()
        return [first.at(row) if inside[row] else paths[row] or "" for row in range(len(values))]
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return [first.at(row) if present else "" for row, present in enumerate(values.is_valid().to_pylist())]
    if hasattr(kind, "value_type") and pa.types.is_floating(kind.value_type) and not pa.types.is_dictionary(kind):
        return ["" if vector is None else vector for vector in values.to_numpy(zero_copy_only=False)]
    if class_names:
        return [class_names[code] if code in range(len(class_names)) else "" for code in values.to_pylist()]
    return [cell(value) for value in values.to_pylist()]


def holds_images(path: Place) -> bool:
    """Whether a Parquet file has images inside it, unlike the index that img2dataset leaves beside its shards."""
    try:
        return any("binary" in str(field.type) for field in parquet.read_schema(readable(path)))
    except (pa.ArrowException, OSError) as error:
        raise ClipbiasError(f"{path.name} cannot be read as Parquet: {first_line(error)}") from None
