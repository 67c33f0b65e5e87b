"""The sheet of an Excel workbook that holds a table."""

import re
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Callable
from functools import reduce
from typing import Any

from clipbias.errors import ClipbiasError, first_line
from clipbias_storage.places import Place, readable
from clipbias_storage.sources.cells import Rows, cell
from clipbias_storage.sources.delimited import HEADER_SEARCH_LINES

MAX_EMPTY_CELLS = 16_000_000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})([0-9]{1,9})"[^>/]*>')


def read_workbook(path: Place, is_known: Callable[[str], bool]) -> tuple[list[str], Rows]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_extent(path)
        workbook = CalamineWorkbook.from_object(readable(path))
        sheets = {
            name: _filled_rows(workbook.get_sheet_by_name(name, load_merged_cells=True))
            for name in workbook.sheet_names
        }
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ClipbiasError(f"{path.name} cannot be read as an Excel workbook: {first_line(error)}") from None
    headers = {
        name: max((sum(map(is_known, row)), -index) for index, row in list(rows.items())[:HEADER_SEARCH_LINES])
        for name, rows in sheets.items()
        if rows
    }
    best = [name for name, (known, _) in headers.items() if known == max(headers.values())[0]]
    if len(best) != 1:
        problem = f"has several sheets that could be the manifest: {', '.join(best)}. Keep one" if best else "is empty"
        raise ClipbiasError(f"{path.name} {problem}.")
    rows, start = sheets[best[0]], -headers[best[0]][1]
    return rows[start], ((index + 1, row) for index, row in rows.items() if index > start and row != rows[start])


def _filled_rows(sheet: Any) -> dict[int, list[str]]:
    """By their index on the sheet."""
    if sheet.end is None:
        return {}
    rows = {
        index: cells
        for index, row in enumerate(sheet.iter_rows())
        if row.count("") < len(row) and any(cells := [cell(value) for value in row])
    }
    indices = list(rows)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        span = slice(max(left - sheet.start[1], 0), max(right + 1 - sheet.start[1], 0))
        for index in indices[bisect_right(indices, top) : bisect_right(indices, bottom)] if top in rows else ():
            rows[index][span] = rows[top][span]  # A label that spans rows holds for each of them.
    return rows


def _check_extent(path: Place) -> None:
    """The library keeps every cell of the rectangle around the filled ones, so a stray one can cost gigabytes."""
    with zipfile.ZipFile(readable(path)) as archive:
        for name in [name for name in archive.namelist() if "/worksheets/" in name]:
            columns, height, filled = {b"A"}, 0, 0
            with archive.open(name) as stream:
                rest = b""
                while block := stream.read(2**22):
                    whole, _, rest = (rest[-200:] + block).rpartition(b">")
                    found = _FILLED_CELL.findall(whole + b">")
                    columns.update(column for column, _ in found)
                    height, filled = max([height, *(int(row) for _, row in found)]), filled + len(found)
            last = max(columns, key=lambda column: (len(column), column))
            if height * reduce(lambda width, letter: 26 * width + letter - 64, last, 0) - filled > MAX_EMPTY_CELLS:
                raise ClipbiasError(
                    f"{path.name} has a sheet that reaches to column {last.decode()} and row {height} but is nearly "
                    "empty. Delete the stray cells, or save the table as CSV."
                )
