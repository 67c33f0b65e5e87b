"""`export`: write the views, or a fix, to files that work without clipbias."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from clipbias.debiasing.fix_file import fix_as_bytes
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.errors import UsageError
from clipbias_flows.options import Option
from clipbias_sql.catalog import view_names
from clipbias_sql.connection import connect_for
from clipbias_sql.exporting import write_database, write_parquet
from clipbias_storage.fixes import RECOMMENDED, find_fix
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location, Place, locate, write_whole

_FIX, _DATABASE, _PARQUET, _FOLDER = ".safetensors", ".duckdb", ".parquet", ""


def export(
    file: Annotated[Location, Option("A .duckdb, .parquet or .safetensors file, or a folder.", role="output")],
    *,
    views: Annotated[Sequence[str], Option("[default: all but embeddings]", "NAME", "--view")] = (),
    method: Annotated[str, Option("The fix.", "NAME")] = RECOMMENDED,
    dataset: Annotated[str | None, Option("Keep to this dataset.")] = None,
    model: Annotated[str, Option("The fix's model.")] = DEFAULT_MODEL,
    run: str | None = None,
    lake: Location | None = None,
) -> Place:
    """Write `views` as a .duckdb file, as a folder of Parquet files, or one of them as a .parquet file.

    They default to all but `embeddings`, and `dataset` keeps to its rows. A .safetensors file takes a fix
    instead, for `load_fix` or a few lines of NumPy.
    """
    kind, path, opened = check_export(file, views), locate(file), Lake.open(lake)
    chosen = list(dict.fromkeys(views)) or [name for name in view_names() if name != "embeddings"]
    if kind == _FIX:
        wanted = {column: value for column, value in {"dataset": dataset, "run_id": run}.items() if value}
        write_whole(path, fix_as_bytes(find_fix(opened, ModelSpec.parse(model), method, **wanted)))
    else:
        with connect_for(" ".join([*chosen, "runs"]), opened.uri, run) as connection:
            if kind == _DATABASE:
                write_database(connection, chosen, path, dataset)
            else:
                targets = {name: path if kind == _PARQUET else path / f"{name}{_PARQUET}" for name in chosen}
                write_parquet(connection, targets, dataset)
    opened.note_export(path)
    return path


def check_export(file: Location, views: Sequence[str]) -> str:
    """Returns the kind of file."""
    path = locate(file)
    kind = _FOLDER if path.is_dir() else path.suffix.lower()
    if kind not in (_FIX, _DATABASE, _PARQUET, _FOLDER) or (kind == _FOLDER and path.is_file()):
        raise UsageError(f"{file} should be a .duckdb, .parquet or .safetensors file, or a folder for Parquet files.")
    if unknown := [name for name in views if name not in view_names()]:
        raise UsageError(f"There is no view {unknown[0]!r}. Use: {', '.join(view_names())}.")
    if kind == _PARQUET and len(set(views)) != 1:
        raise UsageError(
            f"A Parquet file holds one view. Name it with --view, or export to the folder {Path(path.name).stem}."
        )
    if kind == _FIX and views:
        raise UsageError("A .safetensors file holds a fix, and no --view.")
    return kind


def check_step(options: Mapping[str, Any]) -> None:
    check_export(options["file"], options.get("views", ()))
