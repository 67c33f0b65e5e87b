"""The jobs as Prefect flows. Each takes its job's parameters, retries what is transient and attaches its summary."""

import functools
import inspect
import json
import logging
from collections.abc import Callable
from typing import Any

from prefect import Flow, flow
from prefect.artifacts import create_table_artifact
from prefect.task_runners import ThreadPoolTaskRunner

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError, is_io_failure
from clipbias_flows import scheduler
from clipbias_flows.outcome import Outcome, OutcomeError
from clipbias_flows.tasks import TaskScheduler, with_retries

FLOWS: dict[str, Flow[..., Outcome]] = {}
"""By the name of the job."""

_DASK = inspect.Parameter("dask", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=str | None)


def _flow_of(job: Callable[..., Outcome]) -> Flow[..., Outcome]:
    @functools.wraps(job)
    def run(*args: Any, dask: str | None = None, **kwargs: Any) -> Outcome:
        work = functools.partial(job, *args, **kwargs)
        token = scheduler.current.set(TaskScheduler(dask))
        try:
            outcome = with_retries(name, work)
        except OutcomeError as error:
            _attach(name, error.outcome)
            raise
        finally:
            scheduler.current.reset(token)
        _attach(name, outcome)
        return outcome

    name, signature = job.__name__.replace("_", "-"), inspect.signature(job)
    if job.__name__ in jobs.SPREAD_BY_DASK:
        run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), _DASK])  # type: ignore[attr-defined]
        run.__annotations__ = job.__annotations__ | {_DASK.name: _DASK.annotation}
    # A deployment finds its flow by these names.
    run.__module__, run.__name__, run.__qualname__ = __name__, f"{job.__name__}_flow", f"{job.__name__}_flow"
    threads: Any = ThreadPoolTaskRunner(max_workers=scheduler.CONCURRENT_SHARDS)
    FLOWS[job.__name__] = flow(name=f"clipbias-{name}", task_runner=threads, persist_result=False)(run)
    return FLOWS[job.__name__]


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
    findings = [{"finding": finding} for finding in outcome.findings]
    create_table_artifact(findings, key=f"clipbias-{name}-findings", description=about)
    if outcome.table.height:
        create_table_artifact(json.loads(outcome.table.write_json()), key=f"clipbias-{name}", description=about)


pipeline_flow = _flow_of(jobs.pipeline)
embed_flow = _flow_of(jobs.embed)
audit_flow = _flow_of(jobs.audit)
compare_flow = _flow_of(jobs.compare)
demo_flow = _flow_of(jobs.demo)
report_flow = _flow_of(jobs.report)
fit_whitening_flow = _flow_of(jobs.fit_whitening)
fit_import_flow = _flow_of(jobs.fit_import)
likelihood_flow = _flow_of(jobs.likelihood)
variations_flow = _flow_of(jobs.variations)
fit_subspace_flow = _flow_of(jobs.fit_subspace)
debias_flow = _flow_of(jobs.debias)
fit_attributes_flow = _flow_of(jobs.fit_attributes)
edit_flow = _flow_of(jobs.edit)
