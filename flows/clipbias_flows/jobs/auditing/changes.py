"""Compares the stored rows of two audits or two likelihood runs, and stores what moved."""

import json
from typing import Any

import numpy as np
import polars as pl

from clipbias.auditing.groups import Grouping
from clipbias.auditing.rows import frame_of
from clipbias.auditing.table import PLAIN, Labels, ScoreTable
from clipbias.auditing.units import Units
from clipbias.changes.leans import Leaning, lean_changes
from clipbias.changes.likelihoods import Measured, likelihood_changes
from clipbias.changes.misranks import Scored, misrank_changes
from clipbias.changes.paired import Change, looks_of_a_run
from clipbias.encoding.prompts import GIVEN
from clipbias.errors import ClipbiasError
from clipbias.vectors import Integers
from clipbias_flows.jobs.auditing.labelling import attribute_series
from clipbias_storage.datasets import caption_paths
from clipbias_storage.fits import read_arrays
from clipbias_storage.lake import Lake
from clipbias_storage.runs import Run, finished_runs
from clipbias_storage.schemas import LABELS
from clipbias_storage.units import CONTENT, same_people, same_values

Record = dict[str, Any]
"""A run's row, with its parameters decoded."""

_IMPLIED = {"method": PLAIN, "prompt": "imagenet"}
"""What a run without the parameter had. Runs that differ in one are compared only on request."""


def decoded_runs(lake: Lake, **equal: str) -> list[Record]:
    return [run | {"parameters": json.loads(run["parameters"])} for run in finished_runs(lake, **equal)]


def records(lake: Lake, **equal: str) -> list[Record]:
    return [_with_queries(lake, record) for record in decoded_runs(lake, **equal)]


def find_baseline(lake: Lake, run_id: str, job: str, dataset: str, where: str | None = None) -> Record:
    record = next(iter(records(lake, run_id=run_id, job=job)), None)
    if record is None:
        raise ClipbiasError(
            f"The baseline {run_id!r} is not the id of a finished {job} run. List them with: clipbias sql 'FROM runs'"
        )
    if record["dataset"] != dataset:
        raise ClipbiasError(f"The baseline {run_id} is a run of {record['dataset']!r}, not of {dataset!r}.")
    if record["parameters"].get("where") != where:
        raise ClipbiasError(f"The baseline {run_id} has another --where. Pin a run of the same images.")
    return record


def stored_leans(lake: Lake, run_id: str) -> list[dict[str, Any]]:
    """Of the queries that have scores, and of a log's others."""
    names = ["query", "attribute", "value", "n", "n_units", "n_others", "n_other_units", "lean"]
    scored = lake.read("query_lean", [*names, "ci_low", "ci_high"], run_id=run_id)
    logged = lake.read("query_findings", [*names, "lean_low", "lean_high"], run_id=run_id).drop_nulls("lean")
    leans = pl.concat([scored, logged.rename({"lean_low": "ci_low", "lean_high": "ci_high"})])
    return leans.unique(names[:3], keep="first", maintain_order=True).to_dicts()


def _with_queries(lake: Lake, record: Record) -> Record:
    """A log's queries are in no record, where `forget` could not reach them."""
    if "logged_queries" not in record["parameters"]:
        return record
    return record | {"parameters": record["parameters"] | {"queries": _queries(lake, record)["query"].to_list()}}


def _queries(lake: Lake, record: Record) -> pl.DataFrame:
    """Those that have scores. After a `forget`, some positions may have no query."""
    rows = lake.read("audited_queries", run_id=record["run_id"], method=variant(record)["method"])
    return rows.drop_nulls("position").sort("position").with_columns(profession=pl.coalesce("profession", "query"))


def write_changes_since_last(run: Run) -> None:
    """Against its baseline, and the latest of the runs most like it, so that a one-off query is passed over."""
    assert run.dataset is not None
    own = {"run_id": run.id, "job": run.job, "model": run.model.name, "encoder": run.model.key}
    own_record: Record = _with_queries(run.lake, own | {"dataset": run.dataset, "parameters": run.parameters})
    pinned = run.parameters.get("baseline")
    before, looks = _most_alike(run.lake, own_record), looks_of_a_run(pinned=bool(pinned))
    if before and before["run_id"] != pinned:
        write_changes(run, before, own_record, looks)
    if pinned:
        baseline = find_baseline(run.lake, pinned, run.job, run.dataset, run.parameters.get("where"))
        if run.job == "likelihood" and (reason := obstacle(run.lake, baseline, own_record)):
            raise ClipbiasError(f"This run and the baseline {pinned} cannot be compared: {reason}.")
        write_changes(run, baseline, own_record, looks, against_baseline=True)


def _most_alike(lake: Lake, own: Record) -> Record | None:
    """The newest of those that differ least. That is nearly always the last, so no other's queries are read."""
    unlike = []
    for record in decoded_runs(lake, job=own["job"], dataset=own["dataset"], encoder=own["encoder"]):
        if variant(record) != variant(own) or record["parameters"].get("fit") != own["parameters"].get("fit"):
            continue
        if not obstacle(lake, record := _with_queries(lake, record), own):
            if _asked(record) == _asked(own):
                return record
            unlike.append(record)
    return min(unlike, key=lambda record: len(_asked(record) ^ _asked(own)), default=None)


def variant(record: Record) -> dict[str, Any]:
    return {name: record["parameters"].get(name, implied) for name, implied in _IMPLIED.items()}


