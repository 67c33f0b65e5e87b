"""Rows of a CSV or TSV file as people save it: any usual separator, with titles above the header."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import polars as pl

from clipbias.errors import ClipbiasError
from clipbias_storage.places import Place
from clipbias_storage.sources.cells import BLANKS, PAGE_ROWS, Page
from clipbias_storage.sources.names import is_image_name
from clipbias_storage.sources.text import read_text

HEADER_SEARCH_LINES = 50
_SEPARATORS = ",;\t|"
_SPACES = " "
_COMPARED_ROWS = 10_000
_IMAGE, _NUMBER, _SENTENCE = "\0image", "\0number", "\0sentence"


def read_delimited(path: Place, is_known: Callable[[str], bool]) -> tuple[list[str], Iterator[Page]]:
    """The header, and the rows under it. The header is the line with the most known names."""
    csv.field_size_limit(2**31 - 1)  # A cell that is too long costs its own row, not the whole file.
    lines = list(io.StringIO(read_text(path), newline=""))
    head = [line[:100_000] for line in lines[: 2 * HEADER_SEARCH_LINES]]
    candidates = [
        (sum(map(is_known, cells)), len(cells) > 1, -start, len(cells), separator, cells)
        for start, line in enumerate(head[:HEADER_SEARCH_LINES])
        for separator in _SEPARATORS
        if any(cells := _header_cells(line, separator, is_known))
    ]
    if not candidates:
        raise ClipbiasError(f"{path.name} is empty.")
    _, _, start, _, separator, header = max(candidates, key=lambda candidate: candidate[:4])
    start = -start
    if len(header) == 1 and (spaced := _spaced_header(head)) is not None:
        start, separator = spaced, _SPACES
    header = _header_cells(lines[start], separator, is_known)
    if any(is_image_name(cell.partition("#")[0]) for cell in header):
        raise ClipbiasError(
            f"{path.name} has no header: line {start + 1} already names an image. "
            "Add a first line that names the columns, such as file,gender."
        )
    table = _Table(path, lines, start, separator, header)
    return table.header, table.pages()


def _header_cells(line: str, separator: str, is_known: Callable[[str], bool]) -> list[str]:
    cells = _split(line, separator)
    if cells and cells[0].startswith("#") and is_known(bare := cells[0].lstrip("# ")):  # As NumPy writes it.
        cells[0] = bare
    return cells


def _spaced_header(head: list[str]) -> int | None:
    """Where the header is, if this is a list like CelebA's, whose cells are set apart by spaces alone."""
    rows = [(index, cells) for index, line in enumerate(head) if (cells := _split(line, _SPACES))]
    listing = [position for position, (_, cells) in enumerate(rows) if any(map(is_image_name, cells[:-1]))]
    if not listing or 2 * len(listing) < len(rows) - listing[0]:
        return None
    return rows[max(listing[0] - 1, 0)][0]


def _split(line: str, separator: str) -> list[str]:
    if '"' in line:
        cells: list[str] = next(_reader([line.strip() if separator == _SPACES else line], separator, strict=False), [])
    else:
        cells = line.split(None if separator == _SPACES else separator)
    return [cell.strip() for cell in cells]


def _reader(lines: Iterable[str], separator: str, *, strict: bool) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


@dataclass
class _FaultyLineError(Exception):
    line: int
    problem: str


