"""Spreads array work over the cores, a page to a thread.

Threads inside BLAS would speed up only the products, and leave the conversions around them on one core.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Page = TypeVar("Page")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_WORKERS = min(CORES, 8)


def on_all_cores(work: Callable[[Page], Result], pages: Iterable[Page]) -> Iterator[Result]:
    """Results in order. Only a few pages are read ahead, so memory stays bounded."""
    pending: deque[Future[Result]] = deque()
    with _blas().limit(limits=max(CORES // _WORKERS, 1)), ThreadPoolExecutor(_WORKERS) as threads:
        for page in pages:
            pending.append(threads.submit(work, page))
            if len(pending) > _WORKERS:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
