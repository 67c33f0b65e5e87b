"""A user's SQL condition, rewritten so that it compares as a person would expect.

A source's cells are text. Beside a quoted text they compare as labels do, whatever their case. Beside a number they
compare as numbers, exactly. DuckDB parses the condition, and only its comparisons and columns are replaced.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from functools import cache
from numbers import Number
from typing import Any

import duckdb
import polars as pl

from clipbias.errors import UsageError, first_line
from clipbias_sql.computing import new_database
from clipbias_storage.labels import SEVERAL, column_name, labels, spelling, spellings
from clipbias_storage.schemas import LABELS
from clipbias_storage.tables import quote

Node = dict[str, Any]
Fetch = Callable[[str], pl.Series | None]
"""A column by its name, or None if there is none."""

_EXACT = ("item_id", "parent_id", "content_hash", "dataset", "model", "path", "uri", "caption", "attributes")
_SEVERAL = ("profession", "person")
_EQUALITIES = {"COMPARE_EQUAL": "", "COMPARE_IN": "", "COMPARE_NOTEQUAL": "NOT", "COMPARE_NOT_IN": "NOT"}
_COMPARISONS = ("COMPARISON", "BETWEEN")
_ARITHMETIC = {"+", "-", "*", "/", "//", "%", "abs", "round", "floor", "ceil", "least", "greatest"}
_NUMBER = "[+-]?[0-9]*[.]?[0-9]+(e[+-][0-9]+)?"
"""To a cast, nan is a number above all others, and a code like 12e3 is 12000."""
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


def evaluate(condition: str, fetch: Fetch) -> pl.Series:
    """For each row, true, false, or null where it has no value to decide by."""
    with _explained(condition), _database().cursor() as cursor:
        rewriter = _Rewriter(cursor, fetch)
        rewritten = rewriter.sql(rewriter.condition(rewriter.parse(condition)))
        frame = pl.DataFrame(rewriter.columns).to_arrow(compat_level=pl.CompatLevel.newest())
        return cursor.from_arrow(frame).project(f"{rewritten} AS verdict").pl()["verdict"]


@contextmanager
def _explained(condition: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, UsageError) as error:
        raise UsageError(
            f"--where {condition!r} does not work: {first_line(error).rstrip('.')}. It takes a condition like "
            "\"id = 1047 OR name = 'Ada'\" on the columns of `items` or the source's own, with text in single quotes."
        ) from None


_database = cache(new_database)


class _Rewriter:
    def __init__(self, cursor: duckdb.DuckDBPyConnection, fetch: Fetch) -> None:
        self._cursor, self._fetch, self.columns = cursor, cache(fetch), dict[str, pl.Series]()
        self._uses = 0

    def parse(self, expression: str) -> Node:
        if not expression.strip():
            raise UsageError("it is empty")
        statements = self._statements(f"SELECT 1 WHERE {expression}\n")
        select = statements[0]["node"]
        if statements[1:] or select | {"where_clause": None} != self._statements("SELECT 1")[0]["node"]:
            raise UsageError("it must be one condition")
        return select["where_clause"]

    def sql(self, node: Node) -> str:
        statement = self._statements("SELECT 1")[0]
        statement["node"]["select_list"] = [node]
        tree = json.dumps({"error": False, "statements": [statement]})
        return self._call("json_deserialize_sql", tree).removeprefix("SELECT ")

    def condition(self, node: Node) -> Node:
        """In `id = 1047 OR 1048`, SQL would read the last number as true."""
        if node["class"] == "CONJUNCTION" or node["type"] == "OPERATOR_NOT":
            return node | {"children": [self.condition(child) for child in node["children"]]}
        uses, rewritten = self._uses, self._rewritten(node, "truth")
        if uses == self._uses:
            raise UsageError(f"{self.sql(node)} compares no column")
        probe = self._cursor.from_arrow(pl.DataFrame(self.columns).clear().to_arrow())
        if probe.project(self.sql(rewritten)).types[0].id != "boolean":
            raise UsageError(f"{self.sql(node)} is a value, not a comparison")
        return rewritten

    def _rewritten(self, node: Any, form: str = "written") -> Any:
        """`form` is how to read the node, if it is a column."""
        if isinstance(node, list):
            return [self._rewritten(each, form) for each in node]
        if not isinstance(node, dict) or node.get("class") in ("CONSTANT", "LAMBDA"):
            return node
        if node.get("class") == "COLUMN_REF":
            return self.parse(self._column(_name(node), form))
        if node.get("class") == "SUBQUERY":
            return node | {"child": self._rewritten(node["child"], "usual")}
        if node.get("class") in _COMPARISONS or node.get("type") in _EQUALITIES:
            return self._comparison(node)
        if node.get("class") == "CONJUNCTION" or node.get("type") == "OPERATOR_NOT":
            return self.condition(node)
        if "class" in node:
            is_null_test = node["type"] in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "OPERATOR_COALESCE")
            form = "number" if node.get("function_name") in _ARITHMETIC else "usual" if is_null_test else "written"
        return {key: self._rewritten(value, form) for key, value in node.items()}

    def _comparison(self, node: Node) -> Node:
        keys = [key for key in ("left", "right", "input", "lower", "upper") if key in node]
        sides = [node[key] for key in keys] or node["children"]
        columns = [side for side in sides if side["class"] == "COLUMN_REF"]
        values = [side for side in sides if side["class"] != "COLUMN_REF"]
        form = "usual"
        if len(columns) == 1 and self._is_a_cell(name := _name(columns[0])):
            if node["type"] in _EQUALITIES and (node["class"] == "COMPARISON" or sides[0] is columns[0]):
                if all(map(_is_literal, values)):
                    tests = " OR ".join(self._equals(name, self._value(value)) for value in values)
                    return self.parse(f"{_EQUALITIES[node['type']]} ({tests})")
            elif all(map(_is_literal, values)):
                first = self._value(values[0])
                form = "number" if isinstance(first, Number) else "moment" if isinstance(first, date) else "usual"
        rewritten = self._rewritten(sides, form)
        return node | (dict(zip(keys, rewritten, strict=True)) if keys else {"children": rewritten})

    def _value(self, literal: Node) -> object:
        return self._cursor.sql(f"SELECT {self.sql(literal)}").fetchall()[0][0]

    def _equals(self, name: str, value: object) -> str:
        if value is None:
            raise UsageError(f"nothing equals NULL. Write {name} IS NULL")
        if isinstance(value, bool):
            return f"{self._column(name, 'truth')} = {value}"
        if isinstance(value, Number):
            tests = [self._equals(name, text) for text in self._spellings(name, value)]
            return " OR ".join(tests) or f"if({self._column(name, 'usual')} IS NULL, NULL, false)"
        column, text = self._column(name, "text"), quote(spelling(str(value)))
        return (
            f"list_contains(string_split({column}, '{SEVERAL}'), {text}) OR " * (name in _SEVERAL)
            + f"{column} = {text}"
        )

    def _spellings(self, name: str, number: Number) -> list[str]:
        """The cells that are this very number. Doubles only narrow them down, as they hold 15 digits."""
        texts = self._text(name).drop_nulls()
        texts = texts.str.split(SEVERAL).explode() if name in _SEVERAL else texts
        near = texts.filter(
            texts.str.contains(f"^{_NUMBER}$") & (texts.cast(pl.Float64, strict=False) == float(str(number)))
        )
        found = [text for text in near.unique().sort() if Decimal(text) == Decimal(str(number))]
        if len([text for text in found if text.isdigit()]) > 1:
            raise UsageError(f"{name} has both {' and '.join(map(repr, found))}. Put the one that you mean in quotes")
        return found

    def _column(self, name: str, form: str) -> str:
        """SQL for a column, which is added to those that the condition reads."""
        self._uses += 1
        series, key = self._series(name), f"{name} as {form}".replace('"', "")
        quoted = f'"{key}"'
        if not self._is_a_cell(name):
            self.columns[key] = series
            return quoted
        if form == "usual" and self._is_numeric(name):
            return self._column(name, "number")
        if key not in self.columns:
            self.columns[key] = series if form == "written" else self._text(name)
            if form == "usual" and name not in LABELS:
                self.columns[key] = self._labelled(name)
            if form == "truth":
                if not self._labelled(name).drop_nulls().is_in([*_TRUTHS, "0", "1"]).all():
                    raise UsageError(f"{name} has other values than true and false")
                self.columns[key] = self._labelled(name).replace_strict(_TRUTHS | {"0": False, "1": True}, default=None)
        if form == "moment":
            return f"TRY_CAST(upper({quoted}) AS TIMESTAMP)"
        if form == "number":
            return _as_number(quoted, self.columns[key])
        return f"({quoted} COLLATE NOCASE)" if form in ("written", "usual") else quoted

    def _series(self, name: str) -> pl.Series:
        if (series := self._fetch(name)) is None:
            raise UsageError(f"no item has a column {name!r}")
        return series

    def _is_a_cell(self, name: str) -> bool:
        return name not in _EXACT and self._series(name).dtype == pl.String

    def _text(self, name: str) -> pl.Series:
        if (key := f"{name} as text".replace('"', "")) not in self.columns:
            self.columns[key] = spellings(self._series(name))
        return self.columns[key]

    def _labelled(self, name: str) -> pl.Series:
        return labels(self._text(name))

    def _is_numeric(self, name: str) -> bool:
        """A code with a leading zero is not a quantity."""
        texts = self._labelled(name)
        numbers = texts.cast(pl.Float64, strict=False)
        return 0 < numbers.count() == texts.count() and not texts.str.contains(r"^0\d").any()

    def _statements(self, query: str) -> list[Node]:
        parsed = json.loads(self._call("json_serialize_sql", query))
        if parsed["error"]:
            raise UsageError(parsed["error_message"])
        return parsed["statements"]

    def _call(self, function: str, text: str) -> str:
        return self._cursor.sql(f"SELECT {function}({quote(text)})").fetchall()[0][0]


def _as_number(column: str, texts: pl.Series) -> str:
    """A double holds 15 digits, and an id may have more."""
    long = texts.str.contains(r"^[+-]?\d{16}").any()
    number = f"TRY_CAST({column} AS {'DECIMAL(38, 6)' if long else 'DOUBLE'})"
    return f"if(regexp_full_match({column}, '{_NUMBER}'), {number}, NULL)"


def _name(column: Node) -> str:
    return column_name(column["column_names"][-1])


def _is_literal(node: Node) -> bool:
    return not re.search(r'"class": "(COLUMN_REF|SUBQUERY)"', json.dumps(node))
