"""From format 1, where each encoder's table had its own copy of every item and label, to format 2."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import lance
import polars as pl
import pyarrow as pa

from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError
from clipbias_storage.embeddings import KEY, PAGE_ROWS, TABLE_PREFIX, VECTOR_COLUMNS, Embeddings
from clipbias_storage.files import PRECOMPUTED
from clipbias_storage.labels import labels
from clipbias_storage.listings import DESCRIPTION, with_row_ids
from clipbias_storage.places import remove
from clipbias_storage.schemas import LABELS, TABLES
from clipbias_storage.schemas.items import ITEMS, vectors_schema
from clipbias_storage.tables import POSITION, SLICE_ROWS, Tables, rows_at, scan_frames

_OLD_PREFIX = "embeddings_"
_SAID = [*LABELS, "attributes"]
_OLD_COLUMNS = ["item_id", "dataset", "modality", "path", "caption", "uri", "file_stamp", "parent_id", *_SAID]
_IS_BROUGHT = pl.col("content_hash").str.starts_with(PRECOMPUTED)
_WITHOUT_A_NAME = r"(?i)\.parquet::.+@\d+\+\d+$|, row \d+$"


def write_format_2(lake: Tables) -> None:
    """Reads only what format 1 had, and leaves that as it was, so it can start again after a kill."""
    print(f"Upgrading the lake at {lake.path} to format 2. This happens once.", file=sys.stderr)
    for name, schema in TABLES.items():
        table = lake.table(name)
        if table is not None and (lacking := [field for field in schema if field.name not in table.schema.names]):
            table.add_columns(pa.schema(lacking))
    old = {name.removeprefix(_OLD_PREFIX): lake.table(name) for name in lake.table_names(_OLD_PREFIX)}
    renamed = {key: new for key, table in old.items() if (new := _new_key(key, table))}
    old = {renamed.get(key, key): table for key, table in old.items()}
    encoder = pl.col("encoder").str.replace_many(renamed) if renamed else pl.col("encoder")
    for name in ("encoders", "query_vectors") if renamed else ():
        lake.overwrite(name, TABLES[name], [lake.read(name).with_columns(encoder)])
    runs = lake.read("runs").sort("finished_at").with_columns(encoder)
    embeds = runs.filter(job="embed", status="finished")
    rows = _with_keys(_old_rows(old), embeds)
    for key, table in old.items():
        assert table is not None
        _write_vectors(lake, key, table, rows.filter(encoder=key))
    items = _items(rows, lake.read("rejects").join(runs.select("run_id", "dataset"), on="run_id"), embeds)
    lake.overwrite("items", ITEMS, with_row_ids(items).iter_slices(SLICE_ROWS))
    if runs.height:
        lake.overwrite("runs", TABLES["runs"], [_with_listings(runs, embeds, _behind(rows))])


def delete_format_1(lake: Tables) -> None:
    for folder in lake.path.glob(f"{_OLD_PREFIX}*.lance"):
        remove(folder)


def _new_key(key: str, table: Any) -> str | None:
    """Format 1 counted a file manager's litter as part of a model's folder."""
    for name in table.to_table(["model"])["model"].unique().to_pylist() if key.startswith("local_") else ():
        with suppress(ClipbiasError):
            if (spec := ModelSpec.parse(name)).former_key == key:
                return spec.key
    return None


def _old_rows(tables: dict[str, Any]) -> pl.DataFrame:
    columns = [*_OLD_COLUMNS, *VECTOR_COLUMNS, "in_dataset", POSITION]
    schema = pa.schema([*ITEMS, *list(vectors_schema(1))[1:], pa.field("in_dataset", pa.bool_())])
    return pl.concat(
        part.with_columns(encoder=pl.lit(encoder))
        for encoder, table in ({"": None} | tables).items()
        for part in scan_frames(table, schema, columns)
    )


def _with_keys(rows: pl.DataFrame, embeds: pl.DataFrame) -> pl.DataFrame:
    """A dataset is as its latest embed left it. Vectors that were brought for the same item get one key."""
    latest = embeds.unique("dataset", keep="last").select("dataset", "encoder", latest=True)
    rows = rows.join(latest, on=["dataset", "encoder"], how="left", maintain_order="left")
    rows = rows.with_columns(present=pl.col("in_dataset") & pl.col("latest").fill_null(False))
    same = ["item_id", *_SAID]
    keys = rows.filter("present").select(*same, key="content_hash")
    of_files = rows.filter("in_dataset", ~_IS_BROUGHT).sort("present").unique(same, keep="last")
    keys = keys.join(of_files.select(*same, of_file="content_hash"), on=same, how="left", nulls_equal=True)
    keys = keys.select(*same, key=pl.coalesce("of_file", "key"), in_dataset=True)
    rows = rows.join(keys, on=[*same, "in_dataset"], how="left", nulls_equal=True, maintain_order="left")
    rows = rows.with_columns(pl.coalesce(pl.when(_IS_BROUGHT).then("key"), "content_hash").alias(KEY))
    # Two pictures cannot have one key, even if another encoder took them for copies.
    first = pl.col("content_hash").sort_by(_IS_BROUGHT, ~pl.col("present")).first().over("encoder", KEY)
    return rows.with_columns(pl.when(pl.col("content_hash") == first).then(KEY).otherwise("content_hash"))


def _write_vectors(lake: Tables, encoder: str, table: lance.LanceDataset, rows: pl.DataFrame) -> None:
    best = rows.sort("decoding_version", pl.col("precision") == "float32", "in_dataset").unique(KEY, keep="last")

    def pages() -> Iterator[pl.DataFrame]:
        for page in best.sort(POSITION).iter_slices(4 * PAGE_ROWS):
            yield page.hstack(pl.DataFrame(rows_at(table, page[POSITION].cast(pl.Int64).to_numpy(), ["vector"])))

    lake.overwrite(TABLE_PREFIX + encoder, vectors_schema(table.schema.field("vector").type.list_size), pages())
    Embeddings(lake, encoder).tidy()


def _items(rows: pl.DataFrame, rejects: pl.DataFrame, embeds: pl.DataFrame) -> pl.DataFrame:
    """The present rows are listing 1. Whatever else was ever stored or rejected lies before it."""
    last = embeds.unique("dataset", keep="last")
    rejects = rejects.with_columns(present=pl.col("run_id").is_in(last["run_id"].implode()))
    folders = last.select("dataset", folder=pl.col("source").str.replace(r"/[^/]*\.\w+$", "") + "/")
    rejects = rejects.join(folders, on="dataset", how="left").with_columns(
        path=pl.col("uri").str.strip_prefix(pl.col("folder"))
    )
    items = pl.concat([rows, rejects], how="diagonal").select(*_OLD_COLUMNS, KEY, "present")
    same = ["item_id", KEY, *_SAID]
    items = items.filter(pl.col("present") | ~pl.col("present").any().over(same)).unique(same, maintain_order=True)

    is_image = pl.col("modality") == "image"
    images = items.filter(is_image).sort("present").unique(["dataset", "path"], keep="last")
    items = items.join(
        images.select("dataset", "path", image_key=KEY), on=["dataset", "path"], how="left", maintain_order="left"
    )
    items = items.with_columns(
        image_key=pl.when(~is_image).then("image_key"),
        person=labels(items["attributes"].str.json_path_match("$.person")),
        named=~pl.col("uri").str.contains(_WITHOUT_A_NAME).fill_null(False),
        added_in=pl.col("present").cast(pl.Int64),
        removed_in=pl.when(~pl.col("present")).then(1),
    )
    place = ["dataset", "present", "modality", pl.when("named").then("path"), "caption", *DESCRIPTION]
    return items.with_columns(occurrence=pl.int_range(pl.len()).over(place))


def _behind(rows: pl.DataFrame) -> set[tuple[str, str]]:
    """Each dataset and encoder that had labels which another encoder's later embed had changed."""
    present = rows.filter("present")
    others = rows.filter("in_dataset", ~pl.col("present")).join(present, on="item_id", how="semi")
    relabelled = others.join(present, on=["item_id", *_SAID], how="anti", nulls_equal=True)
    return set(relabelled.select("dataset", "encoder").unique().iter_rows())


def _with_listings(runs: pl.DataFrame, embeds: pl.DataFrame, behind: set[tuple[str, str]]) -> pl.DataFrame:
    """A run stays in the views unless its source, its labels or a later run of its kind show it to be out of date."""
    sources = dict(embeds.select("dataset", "source").iter_rows())
    states = {run_id: json.loads(details).get("state") for run_id, details in embeds["run_id", "details"].iter_rows()}
    records = runs.to_dicts()

    def kind(run: dict[str, Any]) -> tuple[str, ...]:
        return run["dataset"], run["encoder"], run["job"].replace("debias", "audit")

    newest = {kind(run): states.get(run["items_run_id"]) for run in records if run["status"] == "finished"}
    last_embeds = set(embeds.unique("dataset", keep="last")["run_id"])
    for run in records:
        stale = (run["dataset"], run["encoder"]) in behind or run["source"] not in (None, sources.get(run["dataset"]))
        run["listing"] = int(not stale and states.get(run["items_run_id"]) == newest.get(kind(run)))
        if run["job"] == "embed":
            run["listing"] += run["run_id"] in last_embeds
            run["details"] = json.dumps(json.loads(run["details"]) | {"changed_in": 1})
    return pl.DataFrame(records, runs.schema)
