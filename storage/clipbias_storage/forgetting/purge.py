"""Carries out a plan. Deleted rows leave their bytes behind, so the files that held them are written afresh."""

import json
from collections.abc import Iterator
from datetime import timedelta

import lance
import polars as pl
import pyarrow as pa
from lance.fragment import write_fragments

from clipbias_storage.embeddings import KEY, Embeddings
from clipbias_storage.forgetting.derived import Derived, Edit, without_mentions
from clipbias_storage.forgetting.plan import Plan
from clipbias_storage.generated import FOLDER, Generated
from clipbias_storage.items import item_id
from clipbias_storage.lake import Lake
from clipbias_storage.places import remove
from clipbias_storage.schemas import TABLES
from clipbias_storage.tables import FRAGMENT_ROWS, as_batches, conform
from clipbias_storage.upkeep import drop_old_versions


def purge(lake: Lake, plan: Plan) -> None:
    """Call this while no one else writes. It may be repeated from any point."""
    _add_once(lake, "forgotten", "hash", plan.bans)
    _add_once(lake, "redactions", "run_id", plan.runs)
    _add_once(lake, "deleted_fits", "run_id", plan.fits)
    for report in lake.path.glob("reports/*"):
        remove(report)
    derived, going = Derived(lake, plan), plan.spans["row_id"].implode()
    _rewrite(lake, "items", ["row_id"], lambda rows: rows.filter(~pl.col("row_id").is_in(going)))
    for name, schema in TABLES.items():
        if name != "runs" and "run_id" in schema.names:
            _rewrite(lake, name, derived.columns_of(name), derived.edit_of(name))
    _rewrite(lake, "runs", TABLES["runs"].names, lambda rows: _scrubbed_runs(rows, derived))
    _rewrite(lake, "query_vectors", ["encoder", "query"], derived.query_cache_edit())
    listed = pl.concat(part[KEY].hash() for part in lake.scan("items", [KEY]))
    for embeddings in Embeddings.of_every_encoder(lake):
        _purge_vectors(embeddings, listed)
    _purge_generated(lake)
    for name in lake.table_names():
        drop_old_versions(lake, name, timedelta(0))
    lake.purge_marker.unlink(missing_ok=True)


def _add_once(lake: Lake, name: str, column: str, values: pl.Series) -> None:
    new = values.filter(~values.is_in(lake.read(name, [column])[column].implode()))
    if new.len():
        lake.append(name, [new.to_frame(column)])


def _rewrite(lake: Lake, name: str, columns: list[str], edit: Edit) -> None:
    """Replace the fragments that `edit` changes, as `columns` show, and those that hide rows that were deleted."""
    if (table := lake.table(name)) is None:
        return

    def is_changed(fragment: lance.LanceFragment) -> bool:
        rows = pl.DataFrame(fragment.to_table(columns))
        return fragment.num_deletions > 0 or not edit(rows).equals(rows)

    def edited(fragments: list[lance.LanceFragment]) -> Iterator[pl.DataFrame]:
        return (edit(pl.DataFrame(batch)) for fragment in fragments for batch in fragment.to_batches())

    if changed := list(filter(is_changed, table.get_fragments())):
        written = write_fragments(as_batches(edited(changed), table.schema), table, max_rows_per_file=FRAGMENT_ROWS)
        update = lance.LanceOperation.Update([fragment.fragment_id for fragment in changed], [], written)
        lance.LanceDataset.commit(table, update, read_version=table.version)


def _scrubbed_runs(runs: pl.DataFrame, derived: Derived) -> pl.DataFrame:
    def scrubbed(run: dict[str, str]) -> dict[str, str]:
        # An error may quote a path, and a probe's classes are labels.
        unwanted = {"error", *["classes"] * (run["run_id"] in derived.plan.fits)}
        details = {name: value for name, value in json.loads(run["details"]).items() if name not in unwanted}
        parameters = without_mentions(json.loads(run["parameters"]), derived.mentions(run["run_id"]))
        return {"details": json.dumps(details), "parameters": json.dumps(parameters)}

    return runs.with_columns(*pl.DataFrame(map(scrubbed, runs.iter_rows(named=True))))


def _purge_vectors(embeddings: Embeddings, listed: pl.Series) -> None:
    """A vector stays only while a row of `items` has its content. Compacting takes it out of the index as well."""
    table = embeddings.table
    assert table is not None
    keys = pl.concat(embeddings.scan([KEY]))
    unlisted = keys.filter(~pl.col(KEY).hash().is_in(listed.implode()))
    if unlisted.height == keys.height:  # An index would keep its centroids.
        embeddings.lake.overwrite(embeddings.name, table.schema, [])
        embeddings.tidy()
        return
    if unlisted.height:
        key_only = pa.schema([table.schema.field(KEY)])
        table.merge_insert(KEY).when_matched_delete().execute(conform(unlisted, key_only))
    fragments = {fragment.fragment_id: fragment.num_deletions for fragment in table.get_fragments()}
    for index in table.describe_indices():
        # It keeps the codes of a fragment that was deleted whole.
        if any(set(segment.fragment_ids) - set(fragments) for segment in index.segments):
            table.drop_index(index.name)
    whole = [number for number, deletions in fragments.items() if not deletions]
    table.optimize.compact_files(
        target_rows_per_fragment=FRAGMENT_ROWS, materialize_deletions_threshold=0, excluded_fragment_ids=whole
    )
    embeddings.tidy()


def _purge_generated(lake: Lake) -> None:
    """A file that no item stands for is left from an interrupted run. Whose it is cannot be told, so it goes too."""
    kept = set()
    for dataset in set(lake.read("runs", ["dataset"], job="embed")["dataset"]):
        target = Generated(lake, dataset)
        if target.manifest.exists():
            ids = set(lake.read("items", ["item_id"], dataset=dataset)["item_id"])
            rows = [row for row in target.listed() if item_id(dataset, row["file"]) in ids]
            target.write_manifest(rows)
            names = (name for row in rows for name in (row["file"], row["file"][:-3] + "npy"))
            kept |= {target.manifest, *(target.folder / name for name in names)}
    for path in (lake.path / FOLDER).glob("*/*"):
        if path not in kept and not path.is_dir():
            path.unlink()
