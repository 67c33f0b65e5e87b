"""Rows of a Parquet file."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from clipbias.errors import ClipbiasError, first_line


def read_parquet(path: Path) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    try:
        table = pl.read_parquet(path, glob=False).cast(pl.String).fill_null("")
    except pl.exceptions.PolarsError as error:
        raise ClipbiasError(f"{path.name} cannot be read as a Parquet table: {first_line(error)}") from None
    return table.columns, ((number, [cell.strip() for cell in row]) for number, row in enumerate(table.iter_rows(), 1))
