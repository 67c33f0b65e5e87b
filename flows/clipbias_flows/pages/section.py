"""One run's part of a report, and the access to its figures."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from clipbias.auditing.table import PLAIN
from clipbias_flows.pages.spelling import Spelling
from clipbias_sql.connection import Views
from clipbias_storage.lake import Lake

Row = dict[str, Any]


@dataclass(frozen=True)
class Point:
    label: str
    sentences: list[str]
    command: str | None = None
    is_list: bool = False


@dataclass(frozen=True)
class Answer:
    """The first screen of a report, and the first lines in a terminal."""

    tone: str
    headline: str
    points: list[Point]

    @property
    def lines(self) -> list[str]:
        lines = [self.headline]
        for point in self.points:
            first, *rest = point.sentences if point.is_list else [" ".join(point.sentences)]
            lines += [f"{point.label}: {first}", *(f"  {sentence}" for sentence in rest)]
            lines += [f"    {point.command}"] if point.command else []
        return lines


@dataclass(frozen=True)
class Section:
    title: str
    template: str
    run: Row
    findings: list[str]
    summary: pl.DataFrame
    content: Row
    answer: Answer | None = None


class Reader:
    """The views, held to one run."""

    def __init__(self, lake: Lake, run_id: str) -> None:
        self.lake = lake
        self._views = Views(lake, run_id)
        self.spelling = Spelling(())
        self.run = self.record(run_id)
        self.method: str = self.run["parameters"].get("method", PLAIN)
        written = self._views.sql(
            "SELECT attribute, value, written FROM lake_spellings WHERE run_id IN ($a, $b) ORDER BY run_id = $b",
            a=self.run["items_run_id"],
            b=run_id,
        )
        self.spelling = Spelling(written.rows())

    def rows(self, query: str, /, **parameters: Any) -> list[Row]:
        """With labels and professions as the user wrote them, which is not how SQL finds them."""
        return self.spelling.restore(self._views.sql(query, **parameters).to_dicts())

    def record(self, run_id: str) -> Row:
        (record,) = self.rows("FROM runs WHERE run_id = $run_id", run_id=run_id)
        return record | {name: json.loads(record[name]) for name in ("parameters", "details", "versions")}


def grouped(rows: Iterable[Row], *keys: str) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys) if len(keys) > 1 else row[keys[0]], []).append(row)
    return groups
