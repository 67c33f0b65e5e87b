"""The Prefect server that a schedule needs: the user's own, or else one that is started for them."""

import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import get_client
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from clipbias.errors import ClipbiasError, first_line

_LOOPBACK = "127.0.0.1"
_START_SECONDS = 300


def configured_api() -> str | None:
    return get_current_settings().api.url


@contextmanager
def _ending_in_order() -> Iterator[None]:
    """Left alone, either signal would end the process on the spot, with its schedule active and its server running."""
    earlier: dict[signal.Signals, Any] = {}
    if threading.current_thread() is threading.main_thread():
        earlier[signal.SIGTERM] = signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # Not under nohup.
            earlier[signal.SIGHUP] = signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def prefect_server(port: int) -> Iterator[None]:
    with _ending_in_order(), _server(port):
        yield


@contextmanager
def _server(port: int) -> Iterator[None]:
    if url := configured_api():
        if error := _unhealthy():
            raise ClipbiasError(
                f"Prefect at {url} does not answer: {first_line(error)}. Start it, or unset PREFECT_API_URL."
            )
        yield
        return
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError as error:
        raise ClipbiasError(
            f"Port {port} cannot be used ({error.strerror}). Choose another with --port or, if your Prefect server "
            f"is there, set PREFECT_API_URL=http://{_LOOPBACK}:{port}/api."
        ) from None
    line = [sys.executable, "-m", "prefect", "--no-prompt", "server", "start", "--host", _LOOPBACK, "--port", str(port)]
    # In a session of its own, it outlives Ctrl-C for long enough to be told to pause the schedule.
    server = subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        with temporary_settings({PREFECT_API_URL: f"http://{_LOOPBACK}:{port}/api"}):
            deadline = time.monotonic() + _START_SECONDS
            while _unhealthy():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise ClipbiasError("Prefect's server did not start. Run `prefect server start` to see why.")
                time.sleep(0.5)
            print(f"Started a Prefect server. Its pages are at http://{_LOOPBACK}:{port}", file=sys.stderr)
            yield
    finally:
        server.terminate()
        server.wait()


def _unhealthy() -> Exception | None:
    with get_client(sync_client=True) as client:
        return client.api_healthcheck()
