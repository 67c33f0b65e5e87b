"""`sql`: ask the views one question."""

import sys
from typing import Annotated

import duckdb
import polars as pl

from clipbias.errors import ClipbiasError
from clipbias_flows.options import Option
from clipbias_sql.catalog import needed_for, words_of
from clipbias_sql.connection import connect_for
from clipbias_storage.places import Location


def sql(
    query: Annotated[str, Option("DuckDB SQL over the views. Leave it out for a shell.")],
    *,
    run: str | None = None,
    lake: Location | None = None,
) -> pl.DataFrame:
    """Run a query over the views, which show the latest runs unless `run` names one."""
    with connect_for(query, lake, run) as connection:
        if run is None:
            say_what_is_out_of_date(connection, query)
        return execute(connection, query)


def say_what_is_out_of_date(connection: duckdb.DuckDBPyConnection, query: str = "shown_runs") -> None:
    """Or an empty answer could be taken for a clean one."""
    if not any(relation.name == "shown_runs" for relation in needed_for(words_of(query))):
        return
    hidden = connection.sql(
        """SELECT replace(job, 'debias', 'audit') AS kind, dataset, model, arg_max(run_id, finished_at)
        FROM dated_runs WHERE status = 'finished' AND job IN ('audit', 'debias', 'likelihood')
        GROUP BY ALL HAVING NOT bool_or(is_current) ORDER BY ALL"""
    )
    for kind, dataset, model, run_id in hidden.fetchall():
        print(
            f"Dataset {dataset!r} has changed since its last {kind} with {model}, so the views leave that out. "
            f"Run it again, or see it with --run {run_id}.",
            file=sys.stderr,
        )


def execute(connection: duckdb.DuckDBPyConnection, query: str) -> pl.DataFrame:
    try:
        result = connection.sql(query)
        if result is None:
            return pl.DataFrame()
        # Polars has no type for these two.
        texts = [
            f"#{i}::VARCHAR" if kind.id in ("interval", "union") else f"#{i}" for i, kind in enumerate(result.types, 1)
        ]
        frame = result.project(", ".join(f"{text} AS c{i}" for i, text in enumerate(texts))).pl()
    except duckdb.Error as error:
        raise ClipbiasError(str(error).partition("\n\nAt:")[0].strip()) from None
    names = result.columns
    frame.columns = [f"{name}_{i}" if name in names[:i] else name for i, name in enumerate(names)]
    return frame
