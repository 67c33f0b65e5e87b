"""The jobs as Prefect flows. Each takes its job's parameters, runs its shards as tasks and attaches its summary."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from prefect import Flow, flow, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.annotations import quote

import clipbias_flows as jobs
from clipbias_flows import shards
from clipbias_flows.outcome import Outcome


def _is_transient(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), OSError)


@task(
    name="shard",
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=2,
    retry_delay_seconds=[2, 10],
    retry_condition_fn=_is_transient,
)
def _shard(work: Callable[[Any], Any], shard: Any) -> Any:
    return work(shard)


def _as_tasks(work: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
    # Quoting stops Prefect from searching every value of a shard for futures.
    futures = [_shard.submit(work, quote(part)) for part in parts]
    return [future.result() for future in futures]


def _flow_of(job: Callable[..., Outcome]) -> Flow[..., Outcome]:
    @functools.wraps(job)
    def run(*args: Any, **kwargs: Any) -> Outcome:
        token = shards.runner.set(_as_tasks)
        try:
            outcome = job(*args, **kwargs)
        finally:
            shards.runner.reset(token)
        rows = outcome.table.to_dicts() or [{"finding": finding} for finding in outcome.findings]
        create_table_artifact(rows, key=f"clipbias-{name}", description=f"Run {outcome.run_id}")
        return outcome

    name = job.__name__.replace("_", "-")
    # A deployment finds its flow by these names.
    run.__module__, run.__name__, run.__qualname__ = __name__, f"{job.__name__}_flow", f"{job.__name__}_flow"
    threads: Any = ThreadPoolTaskRunner(max_workers=shards.CONCURRENT_SHARDS)
    return flow(name=f"clipbias-{name}", task_runner=threads, persist_result=False)(run)


embed_flow = _flow_of(jobs.embed)
audit_flow = _flow_of(jobs.audit)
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
