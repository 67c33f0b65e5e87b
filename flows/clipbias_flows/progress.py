"""Progress and time left, on standard error: a bar in a terminal, and a line now and then in a log."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that any thread may call with the number of things that it has just finished."""
    console = Console(stderr=True)
    columns = (
        TextColumn(what, markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        "left",
    )
    with Progress(*columns, console=console, transient=True, disable=not (console.is_terminal and total)) as bar:
        task = bar.add_task(what, total=total)
        lock, last_line = threading.Lock(), time.monotonic()

        def advance(count: int) -> None:
            nonlocal last_line
            with lock:
                state = bar.tasks[0]
                if not state.completed:  # Loading a model says nothing about the time left.
                    last_line = time.monotonic()
                bar.advance(task, count)
                due = time.monotonic() - last_line > _SECONDS_BETWEEN_LINES
                if due and not console.is_terminal and state.time_remaining:
                    last_line = time.monotonic()
                    left = timedelta(seconds=state.time_remaining)
                    console.out(f"{what}: {state.completed:,.0f} of {total:,}, {left} left", highlight=False)

        yield advance
