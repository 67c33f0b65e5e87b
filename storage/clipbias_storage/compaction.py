"""Reclaiming space without disturbing a reader."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

from clipbias_storage import leases
from clipbias_storage.embeddings import TABLE_PREFIX, Embeddings
from clipbias_storage.lake import Lake
from clipbias_storage.runs import finished_runs
from clipbias_storage.schemas import TABLES
from clipbias_storage.tables import FRAGMENT_ROWS, among
from clipbias_storage.upkeep import drop_old_versions

_COMPACTION: Any = {"target_rows_per_fragment": FRAGMENT_ROWS, "materialize_deletions_threshold": 0, "num_threads": 1}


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
    database, names = lake.database(), lake.table_names()
    if dropped_runs:
        database.open_table("runs").delete(among("run_id", sorted(dropped_runs)))
    finished = {run["run_id"] for run in finished_runs(lake)}
    for name in (name for name in names if name in TABLES or name.startswith(TABLE_PREFIX)):
        table = database.open_table(name)
        leases.confirm_held(surely=True)
        if name != "runs" and "run_id" in table.schema.names:
            present = {run_id for part in lake.scan(name, ["run_id"]) for run_id in part["run_id"].unique()}
            if present - finished:
                table.delete(among("run_id", sorted(present - finished)))
        # LanceDB dates a version from when it was made, not from when it was replaced, so it is to drop none.
        table.optimize(cleanup_older_than=timedelta(days=36_500), compaction_options=_COMPACTION)
    for embeddings in Embeddings.of_every_encoder(lake):
        embeddings.tidy()
    for name in lake.table_names():
        drop_old_versions(lake, name, grace)
    for report in (lake.path / "reports").glob("*.html"):
        if report.stem.endswith(tuple(dropped_runs)):
            report.unlink()
