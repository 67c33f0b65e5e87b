"""Another engine's results: a table with `query`, `file`, and `rank`, `score` or `distance`."""

import math
import re
from collections.abc import Iterator
from itertools import islice

import polars as pl

from clipbias.errors import ClipbiasError
from clipbias_storage.labels import tidy
from clipbias_storage.places import Place
from clipbias_storage.sources.query_logs import QUERY_NAMES, named_rows
from clipbias_storage.sources.roles import ROLES

_COLUMNS = {
    "query": QUERY_NAMES,
    "file": " ".join(name for name, role in ROLES.items() if role == "file"),
    "rank": "rank position",
    "score": "score similarity",
    "distance": "distance",
}
_SIGNS = {"rank": -1, "score": 1, "distance": -1}
"""Where a table has several, the first decides: it is what users saw."""
_SCHEMA = {"line": pl.Int64, "query": pl.String, "file": pl.String, "score": pl.Float64}
_GROUPED_RANK = re.compile(r"[1-9]\d{0,2}([,.' ]\d{3})+")
_BATCH = 100_000


def read_rankings(path: Place) -> pl.DataFrame:
    """Rows of `line`, `query`, `file` and `score`, which is higher for a better result."""
    if not path.is_file():
        raise ClipbiasError(f"{path} is not a file. --rankings takes a table of `query`, `file` and `rank` or `score`.")
    present, rows = named_rows(path, _COLUMNS)
    order = next((column for column in _SIGNS if column in present), None)
    if order is None or "file" not in present:
        raise ClipbiasError(f"{path.name} needs the columns `query`, `file`, and `rank`, `score` or `distance`.")

    def results() -> Iterator[tuple[int, str, str, float]]:
        for line, cells in rows:
            query, value = tidy(cells["query"]), _number(cells[order], order)
            if not (query and cells["file"] and math.isfinite(value)):
                raise ClipbiasError(f"{path.name}, row {line}, needs a query, a file and a number as its `{order}`.")
            yield line, query, cells["file"], _SIGNS[order] * value

    remaining = results()
    batches = [
        pl.DataFrame(batch, _SCHEMA, orient="row") for batch in iter(lambda: list(islice(remaining, _BATCH)), [])
    ]
    if not batches:
        raise ClipbiasError(f"{path.name} has no results.")
    return pl.concat(batches)


def _number(text: str, column: str) -> float:
    """A rank is whole, so its marks can only set thousands apart. A score's comma is a decimal one."""
    text = tidy(text) if not text.isascii() else text
    try:
        is_grouped = column == "rank" and _GROUPED_RANK.fullmatch(text)
        return float(re.sub(r"\D", "", text) if is_grouped else text.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return math.nan
