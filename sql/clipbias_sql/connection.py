"""Builds the views over a lake's tables."""

import re
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import duckdb

from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError
from clipbias_storage.embeddings import TABLE_PREFIX
from clipbias_storage.labels import query_text
from clipbias_storage.lake import Lake, Location
from clipbias_storage.queries import query_vectors
from clipbias_storage.schemas import TABLES, embeddings_schema

_SQL = Path(__file__).parent


def connect(lake: Location | None = None, *, run: str | None = None) -> duckdb.DuckDBPyConnection:
    """An in-memory DuckDB connection with the views, showing the lake as it is now.

    Derived views show the latest finished runs, or else the one run given. The connection locks nothing.
    """
    opened = Lake.open(lake)
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    # `runs` is the first of the tables, so every run that it lists has all of its rows in the others.
    for name, schema in TABLES.items():
        table = opened.table(name)
        connection.register(f"lake_{name}", schema.empty_table() if table is None else table)
    _register_embeddings(connection, opened)
    connection.execute("CREATE TEMP TABLE chosen_run AS SELECT ?::VARCHAR AS run_id", [run]).complete()
    _register_functions(connection, opened)
    connection.execute(_definitions()).complete()
    if run and not connection.execute("SELECT run_id FROM stg_shown_runs").fetchall():
        raise ClipbiasError(f"There is no finished run {run!r}. List them with: clipbias sql 'FROM runs'")
    return connection


def view_names() -> list[str]:
    return sorted(path.stem for path in _SQL.glob("marts/*.sql"))


def _register_embeddings(connection: duckdb.DuckDBPyConnection, lake: Lake) -> None:
    tables = {name: lake.table(name) for name in lake.table_names(TABLE_PREFIX)}
    selects = []
    for index, (name, table) in enumerate((tables or {"": embeddings_schema(1).empty_table()}).items()):
        connection.register(f"lake_embeddings_{index}", table)
        encoder = duckdb.ConstantExpression(name.removeprefix(TABLE_PREFIX))
        selects.append(
            f"SELECT * REPLACE (vector::FLOAT[] AS vector), {encoder} AS encoder FROM lake_embeddings_{index}"
        )
    connection.execute(f"CREATE TEMP VIEW lake_embeddings AS {' UNION ALL '.join(selects)}").complete()


def _register_functions(connection: duckdb.DuckDBPyConnection, lake: Lake) -> None:
    @cache
    def encoder_of(model: str) -> str:
        key = ModelSpec.parse(model).key
        if lake.table(TABLE_PREFIX + key) is None:
            raise ClipbiasError(f"Nothing is embedded with {model}. Pass model_name := '...'.")
        return key

    @cache
    def text_vector(text: str, model: str) -> list[float]:
        return query_vectors(lake, ModelSpec.parse(model), [query_text(text)])[0].tolist()

    connection.create_function("encoder_of", encoder_of, ["VARCHAR"], "VARCHAR")
    connection.create_function("text_vector", text_vector, ["VARCHAR", "VARCHAR"], "FLOAT[]")


@cache
def _definitions() -> str:
    """Every .sql file as a statement, each after those that it names."""
    paths = {path.stem: path for path in sorted(_SQL.glob("*/*.sql"))}
    bodies = {name: path.read_text(encoding="utf-8") for name, path in paths.items()}
    needs = {
        name: set(re.findall(r"\w+", re.sub(r"--.*", "", body))) & set(bodies) - {name} for name, body in bodies.items()
    }
    return ";\n".join(
        bodies[name] if paths[name].parent.name == "macros" else f"CREATE TEMP VIEW {name} AS\n{bodies[name]}"
        for name in TopologicalSorter(needs).static_order()
    )
