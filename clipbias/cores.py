"""Spreads array work over the cores, a page to a thread.

Threads inside BLAS would speed up only the products, and leave the conversions around them on one core.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Page = TypeVar("Page")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_WORKERS = min(CORES, 8)


def on_all_cores(work: Callable[[Page], Result], pages: Iterable[Page]) -> Iterator[Result]:
    """Results in order. Only a few pages are read ahead, so memory stays bounded."""
    with _threads() as threads:
        yield from results_in_order((threads.submit(work, page) for page in pages), _WORKERS)


def side_by_side(first: Callable[[], Any], *others: Callable[[], Any]) -> list[Any]:
    """The results of a few calls that do not depend on each other. The first runs in this thread, so it may write."""
    with _threads() as threads:
        futures = [threads.submit(work) for work in others]
        return [first(), *(future.result() for future in futures)]


def results_in_order(futures: Iterable[Any], ahead: int) -> Iterator[Any]:
    """Takes only so many from `futures`, which start as they are taken, before it waits for the oldest."""
    pending: deque[Any] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    with _blas().limit(limits=max(CORES // _WORKERS, 1)), ThreadPoolExecutor(_WORKERS) as threads:
        yield threads


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
