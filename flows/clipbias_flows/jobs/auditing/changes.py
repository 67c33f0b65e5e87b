"""Compares the stored rows of two audits or two likelihood runs, and stores what moved."""

import json
from typing import Any

import numpy as np
import polars as pl

from clipbias.auditing.audit import Labels
from clipbias.auditing.groups import Grouping
from clipbias.changes.likelihoods import Measured, likelihood_changes
from clipbias.changes.misranks import Scored, misrank_changes
from clipbias.debiasing.comparison import PLAIN
from clipbias_flows.jobs.auditing.scoring import attribute_series
from clipbias_storage.datasets import caption_paths
from clipbias_storage.fits import read_arrays
from clipbias_storage.lake import Lake
from clipbias_storage.runs import Run, finished_runs
from clipbias_storage.schemas import LABELS

Record = dict[str, Any]
"""A run's row, with its parameters decoded."""

_CONTENT = pl.col("content_hash").hash().alias("content")


def records(lake: Lake, **equal: str) -> list[Record]:
    return [run | {"parameters": json.loads(run["parameters"])} for run in finished_runs(lake, **equal)]


def write_changes_since_last(run: Run) -> None:
    """Against the latest of the earlier runs that are most like it, so that a one-off query is passed over."""
    assert run.dataset is not None
    own = {"run_id": run.id, "job": run.job, "model": run.model.name, "encoder": run.model.key}
    own_record: Record = own | {"dataset": run.dataset, "parameters": run.parameters}
    earlier = records(run.lake, job=run.job, dataset=run.dataset, encoder=run.model.key)
    if run.job == "likelihood":
        alike = [record for record in earlier if record["parameters"]["fit"] == run.parameters["fit"]]
    else:
        alike = sorted(earlier, key=lambda record: len(_asked(record) ^ _asked(own_record)))
    if before := next((record for record in alike if not obstacle(run.lake, record, own_record)), None):
        write_changes(run, before, own_record)


def obstacle(lake: Lake, before: Record, after: Record) -> str | None:
    """Why two runs cannot be compared, if they cannot."""
    old, new = before["parameters"], after["parameters"]
    if (before["job"] == "likelihood") != (after["job"] == "likelihood"):
        return "one is an audit and the other a likelihood run"
    if after["job"] != "likelihood":
        return None if set(old["queries"]) & set(new["queries"]) else "they have no query in common"
    if old["modality"] != new["modality"]:
        return "one is of images and the other of captions"
    if old["fit_id"] != new["fit_id"] and not all(_reference_units(lake, record) for record in (before, after)):
        return "their fits differ, and one has no reference values to give percentiles"
    return None


def write_changes(run: Run, before: Record, after: Record) -> None:
    lake, fits = run.lake, [record["parameters"].get("fit_id") for record in (before, after)]
    if after["job"] == "likelihood":
        rows = likelihood_changes(*(_measured(lake, record, fits[0] != fits[1]) for record in (before, after)))
    else:
        rescored = before["encoder"] != after["encoder"]
        rows = misrank_changes(_scored(lake, before), _scored(lake, after), rescored=rescored)
    about = {f"before_{column}": before[column] for column in ("run_id", "dataset", "model", "encoder")}
    about |= {"after_run_id": after["run_id"], "fit": after["parameters"].get("fit")}
    run.write("run_comparison", [row | about for row in rows])


def _asked(record: Record) -> set[tuple[str, str]]:
    return {(kind, name) for kind in ("queries", "attributes") for name in record["parameters"][kind]}


def _reference_units(lake: Lake, record: Record) -> int:
    return int(read_arrays(lake, record["parameters"]["fit_id"])["reference_units"][0])


def _scored(lake: Lake, record: Record) -> Scored:
    queries, attributes = (record["parameters"][name] for name in ("queries", "attributes"))
    parts = lake.scan(
        "scores", ["content_hash", "scores", *LABELS, "attributes"], run_id=record["run_id"], method=PLAIN
    )
    scores = pl.col("scores").list.to_array(len(queries))
    rows = pl.concat(part.select(_CONTENT, scores, *LABELS, "attributes") for part in parts)
    labels = Labels(Grouping.of(rows["profession"]), _groupings(rows, attributes))
    columns = np.ascontiguousarray(rows["scores"].to_numpy().T)
    return Scored(rows["content"].to_numpy(), labels, dict(zip(queries, columns, strict=True)))


def _measured(lake: Lake, record: Record, by_percentile: bool) -> Measured:
    figure, run_id = "percentile" if by_percentile else "log_likelihood", record["run_id"]
    captions = record["parameters"]["modality"] == "text"
    parts = lake.scan(
        "likelihoods", ["content_hash", figure, *LABELS, "attributes", *["item_id"] * captions], run_id=run_id
    )
    rows = pl.concat(part.with_columns(_CONTENT).drop("content_hash") for part in parts)
    units = rows["content"]
    if captions:  # Those of one image are one unit.
        paths = caption_paths(lake, record["dataset"], record["encoder"])
        found = rows.join(paths.drop_nulls(), on="item_id", how="left", maintain_order="left")
        units = found.select(pl.when(pl.col("path").is_null()).then("content").otherwise(pl.col("path").hash()))[:, 0]
    attributes = lake.read("likelihood_by_group", ["attribute"], run_id=run_id)["attribute"].unique(maintain_order=True)
    groups = _groupings(rows, list(dict.fromkeys(["domain", *attributes])))
    reference = _reference_units(lake, record) if by_percentile else None
    return Measured(units.to_numpy(), rows[figure].to_numpy(), groups, reference)


def _groupings(rows: pl.DataFrame, attributes: list[str]) -> dict[str, Grouping]:
    return {name: Grouping.of(attribute_series(rows, name)) for name in attributes}
