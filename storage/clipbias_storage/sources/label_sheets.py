"""Sheets of further labels, which a person fills in beside a source."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from clipbias.errors import ClipbiasError
from clipbias_storage.labels import single_spaced
from clipbias_storage.places import Place, check_is_file, locate, write_whole
from clipbias_storage.sources.cells import texts
from clipbias_storage.sources.roles import LABEL_ROLES, Roles, listed
from clipbias_storage.sources.tables import read_table

_HERE = "./"
_PLAIN_PATH = re.compile(r"/|[^\W\d_].*\.[^\W\d_]")
"""A spreadsheet may take any other for a formula, a number or a date."""


def write_label_sheet(file: Place, paths: Sequence[str], columns: Sequence[str]) -> None:
    rows = pl.DataFrame({"file": [path if _PLAIN_PATH.match(path) else _HERE + path for path in paths]})
    rows = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in columns)
    write_whole(file, rows.write_csv(include_bom=True).encode())


def read_label_sheet(name: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's path within the source, single-spaced, and its cells that are filled in."""
    file, roles = locate(name), Roles()
    if not file.exists():
        raise ClipbiasError(
            f"The sheet of labels {file} does not exist. If an earlier run read it, put it back, or embed the source "
            "with --replace to do without it."
        )
    header, rows = read_table(check_is_file(file), roles.is_known)
    columns = roles.assign(file.name, header, among=("file", *LABEL_ROLES))
    if "file" not in columns:
        raise ClipbiasError(f"{file.name} has no `file` column (found: {listed(header)}). `clipbias label` writes one.")
    for _, cells in rows:
        values = texts(columns, cells)
        if (path := values.pop("file", None)) and values:
            yield single_spaced(path.removeprefix(_HERE)), values
