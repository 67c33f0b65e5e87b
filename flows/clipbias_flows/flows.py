"""The jobs as Prefect flows. Each takes its job's parameters, retries what is transient and attaches its summary."""

import functools
import inspect
import json
import logging
from typing import Any

from prefect import Flow, flow
from prefect.artifacts import create_table_artifact
from prefect.states import Failed
from prefect.task_runners import ThreadPoolTaskRunner

from clipbias.errors import ClipbiasError, is_io_failure
from clipbias_flows import scheduler
from clipbias_flows.catalog import Job, Trait, jobs_with
from clipbias_flows.jobs.auditing.gate import FAILED_STATUS, TOO_THIN_STATUS, GateError
from clipbias_flows.outcome import Outcome, OutcomeError
from clipbias_flows.tasks import TaskScheduler, with_retries

_GATE_STATES = {FAILED_STATUS: "GateFailed", TOO_THIN_STATUS: "TooLittleEvidence"}
_DASK = inspect.Parameter("dask", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=str | None)


def _flow_of(job: Job) -> Flow[..., Outcome]:
    @functools.wraps(job.function)
    def run(*args: Any, dask: str | None = None, **kwargs: Any) -> Any:
        work = functools.partial(job.function, *args, **kwargs)
        token = scheduler.current.set(TaskScheduler(dask))
        try:
            outcome = with_retries(name, work)
        except OutcomeError as error:
            _attach(name, error.outcome)
            if not isinstance(error, GateError):
                raise
            # Calling the flow still raises the error.
            return Failed(name=_GATE_STATES[error.exit_status], message=str(error), data=error)
        finally:
            scheduler.current.reset(token)
        _attach(name, outcome)
        return outcome

    # Prefect makes a schema of the types, and has no use for their annotations.
    types = {name: parameter.type for name, parameter in job.parameters.items()}
    name, signature = job.name.replace("_", "-"), inspect.signature(job.function)
    parameters = [parameter.replace(annotation=types[parameter.name]) for parameter in signature.parameters.values()]
    parameters += [_DASK] * (Trait.DASK in job.traits)
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    # A deployment finds its flow by these names.
    run.__module__, run.__name__, run.__qualname__ = __name__, f"{job.name}_flow", f"{job.name}_flow"
    threads: Any = ThreadPoolTaskRunner(max_workers=scheduler.CONCURRENT_SHARDS)
    return flow(name=f"clipbias-{name}", task_runner=threads, persist_result=False)(run)


def _without_traceback(record: logging.LogRecord) -> bool:
    """A failed gate or a mistake in a source is not a fault in the program."""
    if record.exc_info and (error := record.exc_info[1]) and (isinstance(error, ClipbiasError) or is_io_failure(error)):
        record.exc_info = record.exc_text = None
    return True


for _logger in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_logger).addFilter(_without_traceback)


def _attach(name: str, outcome: Outcome) -> None:
    """As tables only: Prefect shows a description as Markdown, and findings quote users' labels."""
    about = f"Run {outcome.run_id}" if outcome.run_id else None
    findings = [{"finding": finding} for finding in dict.fromkeys([*outcome.answer, *outcome.findings])]
    create_table_artifact(findings, key=f"clipbias-{name}-findings", description=about)
    if outcome.table.height:
        create_table_artifact(json.loads(outcome.table.write_json()), key=f"clipbias-{name}", description=about)


FLOWS = {job.name: _flow_of(job) for job in jobs_with(Trait.FLOW)}
"""By the name of the job. Each is also a name in this module, such as `audit_flow`."""
__all__ = [f"{name}_flow" for name in FLOWS]


def __getattr__(name: str) -> Flow[..., Outcome]:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return FLOWS[name.removesuffix("_flow")]
