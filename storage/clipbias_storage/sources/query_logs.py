"""Query logs: a list with a query on each line, or a table with `query` and what else is known of each."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from clipbias.errors import ClipbiasError
from clipbias.queries.log import QueryLog
from clipbias.vectors import Floats, vector_problem
from clipbias_storage.labels import column_name, label, tidy
from clipbias_storage.places import Place
from clipbias_storage.sources.cells import as_vector
from clipbias_storage.sources.roles import ROLES, listed
from clipbias_storage.sources.tables import read_table
from clipbias_storage.sources.text import read_text

MAX_QUERIES = 100_000
QUERY_NAMES = "query queries search_query query_text search_term search_terms top_queries keyword keywords term q"

_COLUMNS = {
    "query": QUERY_NAMES,
    "count": "count counts traffic searches total_searches frequency freq impressions volume n",
    "profession": "profession occupation",
    "names": "names",
    "vector": "vector embedding emb",
}
_WHOLE_NUMBER = re.compile(r"(?P<digits>[1-9]\d{0,2}([,.' ])\d{3}(\2\d{3})*|\d{1,15})([.,]0{1,2})?")
_IN_EXPONENT_FORM = re.compile(r"\d(\.\d+)?e\+?(0?\d|1[0-4])", re.IGNORECASE)
_TOTALS = ("total", "totals", "grand total", "sum")
_NO_ATTRIBUTE = ("none", "nothing", "-")


def read_query_log(path: Place) -> QueryLog:
    """Spellings that differ only in case or spacing are one query, and the counts of its rows add up."""
    log, most_searched = QueryLog({}), dict[str, int]()
    for line, cells in _rows(path):
        if not (query := tidy(cells["query"])):
            continue
        where = f"{path.name}, row {line}"
        count = _count(cells.get("count", "1"), where)
        if query.rstrip(":") in _TOTALS and count == sum(log.counts.values()) > 1:
            continue  # A spreadsheet's last row.
        log.counts[query] = log.counts.get(query, 0) + count
        if len(log.counts) > MAX_QUERIES:
            raise ClipbiasError(f"{path.name} has over {MAX_QUERIES:,} different queries. Keep the most searched.")
        stated = ((log.professions, label(cells.get("profession")), "profession"), (log.names, _names(cells), "names"))
        for known, value, column in stated:
            if value is not None and known.setdefault(query, value) != value:  # type: ignore[arg-type]
                raise ClipbiasError(f"{where} gives its query another `{column}` than an earlier row does. Keep one.")
        if "vector" in cells and count > most_searched.get(query, -1):
            most_searched[query], log.vectors[query] = count, _vector(cells["vector"], where)
    if not log.counts:
        raise ClipbiasError(f"{path.name} has no queries.")
    if len(lengths := sorted({len(vector) for vector in log.vectors.values()})) > 1:
        raise ClipbiasError(f"{path.name} has vectors of {lengths[0]} and of {lengths[-1]} numbers. Use one model's.")
    return log


def named_rows(path: Place, columns: Mapping[str, str]) -> tuple[set[str], Iterator[tuple[int, dict[str, Any]]]]:
    """Which of `columns` a table has, and its rows' cells under those names. Each column lists its usual headings."""
    headings = {heading for usual in columns.values() for heading in usual.split()}
    header, rows = read_table(path, lambda cell: column_name(cell) in headings)
    found, places = [column_name(cell) for cell in header], {}
    for column, usual in columns.items():
        present = [heading for heading in found if heading in usual.split()]
        if len(present := [heading for heading in present if heading == column] or present) > 1:
            raise ClipbiasError(
                f"{path.name} has several columns that could be the `{column}`: {listed(present)}. Give one that name."
            )
        if present:
            places[column] = found.index(present[0])
    if "query" not in places:
        raise ClipbiasError(f"{path.name} has no `query` column (found: {listed(header)}). Name it in a first line.")

    def named() -> Iterator[tuple[int, dict[str, Any]]]:
        for line, row in rows:
            cells = {column: row[place] if place < len(row) else "" for column, place in places.items()}
            for column in cells.keys() - {"vector"}:
                cells[column] = ";".join(cells[column]) if isinstance(cells[column], list) else str(cells[column])
            yield line, cells

    return set(places), named()


def _rows(path: Place) -> Iterator[tuple[int, dict[str, Any]]]:
    if not path.is_file():
        raise ClipbiasError(f"{path} is not a file. --queries takes a file or `builtin`, and --query takes one query.")
    if path.suffix.lower() in (".txt", ".csv", ".tsv", ""):
        lines = read_text(path).splitlines()
        first = next((line for line in lines if line.strip()), "")
        has_header = any(column_name(cell.strip(' "')) in QUERY_NAMES.split() for cell in re.split("[,;\t|]", first))
        is_csv = path.suffix.lower() in (".csv", ".tsv")
        separators = "[,;\t|]" if is_csv else "\t"
        if not has_header and not any(re.search(separators, line) for line in lines):
            return ((number, {"query": line.strip('"') if is_csv else line}) for number, line in enumerate(lines, 1))
    return named_rows(path, _COLUMNS)[1]


def _count(text: str, where: str) -> int:
    """A count is whole, so 1,234 and 1.234 can only be thousands."""
    if _IN_EXPONENT_FORM.fullmatch(text) and float(text).is_integer():
        return int(float(text))
    if not (match := _WHOLE_NUMBER.fullmatch(tidy(text).replace("\u2019", "'"))):
        raise ClipbiasError(f"{where}: the count {text[:30]!r} is not a whole number of searches, like 120.")
    return int(re.sub(r"\D", "", match["digits"]))


def _names(cells: dict[str, Any]) -> frozenset[str] | None:
    """An empty cell leaves it to the word lists."""
    names = {column_name(name) for name in re.split("[;,|]", cells.get("names", ""))} - {""}
    return frozenset(ROLES.get(name, name) for name in names if name not in _NO_ATTRIBUTE) if names else None


def _vector(cell: Any, where: str) -> Floats:
    try:
        vector = as_vector(cell)
    except ValueError:
        vector = None
    if vector is None:
        raise ClipbiasError(f"{where}: the `vector` is not a list of numbers, like [0.1, -0.3].")
    if problem := vector_problem(vector):
        raise ClipbiasError(f"{where}: {problem}.")
    return np.asarray(vector, np.float32)
