import os
import signal
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest
from support import free_port, wait_for


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Starts a process, whose output goes to its `log`, and ends it with its children after the module's tests."""
    started = []

    def run(*line, **options):
        log = tmp_path_factory.mktemp("process") / "log"
        with log.open("w") as stream:
            process = subprocess.Popen(
                list(map(str, line)), stdout=stream, stderr=stream, start_new_session=True, **options
            )
        process.log = log
        started.append(process)
        return process

    yield run
    for process in reversed(started):
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


class Api:
    """A Prefect server, asked as its own pages would."""

    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/api"

    def list(self, kind, **body):
        try:
            return httpx.post(f"{self.url}/{kind}/filter", json=body, timeout=60).raise_for_status().json()
        except httpx.HTTPError:
            return None

    def runs(self, flow, *states):
        wanted = {"state": {"type": {"any_": states}}}
        return self.list("flow_runs", flows={"name": {"any_": [flow]}}, flow_runs=wanted, sort="START_TIME_ASC") or []


@pytest.fixture
def unstarted_api():
    return Api(port := free_port()), port


@pytest.fixture(scope="module")
def api(start):
    server = Api(port := free_port())
    start(sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui")
    wait_for(lambda: server.list("flows") is not None)
    return server
