"""Clocks, and the tables that they fill."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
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
