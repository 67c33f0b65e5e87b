"""Builds the views over a lake's tables."""

from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import duckdb
import polars as pl

from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError
from clipbias_sql import catalog
from clipbias_sql.computing import new_database
from clipbias_sql.scanning import for_duckdb
from clipbias_storage.embeddings import TABLE_PREFIX, Embeddings
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location
from clipbias_storage.schemas import TABLES
from clipbias_storage.schemas.items import vectors_schema
from clipbias_storage.tables import quote

_ABOUT_THE_CATALOG = ("information_schema", "duckdb_", "pragma", "sqlite_", "pg_")
_ABOUT_OTHER_RUNS = {"runs", "pipeline_steps", "redactions", "rejects", "spellings"}
_OF_ONE_RUN = {name for name, schema in TABLES.items() if "run_id" in schema.names} - _ABOUT_OTHER_RUNS
_SHOWN_THROUGH = {"scores": "shown_queries", "further_shares": "shown_queries", "likelihoods": "shown_likelihood_runs"}
"""Each table with a row for every item of every run, and the view that chooses among those runs."""


def connect(lake: Location | None = None, *, run: str | None = None) -> duckdb.DuckDBPyConnection:
    """An ordinary in-memory DuckDB connection with the views and their comments, showing the lake as it is now.

    Derived views show the latest finished runs, or else the one run given. The connection locks nothing.
    """
    connection = Views(Lake.open(lake), run, [*catalog.relations(), *(f"lake_{name}" for name in TABLES)]).connection
    for view in catalog.view_names():
        connection.execute(catalog.comment_statements("VIEW", view, connection.view(view).columns)).complete()
    return connection


def connect_for(query: str, lake: Location | None, run: str | None = None) -> duckdb.DuckDBPyConnection:
    """With only what `query` names. Opening every table takes longer than most queries do, and far longer on S3."""
    words = catalog.words_of(query)
    if (
        "show" in words
        or any(word.startswith(_ABOUT_THE_CATALOG) for word in words)
        or not words & catalog.relations().keys()
    ):
        return connect(lake, run=run)
    return Views(Lake.open(lake), run, words).connection


class Views:
    """A connection that opens a table, and defines a view, only once it is named."""

    def __init__(self, lake: Lake, run: str | None, names: Iterable[str] = ()) -> None:
        self._lake, self._run, self._known = lake, run, set[str]()
        self.connection = new_database()
        self.connection.execute("CREATE TABLE chosen_run AS SELECT ?::VARCHAR AS run_id", [run]).complete()
        self._add([*names, "shown_runs"])
        if run and not self.connection.execute("SELECT run_id FROM shown_runs").fetchall():
            raise ClipbiasError(f"There is no finished run {run!r}. List them with: clipbias sql 'FROM runs'")

    def sql(self, query: str, /, **parameters: object) -> pl.DataFrame:
        self._add(catalog.words_of(query))
        return self.connection.sql(query, params=parameters).pl()

    def _add(self, names: Collection[str]) -> None:
        needed = catalog.needed_for(names, given=self._known)
        words = set(names).union(*(relation.words for relation in needed)) - self._known
        self._known |= words
        if tables := [name for name in TABLES if {f"lake_{name}", f"every_{name}"} & words]:
            self._known |= {f"{prefix}_{name}" for name in tables for prefix in ("lake", "every")}
            _add_tables(self.connection, self._lake, tables, self._run)
        if "lake_vectors" in words:
            _add_vectors(self.connection, self._lake)
        _add_functions(self.connection, self._lake, words)
        for relation in needed:
            self.connection.execute(relation.statement).complete()
        for name, view in _SHOWN_THROUGH.items():
            if name in tables and view in self._known and not self._run:
                shown = self.connection.sql(f"SELECT DISTINCT run_id FROM {view}").fetchall()
                _hold(self.connection, name, [run for (run,) in shown])


def _add_tables(connection: duckdb.DuckDBPyConnection, lake: Lake, names: list[str], run: str | None) -> None:
    # `runs` is opened first, so every run that it lists has all of its rows in the others.
    with ThreadPoolExecutor(16) as threads:
        tables = [lake.table(names[0]), *threads.map(lake.table, names[1:])]
    for name, table in zip(names, tables, strict=True):
        # Unlike a registered table, a view is seen by the cursors that Polars and notebooks make.
        rows = TABLES[name].empty_table() if table is None else for_duckdb(table)
        connection.from_arrow(rows).create_view(f"every_{name}")
        _hold(connection, name, [run] if run and name in _OF_ONE_RUN else [])


def _hold(connection: duckdb.DuckDBPyConnection, name: str, runs: list[str]) -> None:
    """`every_NAME` is a whole table, and `lake_NAME` has only these runs, if any: DuckDB hands no join on to Lance."""
    ids = sorted(map(quote, runs))
    # Only the range reaches Lance's index.
    held = f"WHERE run_id BETWEEN {ids[0]} AND {ids[-1]} AND run_id IN ({', '.join(ids)})" if ids else ""
    connection.execute(f"CREATE OR REPLACE VIEW lake_{name} AS FROM every_{name} {held}").complete()


def _add_vectors(connection: duckdb.DuckDBPyConnection, lake: Lake) -> None:
    tables = {each.name: for_duckdb(each.table) for each in Embeddings.of_every_encoder(lake) if each.table is not None}
    selects = []
    for index, (name, table) in enumerate((tables or {"": vectors_schema(1).empty_table()}).items()):
        connection.from_arrow(table).create_view(f"lake_vectors_{index}")
        encoder = duckdb.ConstantExpression(name.removeprefix(TABLE_PREFIX))
        selects.append(f"SELECT * REPLACE (vector::FLOAT[] AS vector), {encoder} AS encoder FROM lake_vectors_{index}")
    connection.execute(f"CREATE VIEW lake_vectors AS {' UNION ALL '.join(selects)}").complete()


def _add_functions(connection: duckdb.DuckDBPyConnection, lake: Lake, names: Collection[str]) -> None:
    @cache
    def encoder_of(model: str) -> str:
        key = ModelSpec.parse(model).key
        if lake.table(TABLE_PREFIX + key) is None:
            raise ClipbiasError(f"Nothing is embedded with {model}. Pass model_name := '...'.")
        return key

    @cache
    def text_vector(text: str, model: str, prompt: str, method: str, fitted_on: str) -> list[float]:
        from clipbias_storage.fixes import search_vector  # It imports SciPy, which other queries need not wait for.

        return search_vector(lake, ModelSpec.parse(model), text, prompt, method, fitted_on).tolist()

    if "encoder_of" in names:
        connection.create_function("encoder_of", encoder_of, ["VARCHAR"], "VARCHAR")
    if "text_vector" in names:
        connection.create_function("text_vector", text_vector, ["VARCHAR"] * 5, "FLOAT[]")
