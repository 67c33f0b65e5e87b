"""Clocks, and the tables that they fill."""

import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

_COMMAND = """
import atexit, sys
atexit.register(lambda: sys.stderr.write(open("/proc/self/status").read()))
from clipbias_flows.cli import main
main()
"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    result: Any = None


class Wait(NamedTuple):
    """One place where users wait, beside a baseline from the same run. Both times are in seconds, for the same work."""

    title: str
    ours: float
    baseline: str
    theirs: float
    target: float
    """The least that theirs / ours should be."""
    remark: str = ""
    """Such as the peak memory or the recall."""


def shared_data() -> Path:
    if "CLIPBIAS_SHARED" not in os.environ:
        sys.exit("Set CLIPBIAS_SHARED to the folder that holds data/flickr8k and the other photo sets.")
    return Path(os.environ["CLIPBIAS_SHARED"]) / "data"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*arguments: object, environment: dict[str, str] | None = None) -> Cost:
    """A clipbias command, start-up included."""
    line = [sys.executable, "-c", _COMMAND, *map(str, arguments)]
    start, done = time.perf_counter(), subprocess.run(line, capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(time.perf_counter() - start, _peak(done.stderr))


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def isolated(work: Callable[[], object], *, keep: bool = True) -> Cost:
    """A call in a new process, once its module is imported."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measured, work, keep).result()


def _measured(work: Callable[[], object], keep: bool) -> Cost:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # DuckDB's progress bar would land in the tables.
    start, result = time.perf_counter(), work()
    return Cost(time.perf_counter() - start, _peak(Path("/proc/self/status").read_text()), result if keep else None)


def _peak(status: str) -> float:
    """Unlike ru_maxrss, this is not inherited from the parent."""
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e9