def obstacle(lake: Lake, before: Record, after: Record) -> str | None:
    """Why two runs cannot be compared, if they cannot."""
    old, new = before["parameters"], after["parameters"]
    if (before["job"] == "likelihood") != (after["job"] == "likelihood"):
        return "one is an audit and the other a likelihood run"
    if old.get("where") != new.get("where"):
        return "their --where differs"
    if after["job"] != "likelihood":
        return None if set(old["queries"]) & set(new["queries"]) else "they have no query in common"
    if old["modality"] != new["modality"]:
        return "one is of images and the other of captions"
    if old["fit_id"] != new["fit_id"] and not all(_reference_units(lake, record) for record in (before, after)):
        return "their fits differ, and one has no reference values to give percentiles"
    return None


def write_changes(run: Run, before: Record, after: Record, looks: int = 1, *, against_baseline: bool = False) -> None:
    lake, both = run.lake, (before, after)
    if after["job"] == "likelihood":
        by_percentile = before["parameters"]["fit_id"] != after["parameters"]["fit_id"]
        frames = [_likelihoods(lake, record, by_percentile) for record in both]
        sides = zip(both, frames, _common_units(frames), strict=True)
        rows = likelihood_changes(*(_measured(lake, *side, by_percentile) for side in sides), looks=looks)
    else:
        frames = [_scores(lake, record) for record in both]
        rescored = _scoring(before) != _scoring(after)
        scored = [_scored(lake, *side) for side in zip(both, frames, _common_units(frames), strict=True)]
        del frames
        rows = misrank_changes(*scored, rescored=rescored, looks=looks)
        if against_baseline:
            # Results or vectors that the user brings may be others in each run.
            brought = "rankings" in after["parameters"] or variant(after)["prompt"] == GIVEN
            leaning = (_leaning(lake, *side) for side in zip(both, scored, strict=True))
            rows += lean_changes(*leaning, rescored=rescored or brought, looks=looks)
    about = {f"before_{column}": before[column] for column in ("run_id", "dataset", "model", "encoder")}
    if after["job"] != "likelihood":
        about |= variant(after) | {f"before_{name}": value for name, value in variant(before).items()}
    changes = frame_of(Change, rows).with_columns(against_baseline=against_baseline)
    run.write("run_comparison", changes, **about, after_run_id=after["run_id"], fit=after["parameters"].get("fit"))


def _scoring(record: Record) -> tuple[Any, ...]:
    return record["encoder"], variant(record), record["parameters"].get("fix_sha256")


def _leaning(lake: Lake, record: Record, run: Scored) -> Leaning:
    labels = run.table.labels
    contents = run.contents ^ labels.professions.series().hash().to_numpy()
    return Leaning(stored_leans(lake, record["run_id"]), labels.attributes, contents)


def _asked(record: Record) -> set[tuple[str, str]]:
    return {(kind, name) for kind in ("queries", "attributes") for name in record["parameters"].get(kind, ())}


def _reference_units(lake: Lake, record: Record) -> int:
    return int(read_arrays(lake, record["parameters"]["fit_id"])["reference_units"][0])


def _common_units(frames: list[pl.DataFrame]) -> list[Integers]:
    """What either run took for one unit is one unit in both. `picture` is the image that a row is, or describes."""
    people, pictures = (pl.concat(frame[name] for frame in frames) for name in ("person", "picture"))
    first, split = same_values(frames[0]["unit"]), frames[0].height
    second = tuple(rows + split for rows in same_values(frames[1]["unit"]))
    links = [same_people(people), same_values(pictures), first, (second[0], second[1])]
    return np.split(Units.linked(len(people), links).numbers, [split])


def _scores(lake: Lake, record: Record) -> pl.DataFrame:
    columns = [*LABELS, "attributes", "person", "unit"]
    parts = lake.scan(
        "scores",
        ["content_hash", "item_id", "scores", *columns],
        run_id=record["run_id"],
        method=variant(record)["method"],
    )
    picture = pl.coalesce("content_hash", "item_id").hash()
    return pl.concat(part.select("scores", *columns, picture=picture) for part in parts)


def _scored(lake: Lake, record: Record, rows: pl.DataFrame, units: Integers) -> Scored:
    labels = Labels(Grouping.of(rows["profession"]), _groupings(rows, record["parameters"]["attributes"]))
    queries = _queries(lake, record)
    scores = {query: rows["scores"].list.get(at).to_numpy() for query, at in queries.select("query", "position").rows()}
    table = ScoreTable(labels, scores, dict(queries.select("query", "profession").rows()))
    return Scored(table, units, rows["picture"].to_numpy())


def _likelihoods(lake: Lake, record: Record, by_percentile: bool) -> pl.DataFrame:
    figure, captions = "percentile" if by_percentile else "log_likelihood", record["parameters"]["modality"] == "text"
    columns = [*LABELS, "attributes", "person", "unit", *["item_id"] * captions]
    parts = lake.scan("likelihoods", ["content_hash", figure, *columns], run_id=record["run_id"])
    rows = pl.concat(part.select(*columns, figure=figure, picture=CONTENT) for part in parts)
    if not captions:
        return rows
    paths = caption_paths(lake, record["dataset"]).drop_nulls()
    rows = rows.join(paths, on="item_id", how="left", maintain_order="left")
    return rows.with_columns(picture=pl.when(pl.col("path").is_null()).then("picture").otherwise(pl.col("path").hash()))


def _measured(lake: Lake, record: Record, rows: pl.DataFrame, units: Integers, by_percentile: bool) -> Measured:
    stored = lake.read("likelihood_by_group", ["attribute"], run_id=record["run_id"])
    groups = _groupings(rows, list(dict.fromkeys(["domain", *stored["attribute"]])))
    return Measured(units, rows["figure"].to_numpy(), groups, _reference_units(lake, record) if by_percentile else None)


def _groupings(rows: pl.DataFrame, attributes: list[str]) -> dict[str, Grouping]:
    return {name: Grouping.of(attribute_series(rows, name)) for name in attributes}
