"""Runs the macros on rows that a job has in hand, so that a figure which SQL defines is stored as SQL gives it."""

from functools import cache

import duckdb
import polars as pl

from clipbias_sql import catalog


def compute(query: str, **views: pl.DataFrame) -> pl.DataFrame:
    """`views` stand in for the marts that the query's macros read."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET enable_progress_bar = false").complete()
        for name, rows in views.items():
            connection.from_arrow(rows.to_arrow(compat_level=pl.CompatLevel.newest())).create_view(name)
        for relation in catalog.needed_for(catalog.words_of(query), given=views):
            connection.execute(relation.statement).complete()
        return connection.sql(query).pl()


def aggregate(query: str, images: pl.DataFrame) -> pl.DataFrame:
    """`query` reads `images`, and may call the macros that need no view. Several threads may call it at once."""
    with _with_macros().cursor() as connection:
        connection.execute("SET enable_progress_bar = false").complete()
        connection.register("images", images.to_arrow())
        return connection.sql(query).pl()


@cache
def _with_macros() -> duckdb.DuckDBPyConnection:
    # On one thread, the same rows are added up in the same order, and so give the same last digit.
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    for relation in catalog.macros_over(()):
        connection.execute(relation.statement).complete()
    return connection
