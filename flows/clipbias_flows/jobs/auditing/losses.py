"""What earlier audits covered and this one lacks, and `accept`, by which a person lets that go."""

from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from typing import Annotated, Any

import polars as pl

from clipbias.auditing.gate import COVERAGE, LOST, Check
from clipbias.auditing.table import EVERYONE
from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError
from clipbias_flows.jobs.auditing.changes import decoded_runs
from clipbias_flows.jobs.auditing.labelling import INTERSECTION
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location
from clipbias_storage.runs import Run

Part = tuple[str | None, str, str]
"""A group or a profession, with no query, or a log's query, with `all` for its attribute and group."""

_UNASKED_ATTRIBUTES = ("gender", "race", INTERSECTION)
"""An audit takes these up where the source has them. It refuses to run without any other that it is asked for."""
_GROUP = ["run_id", "attribute", "value"]
_LOGS = ("query_log", "rankings")


def lost_coverage(
    run: Run, attributes: Sequence[str] | None, asked: Sequence[str] | None, logged: Sequence[str] | None
) -> list[Check]:
    """Against the last audit of these images, the baseline and every gated audit, under any model.

    What the options leave out is not lost: `attributes` and `asked` are those that they name, if any. `logged` is every
    query, where the gate covers a log's.
    """
    lake, own = run.lake, run.parameters
    earlier = _earlier_audits(run)
    started = {record["run_id"]: record["started_at"] for record in earlier}
    # Losses are handed on from gate to gate, so they outlast the runs that `compact` drops.
    handed_on = lake.read("gate_checks", ["run_id", "query", "attribute", "value"], result=LOST)
    groups = pl.concat([lake.read("coverage", _GROUP), handed_on.select(_GROUP)]).drop_nulls()
    gated = attributes or [*_UNASKED_ATTRIBUTES, *own["gate_on"]]
    seen: list[tuple[str, Part]] = [
        (run_id, (None, attribute, value))
        for run_id, attribute, value in groups.filter(pl.col("run_id").is_in([*started, run.id])).rows()
        if attribute in gated or (attribute == "profession" and (asked is None or value in asked))
    ]
    present = {part for run_id, part in seen if run_id == run.id}
    if logged is not None and any(name in own for name in _LOGS):
        alike = pl.Series([record["run_id"] for record in earlier if _had_this_log(record, own)], dtype=pl.String)
        gone = pl.col("run_id").is_in(alike.implode()) & ~pl.col("query").is_in(
            pl.Series(logged, dtype=pl.String).implode()
        )
        for part in chain(lake.scan("query_findings", ["run_id", "query"]), [handed_on.select("run_id", "query")]):
            seen += [(run_id, (query, EVERYONE, EVERYONE)) for run_id, query in part.filter(gone).unique().rows()]
    accepted = _accepted(lake, str(run.dataset), own.get("where"))
    lost = {
        part
        for run_id, part in seen
        if part not in present and (part not in accepted or accepted[part] < started[run_id])
    }
    return [Check(COVERAGE, *part, None, LOST) for part in sorted(lost, key=str)]


def accept(
    run: Annotated[str, Option("The audit whose gate named what is no longer covered.")],
    *,
    lake: Location | None = None,
) -> Outcome:
    """Accept that the groups and queries which this audit's gate no longer covered are gone. The lake records it.

    It takes one run's id and is no step of a pipeline, so that no schedule accepts what nobody has seen.
    """
    opened = Lake.open(lake)
    record = next(iter(decoded_runs(opened, run_id=run, job="audit")), None)
    if record is None:
        raise ClipbiasError(f"There is no finished audit {run!r}. List them with: clipbias sql 'FROM runs'")
    lost = opened.read("gate_checks", ["query", "attribute", "value"], run_id=run, result=LOST)
    if lost.is_empty():
        raise ClipbiasError(f"Audit {run} lost nothing that a gate covers, so there is nothing to accept.")
    if any(earlier["parameters"]["run"] == run for earlier in decoded_runs(opened, job="accept")):
        raise ClipbiasError(
            f"What audit {run} lost has been accepted already. For a new loss, name the audit that shows it."
        )
    parameters = {"run": run, "where": record["parameters"].get("where")}
    model = ModelSpec(record["model"], "", None, record["encoder"])
    with Run(opened, "accept", model, record["dataset"], parameters).recorded() as accepting:
        accepting.write("accepted_losses", lost)
    finding = (
        f"Groups and queries that the gates of {record['dataset']} no longer ask for: {lost.height}. Audit it again."
    )
    return Outcome(accepting.id, record["dataset"], [finding], lost)


def _of_these_images(lake: Lake, job: str, dataset: str, where: str | None) -> list[dict[str, Any]]:
    return [
        record for record in decoded_runs(lake, job=job, dataset=dataset) if record["parameters"].get("where") == where
    ]


def _earlier_audits(run: Run) -> list[dict[str, Any]]:
    audits = _of_these_images(run.lake, "audit", str(run.dataset), run.parameters.get("where"))
    baseline = run.parameters.get("baseline")
    return [
        record
        for record in audits
        if record is audits[0] or record["run_id"] == baseline or "gate_on" in record["parameters"]
    ]


def _had_this_log(record: dict[str, Any], own: dict[str, Any]) -> bool:
    theirs = record["parameters"]
    return record["run_id"] == own.get("baseline") or all(theirs.get(name) == own.get(name) for name in _LOGS)


def _accepted(lake: Lake, dataset: str, where: str | None) -> dict[Part, datetime]:
    """When each loss was last accepted. What comes back afterwards is covered anew."""
    return {
        (query, attribute, value): record["started_at"]
        for record in reversed(_of_these_images(lake, "accept", dataset, where))
        for _, query, attribute, value in lake.read("accepted_losses", run_id=record["run_id"]).rows()
    }
