"""One run's part of a report, and the access to its figures."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from clipbias_sql.catalog import view_names
from clipbias_sql.connection import connect_for
from clipbias_storage.lake import Lake

Row = dict[str, Any]


@dataclass(frozen=True)
class Section:
    title: str
    template: str
    run: Row
    findings: list[str]
    summary: pl.DataFrame
    content: Row


class Reader:
    """The views, held to one run."""

    def __init__(self, lake: Lake, run_id: str) -> None:
        self.lake = lake
        self._connection = connect_for(" ".join(view_names()), lake.uri, run_id)
        self.run = self.record(run_id)

    def rows(self, query: str, **parameters: Any) -> list[Row]:
        return self._connection.sql(query, params=parameters).pl().to_dicts()

    def record(self, run_id: str) -> Row:
        (record,) = self.rows("FROM runs WHERE run_id = $run_id", run_id=run_id)
        return record | {name: json.loads(record[name]) for name in ("parameters", "details", "versions")}


def grouped(rows: Iterable[Row], *keys: str) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys) if len(keys) > 1 else row[keys[0]], []).append(row)
    return groups