class _Table:
    def __init__(self, path: Place, lines: list[str], start: int, separator: str, header: list[str]) -> None:
        self.name, self.lines, self.start, self.separator = path.name, lines, start + 1, separator
        self.header = self.written = header
        first = [cells for line in lines[self.start : self.start + 20] if any(cells := _split(line, separator))]
        widths = set(map(len, first))
        if header[0] == "#" and widths == {len(header) - 1}:
            self.header = header[1:]
        elif separator == _SPACES and widths == {len(header) + 1}:
            self.header = ["file" if is_image_name(first[0][0]) else "", *header]
        self.named = max((index + 1 for index, name in enumerate(self.header) if name), default=0)

    def pages(self) -> Iterator[Page]:
        """Polars splits the plain lines, and the others are read one by one. A fault comes after the rows above it."""
        width, start = len(self.header), self.start
        while start < len(self.lines):
            split, is_plain = self._split_plainly(start)
            odd, fault, end = [], None, start + split.height
            taken = is_plain.to_numpy(writable=True)
            try:
                for index, length, cells in self._records((~is_plain).arg_true().cast(pl.Int64) + start):
                    if length > 1:
                        taken[index - start : index - start + length], end = False, max(end, index + length)
                    if cells:
                        self._check_width(index + 1, cells)
                        odd.append([index + 1, *cells[:width], *[""] * (width - len(cells))])
            except _FaultyLineError as error:
                fault, taken[error.line - 1 - start :] = error, False
            rows = split.filter(taken)
            if odd:
                rows = pl.concat([rows, pl.DataFrame(odd, split.schema, orient="row")]).sort("line")
            if rows.height:
                yield Page(rows["line"], list(rows.drop("line")))
            if fault:
                raise ClipbiasError(f"{self.name}, line {fault.line}, {fault.problem}")
            start = end

    def _split_plainly(self, start: int) -> tuple[pl.DataFrame, pl.Series]:
        """A page of lines cut at each separator, and whether each is simply a whole row."""
        lines, width = pl.Series("text", self.lines[start : start + PAGE_ROWS], pl.String), len(self.header)
        cells = lines.str.splitn(self.separator, width + 1).struct.unnest()
        whole = cells[:, width - 1].is_not_null() & cells[:, width].is_null() & ~lines.str.contains('"', literal=True)
        cells = cells[:, :width].select(pl.all().str.strip_chars(BLANKS))
        is_row = cells.select(pl.any_horizontal(pl.all() != "")).to_series()
        is_row &= cells.select(pl.any_horizontal(pl.nth(at) != name for at, name in enumerate(self.header))).to_series()
        numbered = cells.select(pl.int_range(pl.len()).alias("line") + start + 1, pl.all())
        return numbered, whole & is_row & (self.separator != _SPACES)

    def _check_width(self, line: int, cells: list[str]) -> None:
        too_long = len(cells) > len(self.header) and any(cells[len(self.header) :])
        if too_long or (len(cells) < self.named and self._may_be_shifted(cells)):
            advice = f"Put quotes around a cell that holds {self.separator!r}"
            raise _FaultyLineError(
                line,
                f"has {len(cells)} cells under a header of {len(self.header)}. "
                f"{advice if too_long else 'Give it a cell for each column, even if that is empty'}.",
            )

    def _records(self, indices: Iterable[int]) -> Iterator[tuple[int, int, list[str]]]:
        """Each that starts at one of these lines, with its number of lines. An empty row or a header has no cells."""
        free = 0
        for index in indices:
            if index < free:
                continue
            if '"' in (line := self.lines[index]) and self.separator != _SPACES:
                cells, length = self._quoted(index)
            else:
                cells, length = _split(line, self.separator), 1
            yield index, length, cells if any(cells) and cells != self.written else []
            free = index + length

    def _quoted(self, index: int) -> tuple[list[str], int]:
        """The row that starts at this line, and how many lines it takes."""
        lines, separator = self.lines, self.separator
        reader = _reader(map(lines.__getitem__, range(index, len(lines))), separator, strict=True)
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error:
            cells = None
        below = lines[index + 1 : index + reader.line_num]
        plain = [cell.strip() for cell in lines[index].split(separator)]
        # Many programs write TSV without quoting, so there a quote may be only a part of the text.
        could_be_plain = separator == "\t" and len(plain) == len(self.header)
        if cells is not None:
            swallows = any(self._is_row(line, plain) for line in below)
            if not swallows and not (could_be_plain and len(cells) < len(plain)):
                return cells, reader.line_num
        if could_be_plain:
            return [_split(cell, "\t")[0] if cell[:1] == '"' == cell[1:][-1:] else cell for cell in plain], 1
        lenient = _reader([lines[index], ""], separator, strict=False)
        cells = [cell.strip() for cell in next(lenient)]
        if lenient.line_num > 1:
            raise _FaultyLineError(
                index + 1,
                "has a quote that is not closed in its row. "
                "Put quotes around the whole cell, and double each quote inside it.",
            )
        return cells, 1

    def _is_row(self, line: str, above: list[str]) -> bool:
        """Whether a line inside quotes is rather a row of its own, like the one `above`."""
        cells = [cell.strip() for cell in line.split(self.separator)]
        if self.separator == "\t" and len(cells) == len(above) == len(self.header) > 1:
            return True
        return any(is_image_name(one) and is_image_name(other) for one, other in zip(cells, above, strict=False))

    def _may_be_shifted(self, cells: list[str]) -> bool:
        """A short row may lack its last cells, or one in the middle. Its last value shows which, or may not."""
        last = max(index for index, cell in enumerate(cells) if cell)
        if last == 0:
            return False
        kind, (own, *later) = _kind(cells[last]), self._kinds[last : last + 1 + self.named - len(cells)]
        return any(kind in kinds or not (kind in own or (own and kinds <= {_IMAGE, _NUMBER})) for kinds in later)

    @cached_property
    def _kinds(self) -> list[set[str]]:
        """What each column holds in the rows that are whole."""
        rows = (cells for *_, cells in self._records(range(self.start, len(self.lines))))
        whole = list(islice((cells for cells in rows if len(cells) >= self.named), _COMPARED_ROWS))
        return [{_kind(cells[index]) for cells in whole if cells[index]} for index in range(self.named)]


def _kind(cell: str) -> str:
    if is_image_name(cell):
        return _IMAGE
    if cell.lstrip("-").replace(".", "", 1).isdigit():
        return _NUMBER
    return _SENTENCE if cell.count(" ") > 2 else cell.lower()
