"""Reclaiming space without disturbing a reader."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any, cast

import lance

from clipbias_storage.embeddings import TABLE_PREFIX, Embeddings
from clipbias_storage.index import INDEX_PREFIX
from clipbias_storage.lake import Lake
from clipbias_storage.runs import finished_runs
from clipbias_storage.schemas import TABLES, WRITTEN_OUTSIDE_RUNS
from clipbias_storage.tables import FRAGMENT_ROWS, among


def expired_runs(lake: Lake, keep: timedelta) -> set[str]:
    """Runs older than `keep`, other than fits, those that a view shows or a gate needs, and their embed runs."""
    runs, cutoff = lake.read("runs").to_dicts(), datetime.now(UTC) - keep
    subjects: dict[str, list[tuple[str, ...]]] = {}
    for table, columns in (
        ("audited_queries", ["method", "query"]),
        ("edits", ["method", "query"]),
        ("used_fits", ["fit"]),
        ("gate_checks", []),
        ("run_comparison", ["before_dataset", "before_encoder", "query", "fit"]),
    ):
        for run_id, *subject in lake.read(table, ["run_id", *columns]).unique().rows():
            subjects.setdefault(run_id, []).append((table, *subject))
    newest: dict[tuple[str, ...], str] = {}
    for run in finished_runs(lake):
        for about in [(run["job"],), *subjects.get(run["run_id"], ())]:
            newest.setdefault((run["dataset"], run["encoder"], *_variant(run), *about), run["run_id"])
    kept = (
        set(newest.values())
        | set(lake.read("fits")["run_id"])
        | {r["run_id"] for r in runs if r["finished_at"] > cutoff}
    )
    kept |= _needed_by_gates(finished_runs(lake))
    # A pipeline that kept an earlier run made the views show it again.
    steps = lake.read("pipeline_steps").drop_nulls("kept_at").sort("kept_at")
    kept |= set(steps.unique("step", keep="last")["run_id"])
    kept |= {run["items_run_id"] for run in runs if run["run_id"] in kept}
    return {run["run_id"] for run in runs} - kept


def _needed_by_gates(runs: list[dict[str, Any]]) -> set[str]:
    """Each baseline with the last run that names it, and each acceptance of lost coverage."""
    pinned = {json.loads(run["parameters"]).get("baseline"): run["run_id"] for run in reversed(runs)}
    pinned.pop(None, None)
    return {*pinned, *pinned.values(), *(run["run_id"] for run in runs if run["job"] == "accept")}


def _variant(run: dict[str, Any]) -> tuple[str, ...]:
    """A run on a slice, or under another prompt, does not take the place of others."""
    parameters = json.loads(run["parameters"])
    return str(parameters.get("where")), str(parameters.get("prompt"))


def compact(lake: Lake, dropped_runs: set[str], grace: timedelta) -> None:
    """Call this while no one else writes, as it also drops the rows of every run that has not finished."""
    if dropped_runs and (runs := lake.table("runs")) is not None:
        runs.delete(among("run_id", sorted(dropped_runs)))
    finished = {run["run_id"] for run in finished_runs(lake)}
    for name in [*TABLES, *lake.table_names(TABLE_PREFIX)]:
        if (table := lake.table(name)) is None:
            continue
        if name != "runs" and "run_id" in table.schema.names:
            present = {run_id for part in lake.scan(name, ["run_id"]) for run_id in part["run_id"].unique()}
            if present - finished:
                table.delete(among("run_id", sorted(present - finished)))
        table.optimize.compact_files(
            target_rows_per_fragment=FRAGMENT_ROWS, materialize_deletions_threshold=0, num_threads=1
        )
        if name.startswith(TABLE_PREFIX):
            Embeddings(lake, name.removeprefix(TABLE_PREFIX)).tidy()
        lake.fence(table)
        _drop_old_versions(table, grace, litter=name not in WRITTEN_OUTSIDE_RUNS)
    for name in lake.table_names(INDEX_PREFIX):
        if (table := lake.table(name)) is not None:
            lake.fence(table)
            _drop_old_versions(table, grace, litter=True)
    for report in (lake.path / "reports").glob("*.html"):
        if report.stem.endswith(tuple(dropped_runs)):
            report.unlink()


def _drop_old_versions(table: lance.LanceDataset, grace: timedelta, *, litter: bool) -> None:
    """A reader holds the version that was the latest when it began, however old that version is."""
    table.checkout_latest()
    since = datetime.now(UTC) - grace
    recent = sum(cast(datetime, version["timestamp"]).astimezone(UTC) > since for version in table.versions())
    table.cleanup_old_versions(retain_versions=recent + 1, delete_unverified=litter)
