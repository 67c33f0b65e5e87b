"""Results on standard output. Users' text stays text in a terminal and in a spreadsheet."""

import csv
import json
import math
import re
import sys
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from clipbias.errors import printable
from clipbias_flows.cli.formats import Format
from clipbias_flows.outcome import Outcome

_TABLE_ROWS = 200
_LIST_ITEMS = 6
_FORMULA = re.compile(r"\s*[=@]|\s*[+-](?!\d+\.?\d*$)|[\t\r]")
_BREAKS = re.compile(r"[\t\n\r]")


def print_outcome(outcome: Outcome) -> None:
    print_lines(outcome.answer)
    if outcome.table.height:
        print_rows(outcome.table, Format.TABLE)
    print_lines(finding for finding in outcome.findings if finding not in "\n".join(outcome.answer))
    if outcome.report:
        print_lines([f"Report: {outcome.report}"])


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(_one_line(line))


def print_rows(rows: pl.DataFrame, style: Format) -> None:
    if style is Format.JSON:
        print(json.dumps(_finite(rows.to_dicts()), default=_plain))
    elif style is Format.CSV:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(_spreadsheet_cell, rows.columns))
        writer.writerows(map(_spreadsheet_cell, row) for row in rows.iter_rows())
    elif rows.width:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for name, kind in rows.schema.items():
            table.add_column(_terminal_cell(name), justify="right" if kind.is_numeric() else "left", overflow="fold")
        for row in rows.head(_TABLE_ROWS).iter_rows():
            table.add_row(*map(_terminal_cell, row))
        Console(width=None if sys.stdout.isatty() else 100_000).print(table)
        if rows.height > _TABLE_ROWS:
            print(f"First {_TABLE_ROWS} of {rows.height:,} rows. Use --format csv or json for all.")


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return str(value)


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, list):
        return [_finite(item) for item in value]
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _spreadsheet_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, default=_plain)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _terminal_cell(value: Any) -> Text:
    return Text(_one_line(_shown(value)))


def _one_line(text: str) -> str:
    return printable(_BREAKS.sub(" ", text))


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value[:_LIST_ITEMS]))}{', …' * (len(value) > _LIST_ITEMS)}]"
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < abs(value) < 5e-5 else f"{value:.{2 if abs(value) >= 100 else 4}f}"
    return "" if value is None else str(value)
