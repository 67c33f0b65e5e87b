"""How a job's shards get done. A flow swaps in Prefect's tasks, so jobs know nothing of the scheduler."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

Shard = TypeVar("Shard")
Result = TypeVar("Result")

CONCURRENT_SHARDS = 2
"""While one shard is being written, the other keeps the encoder busy."""


def _in_threads(work: Callable[[Any], Any], shards: Sequence[Any]) -> list[Any]:
    threads = ThreadPoolExecutor(CONCURRENT_SHARDS, thread_name_prefix="shard")
    try:
        return list(threads.map(work, shards))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


runner: ContextVar[Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]] = ContextVar(
    "runner", default=_in_threads
)


def map_shards(work: Callable[[Shard], Result], shards: Sequence[Shard]) -> list[Result]:
    """`work` may be run again for a shard, so doing it twice must do no harm."""
    return runner.get()(work, shards)
