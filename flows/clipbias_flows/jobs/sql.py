"""`sql`: ask the views one question."""

from typing import Annotated

import duckdb
import polars as pl

from clipbias.errors import ClipbiasError
from clipbias_flows.options import Option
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
        return execute(connection, query)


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
