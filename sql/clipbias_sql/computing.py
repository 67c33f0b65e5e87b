"""Runs the macros on rows that a job has in hand, so that a figure which SQL defines is stored as SQL gives it."""

from functools import cache
from threading import Lock

import duckdb
import polars as pl

from clipbias_sql import catalog

_starting = Lock()


def new_database(**settings: int) -> duckdb.DuckDBPyConnection:
    """In memory. It never downloads an extension."""
    return duckdb.connect(config={"autoinstall_known_extensions": False, **settings})


def compute(query: str, **views: pl.DataFrame) -> pl.DataFrame:
    """`views` stand in for the marts that the query's macros read. Several threads may call it at once."""
    with _starting:
        database = _database()
    with database.cursor() as connection:
        connection.execute("SET enable_progress_bar = false").complete()
        for name, rows in views.items():
            connection.register(name, rows.to_arrow(compat_level=pl.CompatLevel.newest()))
        for relation in catalog.needed_for(catalog.words_of(query), given=views):
            if relation not in _lasting_macros():
                connection.execute(relation.statement.replace("CREATE ", "CREATE TEMP ")).complete()
        return connection.sql(query).pl()


def aggregate(query: str, images: pl.DataFrame) -> pl.DataFrame:
    return compute(query, images=images)


@cache
def _database() -> duckdb.DuckDBPyConnection:
    # On one thread, the same rows are added up in the same order, and so give the same last digit.
    connection = new_database(threads=1)
    for relation in _lasting_macros():
        connection.execute(relation.statement).complete()
    return connection


@cache
def _lasting_macros() -> list[catalog.Relation]:
    return catalog.macros_over(())
