"""`pipeline`: embed a TOML file's sources and run its steps, once, doing only what is new."""

from datetime import UTC, datetime
from typing import Annotated

import polars as pl

from clipbias.errors import ClipbiasError, first_line, is_io_failure
from clipbias_flows.catalog import JOBS, Trait
from clipbias_flows.jobs.auditing.gate import GateError, enforce_gate
from clipbias_flows.jobs.report import report
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome, OutcomeError
from clipbias_flows.pages import SECTIONS
from clipbias_flows.runner import do_job
from clipbias_flows.schedules.checks import checked_calls
from clipbias_flows.schedules.config import read_config
from clipbias_flows.schedules.plan import Call
from clipbias_flows.schedules.repeats import Attempt
from clipbias_storage.fits import DeletedFitError, remake_options
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location


def pipeline(
    config: Location, *, dry_run: Annotated[bool, Option("Only check the file, and list what would run.")] = False
) -> Outcome:
    """Run a pipeline's file. `dry_run` only checks it and lists the calls that it would make.

    A step whose items, options and fits are unchanged keeps its earlier run. A gate that does not pass lets the later
    steps run, and is then raised as `GateError`. Any other failure stops them.
    """
    settings = read_config(config)
    calls = checked_calls(settings)
    if dry_run:
        return _summary([(call, "planned", None) for call in calls], [f"No mistake was found in {settings.file}."])
    done: list[tuple[Call, str, Outcome | None]] = []
    gates: list[tuple[int, str]] = []
    with Lake.open(settings.lake, create=True).lock(f"pipeline {settings.name}"):
        began = datetime.now(UTC)
        for call in calls:
            try:
                status, outcome = _do(call, began)
            except Exception as error:
                if not isinstance(error, ClipbiasError) and not is_io_failure(error):
                    raise
                message = f"{call.title}: {error if isinstance(error, ClipbiasError) else first_line(error)}"
                raise OutcomeError(message, _summary([*done, (call, "failed", None)])) from None
            done.append((call, status, outcome))
            try:
                enforce_gate(outcome)
            except GateError as error:
                gates.append((error.exit_status, f"{call.title}: {error}"))
    if gates:
        statuses, messages = zip(*gates, strict=True)
        raise GateError("\n".join(messages), _summary(done), min(statuses))
    return _summary(done)


def _do(call: Call, began: datetime, remade: tuple[str, ...] = ()) -> tuple[str, Outcome]:
    """A fit that `forget` deleted is made again as it was first made."""
    job = JOBS[call.job]
    if Trait.FLOW not in job.traits:
        job.function(**call.options)
        return "done", Outcome("", None, [])
    attempt = Attempt.of(call)
    if attempt and (run_id := attempt.earlier_run()):
        attempt.note(run_id, began)
        if job.title not in SECTIONS:
            return "unchanged", Outcome(run_id, call.options.get("dataset"), [])
        return "unchanged", report(run=run_id, output=call.options.get("report"), lake=call.options["lake"])
    try:
        outcome = do_job(call.job, call.options)
    except GateError as error:
        outcome = error.outcome
    except DeletedFitError as error:
        if error.record["run_id"] in remade:
            raise
        maker = error.record["job"].replace(" ", "_")
        do_job(maker, remake_options(error.record) | {"lake": call.options["lake"]})
        return _do(call, began, (*remade, error.record["run_id"]))
    if attempt:
        attempt.note(outcome.run_id, began)
    return "done", outcome


def _summary(done: list[tuple[Call, str, Outcome | None]], findings: list[str] | None = None) -> Outcome:
    rows = [
        {"step": call.title, "status": status}
        | ({"gate": outcome.details.get("gate"), "run_id": outcome.run_id} if outcome else {})
        | ({"report": str(outcome.report)} if outcome and outcome.report else {})
        for call, status, outcome in done
    ]
    firsts = [f"{call.title}: {_gist(outcome)}" for call, _, outcome in done if outcome and outcome.findings]
    return Outcome("", None, findings or firsts, pl.DataFrame(rows, infer_schema_length=None))


def _gist(outcome: Outcome) -> str:
    """The gate's result, or else the answer."""
    return (outcome.findings if "gate" in outcome.details else outcome.answer or outcome.findings)[0]
