"""Says what a run is waiting for, as silence looks like a hang."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from clipbias.errors import printable

PATIENCE_SECONDS = 5.0


def say_waiting(what: str) -> None:
    print(printable(f"Waiting for {what}..."), file=sys.stderr, flush=True)


@contextmanager
def announced(what: str) -> Iterator[None]:
    """Only if it takes long."""
    timer = threading.Timer(PATIENCE_SECONDS, say_waiting, [what])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
