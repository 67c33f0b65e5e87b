"""Shards as Prefect tasks, in this process or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from prefect import get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.settings import PREFECT_API_URL, temporary_settings

from clipbias.cores import results_in_order
from clipbias.errors import ClipbiasError, first_line, is_transient, require
from clipbias_flows.outcome import Outcome
from clipbias_flows.scheduler import CONCURRENT_SHARDS, Advance, Scheduler, Shard

RETRY_SECONDS = [5.0, 30.0, 120.0]
_WORKER_WAIT_SECONDS = 300
_SHARDS_AHEAD = 512


def _worth_retrying(task: Any, task_run: Any, state: Any) -> bool:
    return is_transient(state.result(raise_on_failure=False))


_task = task(cache_policy=NO_CACHE, persist_result=False, retry_condition_fn=_worth_retrying)


@_task
def _shard(do: Callable[[Advance], Any], advance: Advance | None = None) -> Any:
    return do(advance or (lambda count: None))


@_task
def _job(work: Callable[[], Outcome]) -> Outcome:
    return work()


def with_retries(name: str, work: Callable[[], Outcome]) -> Outcome:
    """A job that is run again keeps the shards that it had stored."""
    return _job.with_options(name=name, retries=len(RETRY_SECONDS), retry_delay_seconds=RETRY_SECONDS)(work)


@dataclass(frozen=True)
class TaskScheduler(Scheduler):
    dask: str | None
    in_flow = True

    def do_shards(self, shards: Sequence[Shard[Any]], advance: Advance) -> Iterator[Any]:
        # Given its method, Prefect and Dask do not search every value of a shard for futures.
        retried = _shard.with_options(name="shard", retries=1, retry_delay_seconds=RETRY_SECONDS[0])
        if self.dask is None:
            yield from results_in_order((retried.submit(shard.do, advance) for shard in shards), CONCURRENT_SHARDS)
            return
        with _cluster(self.dask) as runner:
            futures = (runner.submit(retried, {"do": shard.do}) for shard in shards)
            for shard, result in zip(shards, results_in_order(futures, _SHARDS_AHEAD), strict=True):
                advance(shard.size)
                yield result


@contextmanager
def _cluster(address: str) -> Iterator[Any]:
    """Dask itself gives the shards of a worker that it loses to the others."""
    runner = require("prefect_dask", "dask").DaskTaskRunner(address=address)
    # Workers report to this run's server. Left to themselves, each would start a temporary one.
    with temporary_settings({PREFECT_API_URL: str(get_client().api_url)}), runner:
        try:
            runner.client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        except (OSError, ValueError) as error:
            raise ClipbiasError(
                f"Dask at {address} cannot be reached or has no worker: {first_line(error)}. "
                "Start `dask scheduler` and `dask worker`, or leave out the address."
            ) from error
        yield runner
