"""Removing items and all that derives from them, down to the bytes on disk.

Hashes of what is to go are written first, and the purge works from those alone. So it can be run again after
a crash, and a later `embed` can tell what must not come back.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import lance
import polars as pl
import pyarrow as pa

from clipbias_storage.embeddings import TABLE_PREFIX, Embeddings
from clipbias_storage.generated import FOLDER, Generated
from clipbias_storage.items import digest, item_id
from clipbias_storage.labels import tidy
from clipbias_storage.lake import Lake
from clipbias_storage.places import write_whole
from clipbias_storage.runs import finished_runs
from clipbias_storage.schemas import TABLES, WRITTEN_OUTSIDE_RUNS
from clipbias_storage.search import keep_indexed

_KEYS = ("item_id", "content_hash", "parent_id", "parent_content_hash", "source_id")
_ROW = ["item_id", "dataset", "modality", "path", "uri", "caption", "content_hash", "parent_id"]


@dataclass(frozen=True)
class Doomed:
    rows: pl.DataFrame
    """The chosen items, their copies in any dataset or version, their captions, and all that was made from them."""

    @property
    def keys(self) -> pl.Series:
        return pl.concat([self.rows["item_id"], self.rows["content_hash"]]).drop_nulls().unique()


def every_row(lake: Lake) -> pl.DataFrame:
    """Of every model, in or out of its dataset, and the rejects too."""
    tables = [
        Embeddings(lake, name.removeprefix(TABLE_PREFIX)).describe(None, _ROW)
        for name in lake.table_names(TABLE_PREFIX)
    ]
    rejects = lake.read("rejects").join(lake.read("runs", ["run_id", "dataset"]), on="run_id", how="left")
    return (
        pl.concat([*tables, rejects], how="diagonal")
        .select(pl.col("^(" + "|".join(_ROW) + ")$"))
        .match_to_schema(dict.fromkeys(_ROW, pl.String), missing_columns="insert")
    )


def doom(rows: pl.DataFrame, item_ids: pl.Series) -> Doomed:
    chosen = rows.filter(pl.col("item_id").is_in(item_ids.implode()))
    while True:
        keys, images = Doomed(chosen).keys.implode(), chosen.filter(modality="image")
        of_an_image = pl.struct("dataset", "path").is_in(
            images.select(pl.struct("dataset", "path")).to_series().implode()
        )
        related = rows.filter(
            pl.any_horizontal(pl.col("item_id", "content_hash", "parent_id").is_in(keys))
            | pl.col("uri").is_in(images["uri"].implode())
            | (of_an_image & pl.col("path").is_not_null())
        )
        if related.height == chosen.height:
            return Doomed(related)
        chosen = related


def runs_holding(lake: Lake, keys: pl.Series, tables: tuple[str, ...] = tuple(TABLES)) -> set[str]:
    found: set[str] = set()
    for name in tables:
        if columns := [column for column in _KEYS if column in TABLES[name].names]:
            for part in lake.scan(name, ["run_id", *columns]):
                found |= set(part.filter(_names_any(columns, keys))["run_id"])
    return found


def forgotten(lake: Lake) -> pl.Series:
    return lake.read("forgotten")["hash"]


def without_forgotten(items: pl.DataFrame, hashes: pl.Series) -> pl.DataFrame:
    """Not even a reject is kept of these, as it would hold the path."""
    if hashes.is_empty():
        return items
    gone = items.filter(_names_any(["item_id", "content_hash", "parent_id"], hashes))
    paths = gone.filter(modality="image")["path"]
    return items.join(gone, on="item_id", how="anti", maintain_order="left").filter(
        ~pl.col("path").is_in(paths.implode()).fill_null(False)
    )


def forget(lake: Lake, doomed: Doomed) -> None:
    """Call this while no one else writes."""
    write_whole(lake.purge_marker, b"")
    captions = [digest(tidy(caption)) for caption in doomed.rows["caption"].drop_nulls()]
    held = runs_holding(lake, doomed.keys) | {
        run["run_id"] for run in finished_runs(lake, job="embed") if run["dataset"] in doomed.rows["dataset"]
    }
    lake.append("redactions", [pl.DataFrame({"run_id": sorted(held)}, {"run_id": pl.String})])
    lake.append("forgotten", [pl.DataFrame({"hash": [*doomed.keys, *captions]}, {"hash": pl.String})])
    purge(lake)


def purge(lake: Lake) -> None:
    hashes = forgotten(lake)
    for report in lake.path.glob("reports/*"):
        report.unlink()
    _purge_generated(lake, hashes)
    for name in [*TABLES, *lake.table_names(TABLE_PREFIX)]:
        if (table := lake.table(name)) is not None:
            _purge_table(lake, name, table, hashes)
    lake.purge_marker.unlink(missing_ok=True)


def _names_any(columns: list[str], hashes: pl.Series) -> pl.Expr:
    return pl.any_horizontal(pl.col(columns).is_in(hashes.implode())).fill_null(False)


def _purge_table(lake: Lake, name: str, table: lance.LanceDataset, hashes: pl.Series) -> None:
    """Deleting rows leaves their bytes in the files, so the others are written afresh and every old file dropped."""
    columns = [column for column in _KEYS if column in table.schema.names]

    def survivors() -> Iterator[pa.RecordBatch]:
        for batch in table.to_batches(batch_size=4096, batch_readahead=2, fragment_readahead=1):
            if name == "runs":  # An error message may quote a path.
                details = [_without_error(text) for text in batch["details"].to_pylist()]
                yield batch.set_column(
                    batch.schema.get_field_index("details"),
                    batch.schema.field("details"),
                    pa.array(details, pa.string()),
                )
            elif name == "query_vectors":
                yield batch.filter(
                    pl.Series([digest(text) for text in batch["query"].to_pylist()])
                    .is_in(hashes.implode())
                    .not_()
                    .to_arrow()
                )
            else:
                yield batch.filter(
                    pl.DataFrame(batch.select(columns)).select(~_names_any(columns, hashes)).to_series().to_arrow()
                )

    if columns or name in ("runs", "query_vectors"):
        table = lance.write_dataset(
            pa.RecordBatchReader.from_batches(table.schema, survivors()), table, mode="overwrite"
        )
    table.cleanup_old_versions(timedelta(0), delete_unverified=name not in WRITTEN_OUTSIDE_RUNS)
    if name.startswith(TABLE_PREFIX):
        keep_indexed(Embeddings(lake, name.removeprefix(TABLE_PREFIX)))


def _without_error(details: str) -> str:
    return json.dumps({key: value for key, value in json.loads(details).items() if key != "error"})


def _purge_generated(lake: Lake, hashes: pl.Series) -> None:
    """A file that no manifest lists is left from an interrupted run. Whose it is cannot be told, so it goes too."""
    gone, kept = set(hashes), set()
    for dataset in {run["dataset"] for run in lake.read("runs", job="embed").to_dicts()}:
        target = Generated(lake, dataset)
        if target.manifest.exists():
            rows = [
                row
                for row in target.listed()
                if not gone & {item_id(dataset, row["file"]), item_id(dataset, row.get("parent")), row.get("parent_id")}
            ]
            target.write_manifest(rows)
            kept |= {
                target.manifest,
                *(target.folder / name for row in rows for name in (row["file"], row["file"][:-3] + "npy")),
            }
    for path in (lake.path / FOLDER).glob("*/*"):
        if path not in kept:
            path.unlink()
