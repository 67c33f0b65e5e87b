"""Rows of a CSV or TSV file as people save it: any usual separator, with titles above the header."""

import csv
import io
from collections.abc import Callable, Iterator
from typing import Any

from charset_normalizer import from_bytes

from clipbias.errors import ClipbiasError
from clipbias_storage.places import Place

_SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 50


def read_text(path: Place) -> str:
    encodings = ["utf_8", "utf_16", "cp1252"]
    text = from_bytes(path.read_bytes(), cp_isolation=encodings, threshold=1, preemptive_behaviour=False).best()
    if text is None:
        raise ClipbiasError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8.")
    return str(text)


def read_rows(path: Place, is_known: Callable[[str], bool]) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header, and each row under it with its line number. The header is the line with the most known names."""
    lines = list(io.StringIO(read_text(path), newline=""))
    candidates = [
        (sum(map(is_known, cells)), len(cells) > 1, -start, len(cells), separator, cells)
        for start, line in enumerate(lines[:HEADER_SEARCH_LINES])
        for separator in _SEPARATORS
        if any(cells := [cell.strip() for cell in next(_reader([line[:10_000]], separator, strict=False), [])])
    ]
    if not candidates:
        raise ClipbiasError(f"{path.name} is empty.")
    _, _, start, _, separator, header = max(candidates, key=lambda candidate: candidate[:4])
    return header, _body(path, lines, 1 - start, separator, header)


def _reader(lines: list[str], separator: str, *, strict: bool) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _body(
    path: Place, lines: list[str], start: int, separator: str, header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    reader = _reader(lines[start:], separator, strict=False)
    number = start + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if start + reader.line_num > number:
                # A quote that is never closed would swallow the rows below it.
                list(_reader(lines[number - 1 : start + reader.line_num], separator, strict=True))
            if any(cells[len(header) :]):
                raise ClipbiasError(
                    f"{path.name}, line {number}, has {len(cells)} cells under a header of {len(header)}. "
                    f"Put quotes around a cell that holds {separator!r}."
                )
            if any(cells) and cells != header:
                yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise ClipbiasError(
            f"{path.name}, line {number}, has a quote that is not closed or a cell that is too long ({error})."
        ) from None
