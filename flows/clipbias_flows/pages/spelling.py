"""Stored rows with their labels as the user wrote them."""

from collections.abc import Iterable
from typing import Any

from clipbias.auditing.table import AND, INTERSECTION
from clipbias_storage.labels import SEVERAL
from clipbias_storage.schemas import LABELS

_GROUPS = ("value", "favoured_value", "rival_value")
_QUERIES = ("query", "best_query")


class Spelling:
    def __init__(self, rows: Iterable[tuple[str, str, str]]) -> None:
        self._written = {(attribute, value): written for attribute, value, written in rows}

    def of(self, attribute: str, value: str) -> str:
        if attribute == INTERSECTION:
            gender, between, race = value.partition(AND)
            return self.of("gender", gender) + between + self.of("race", race)
        parts = value.split(SEVERAL) if attribute == "profession" else [value]
        return SEVERAL.join(self._written.get((attribute, part), part) for part in parts)

    def of_query(self, query: str) -> str:
        """A profession keeps its capitals. Its underscores were searched for as spaces."""
        written = self.of("profession", query).replace("_", " ")
        return written if written.lower() == query else query

    def restore(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        for row in rows if self._written else ():
            for column, text in row.items():
                if not isinstance(text, str):
                    continue
                if column in _QUERIES:
                    row[column] = self.of_query(text)
                elif column in LABELS or (column in _GROUPS and "attribute" in row):
                    row[column] = self.of(column if column in LABELS else row["attribute"], text)
        return rows
