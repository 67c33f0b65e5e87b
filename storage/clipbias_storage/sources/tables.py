"""Any kind of table as a header and rows, like a CSV file."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from clipbias_storage.places import Place
from clipbias_storage.sources.cells import Rows
from clipbias_storage.sources.delimited import read_rows
from clipbias_storage.sources.json_tables import json_table, load_json, read_json_lines
from clipbias_storage.sources.parquet_tables import ParquetTable
from clipbias_storage.sources.workbooks import read_workbook

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".parquet", ".json", ".jsonl", ".ndjson", ".xlsx", "")


class Table(NamedTuple):
    header: list[str]
    rows: Rows
    images: Sequence[str] = ()
    """The columns that have images inside them."""


def open_table(path: Place, is_known: Callable[[str], bool]) -> Table:
    match path.suffix.lower():
        case ".parquet":
            table = ParquetTable(path, is_known)
            return Table(table.header, table.rows(), table.images)
        case ".json":
            return Table(*json_table(path.name, load_json(path), is_known))
        case ".jsonl" | ".ndjson":
            return Table(*read_json_lines(path, is_known))
        case ".xlsx":
            return Table(*read_workbook(path, is_known))
    return Table(*read_rows(path, is_known))


def read_table(path: Place, is_known: Callable[[str], bool]) -> tuple[list[str], Rows]:
    """`is_known` tells the names that a header may have, which sets it apart from titles above it."""
    return open_table(path, is_known)[:2]
