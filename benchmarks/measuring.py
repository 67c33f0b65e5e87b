"""Clocks, and the tables that they fill."""

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def shared_data() -> Path:
    if "CLIPBIAS_SHARED" not in os.environ:
        sys.exit("Set CLIPBIAS_SHARED to the folder that holds data/flickr8k and the other photo sets.")
    return Path(os.environ["CLIPBIAS_SHARED"]) / "data"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*arguments: object) -> float:
    """The seconds that a clipbias command takes, start-up included."""
    line = [sys.executable, "-m", "clipbias_flows", *map(str, arguments)]
    return seconds(lambda: subprocess.run(line, check=True, capture_output=True))


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def isolated(work: Callable[..., object], *arguments: object) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a call in a new process, once its module is imported."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measured, work, arguments).result()


def _measured(work: Callable[..., object], arguments: tuple[object, ...]) -> tuple[float, float]:
    taken = seconds(lambda: work(*arguments))
    # Unlike ru_maxrss, this is not inherited from the parent.
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return taken, int(peak.split()[1]) * 1024 / 1e9
