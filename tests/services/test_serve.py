"""A schedule, served from the installed wheel by a real Prefect server."""

import os
import subprocess
import sys
import sysconfig
from datetime import datetime
from pathlib import Path

import pytest
from support import one, rows, wait_for, write_people

from clipbias_storage.lake import Lake

CONFIG = """
models = ["{model}"]

[schedule]
every_seconds = 10

[[sources]]
source = "people/manifest.csv"
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A new environment's `clipbias`. It borrows the dependencies of this one, but not the checkout."""
    home = tmp_path_factory.mktemp("installed")
    python = home / "bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home],
        cwd=Path(__file__).parents[2],
        check=True,
    )
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps", *home.glob("*.whl")],
        check=True,
    )
    (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    line = [python, "-c", "import clipbias, clipbias_flows; print(clipbias.__file__, clipbias_flows.__file__)"]
    assert subprocess.check_output(line, cwd=home, text=True).count(str(home)) == 2
    return home / "bin/clipbias"


def test_two_scheduled_runs_finish_and_the_second_embeds_only_new_files(
    installed, start, unstarted_api, people, tmp_path, tiny, lake
):
    (api, port), config = unstarted_api, tmp_path / "weekly.toml"
    config.write_text(CONFIG.format(model=tiny))
    environment = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect"), "PREFECT_RUNNER_POLL_FREQUENCY": "2"}
    serving = start(installed, "serve", config, "--port", port, cwd=installed.parent, env=environment)

    def alive_and(condition):
        assert serving.poll() is None and not api.runs("clipbias-pipeline", "FAILED", "CRASHED"), (
            serving.log.read_text()
        )
        return condition

    # The first run has read its source once it has stored vectors, and still has its audit to do.
    wait_for(lambda: alive_and(Lake.exists(lake) and Lake.open(lake).table_names("vectors_")), 600)
    write_people(people.parent, 17)
    wait_for(lambda: alive_and(len(api.runs("clipbias-pipeline", "COMPLETED")) >= 2), 600)

    encoded = "SELECT (details ->> 'encoded')::INT FROM runs WHERE job = 'embed' ORDER BY started_at LIMIT 2"
    assert rows(lake, encoded) == [(12,), (5,)]
    assert one(lake, "SELECT sum(n_after - n_before) FROM run_comparison WHERE attribute = 'all'") == 5
    first, second, *_ = api.runs("clipbias-pipeline", "COMPLETED")
    assert datetime.fromisoformat(first["end_time"]) <= datetime.fromisoformat(second["start_time"])
    tables = {artifact["key"]: artifact["data"] for artifact in api.list("artifacts")}
    assert "misrank_rate" in tables["clipbias-audit"] and "audit of people" in tables["clipbias-pipeline"]
    flows = {flow["id"]: flow["name"] for flow in api.list("flows")}
    served = {flows[deployment["flow_id"]] for deployment in api.list("deployments")}
    assert served >= {f"clipbias-{job}" for job in ("pipeline", "embed", "audit", "debias", "likelihood", "edit")}

    serving.terminate()
    serving.wait(120)
    assert api.list("flows") is None
