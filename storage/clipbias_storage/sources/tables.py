"""Any kind of table as a header and cells, like a CSV file."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from clipbias_storage.places import Place
from clipbias_storage.sources.cells import Page, Rows, as_pages, as_rows
from clipbias_storage.sources.delimited import read_delimited
from clipbias_storage.sources.json_tables import json_table, load_json, read_json_lines
from clipbias_storage.sources.parquet_tables import ParquetTable
from clipbias_storage.sources.workbooks import read_workbook

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".parquet", ".json", ".jsonl", ".ndjson", ".xlsx", "")


class Table(NamedTuple):
    header: list[str]
    pages: Iterator[Page]
    images: Sequence[str] = ()
    """The columns that have images inside them."""

    @classmethod
    def of_rows(cls, header: list[str], rows: Rows) -> "Table":
        return cls(header, as_pages(rows))


def open_table(path: Place, is_known: Callable[[str], bool]) -> Table:
    match path.suffix.lower():
        case ".parquet":
            table = ParquetTable(path, is_known)
            return Table(table.header, table.pages(), table.images)
        case ".json":
            return Table.of_rows(*json_table(path.name, load_json(path), is_known))
        case ".jsonl" | ".ndjson":
            return Table.of_rows(*read_json_lines(path, is_known))
        case ".xlsx":
            return Table.of_rows(*read_workbook(path, is_known))
    return Table(*read_delimited(path, is_known))


def read_table(path: Place, is_known: Callable[[str], bool]) -> tuple[list[str], Rows]:
    """`is_known` tells the names that a header may have, which sets it apart from titles above it."""
    header, pages, _ = open_table(path, is_known)
    return header, as_rows(pages)
