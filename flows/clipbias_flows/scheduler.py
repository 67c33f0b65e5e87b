"""How a job's shards get done. A flow swaps in Prefect, so jobs know nothing of it."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from clipbias.cores import results_in_order
from clipbias_flows.progress import progress

Result_co = TypeVar("Result_co", covariant=True)
Advance = Callable[[int], None]

CONCURRENT_SHARDS = 2
"""While one shard ends, the other keeps the encoder busy."""


class Shard(Protocol[Result_co]):
    """A piece of work that may be sent to another machine, and that may be done twice without harm."""

    @property
    def size(self) -> int: ...

    def do(self, advance: Advance) -> Result_co: ...


class Scheduler:
    """Does everything in this process."""

    in_flow = False

    def do_shards(self, shards: Sequence[Shard[Any]], advance: Advance) -> Iterator[Any]:
        threads = ThreadPoolExecutor(CONCURRENT_SHARDS, thread_name_prefix="shard")
        try:
            yield from results_in_order((threads.submit(shard.do, advance) for shard in shards), CONCURRENT_SHARDS)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


current: ContextVar[Scheduler] = ContextVar("scheduler", default=Scheduler())  # noqa: B039  It has no state.


def do_shards(what: str, shards: Sequence[Shard[Result_co]]) -> Iterator[Result_co]:
    """Their results in order, each as soon as it is ready."""
    if shards:
        with progress(what, sum(shard.size for shard in shards)) as advance:
            yield from current.get().do_shards(shards, advance)
