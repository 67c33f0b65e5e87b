"""Copies of the views, as a DuckDB file or as Parquet. The plain DuckDB client cannot read Lance."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from clipbias.errors import ClipbiasError, first_line
from clipbias_sql.catalog import comment_statements, macros_over
from clipbias_storage.places import Place
from clipbias_storage.tables import quote


def write_database(
    connection: duckdb.DuckDBPyConnection, views: Sequence[str], path: Place, dataset: str | None
) -> None:
    """Each view becomes a table with its comments, beside the macros that read them, in DuckDB 1.0's format."""
    with _built_aside(path) as draft:
        connection.execute(f"ATTACH {quote(str(draft))} AS exported (STORAGE_VERSION 'v1.0.0')").complete()
        try:
            for view in views:
                comments = comment_statements("TABLE", view, connection.view(view).columns, "exported.")
                connection.execute(
                    f"CREATE TABLE exported.{view} AS {_rows(connection, view, dataset)}; {comments}"
                ).complete()
            connection.execute(
                ";".join(["USE exported", *(macro.statement for macro in macros_over(views))])
            ).complete()
        finally:
            connection.execute("USE memory; DETACH exported").complete()
        # A client would replay the log of the file that this replaces.
        path.with_name(f"{path.name}.wal").unlink(missing_ok=True)


def write_parquet(connection: duckdb.DuckDBPyConnection, targets: Mapping[str, Place], dataset: str | None) -> None:
    for view, path in targets.items():
        with _built_aside(path) as draft:
            rows = _rows(connection, view, dataset)
            connection.execute(f"COPY ({rows}) TO {quote(str(draft))} (FORMAT parquet, COMPRESSION zstd)").complete()


def _rows(connection: duckdb.DuckDBPyConnection, view: str, dataset: str | None) -> str:
    if dataset is None or "dataset" not in connection.view(view).columns:
        return f"FROM {view}"
    if not connection.sql("SELECT 1 FROM runs WHERE dataset = ?", params=[dataset]).fetchall():
        raise ClipbiasError(f"There is no dataset {dataset!r}. List them with: clipbias sql 'FROM runs'")
    return f"FROM {view} WHERE dataset = {quote(dataset)}"


@contextmanager
def _built_aside(path: Place) -> Iterator[Path]:
    """An analyst may have the old file open, and must never open half of the new one."""
    if isinstance(path, Path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent if isinstance(path, Path) else None) as folder:
        draft = Path(folder) / f"draft{path.suffix}"
        try:
            yield draft
        except duckdb.IOException as error:
            raise ClipbiasError(f"{path} could not be written: {first_line(error)}") from None
        if isinstance(path, Path):
            draft.replace(path)
        else:
            path.fs.put_file(str(draft), path.path)
