"""A schedule on a real Prefect server, while `serve` stops and starts."""

import os
import signal
import sys
import time

import httpx
import pytest
from support import wait_for

WEEK = 7 * 24 * 3600
TEMPLATE = {"job_configuration": {"env": "{{ env }}"}, "variables": {"properties": {"env": {"type": "object"}}}}
POOL = {"name": "later", "type": "process", "base_job_template": TEMPLATE}


@pytest.fixture
def serve(start, people, tiny, tmp_path):
    def run(name, seconds, *options, **environment):
        config = tmp_path / f"{name}.toml"
        config.write_text(f'models = ["{tiny}"]\nschedule.every_seconds = {seconds}\n[[sources]]\nsource = "{people}"')
        return start(sys.executable, "-m", "clipbias_flows", "serve", config, *options, env=os.environ | environment)

    return run


def pipeline(api, name):
    wanted = {"flows": {"name": {"any_": ["clipbias-pipeline"]}}, "deployments": {"name": {"any_": [name]}}}
    return next(iter(api.list("deployments", **wanted) or ()), {})


def scheduled(api, name):
    runs = api.list("flow_runs", deployments={"name": {"any_": [name]}}, sort="EXPECTED_START_TIME_ASC")
    return [run["expected_start_time"] for run in runs or () if run["state_type"] == "SCHEDULED"]


def until_ready(api, name, serving):
    wait_for(lambda: serving.poll() is not None or pipeline(api, name).get("status") == "READY", 300)
    assert serving.poll() is None, serving.log.read_text()


def test_a_work_pool_takes_over_a_stopped_schedule_with_the_same_due_times(api, serve):
    environment = {"PREFECT_API_URL": api.url}
    serving = serve("weekly", WEEK, **environment)
    wait_for(lambda: scheduled(api, "weekly"), 300)
    until_ready(api, "weekly", serving)
    due = scheduled(api, "weekly")[0]
    serving.send_signal(signal.SIGHUP)
    serving.wait(120)
    assert pipeline(api, "weekly")["paused"] and not scheduled(api, "weekly")

    httpx.post(f"{api.url}/work_pools/", json=POOL).raise_for_status()
    assert serve("weekly", WEEK, "--work-pool", "later", **environment).wait(300) == 0
    wait_for(lambda: scheduled(api, "weekly"), 300)
    assert scheduled(api, "weekly")[0] == due and due.endswith("T00:00:00Z")


def test_a_run_that_fell_due_while_serve_was_stopped_is_made_up(api):
    from prefect.deployments.runner import EntrypointType
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from clipbias_flows.flows import FLOWS
    from clipbias_flows.schedules.timetable import catch_up

    deployment = FLOWS["pipeline"].to_deployment(
        "missed", parameters={"config": "x"}, entrypoint_type=EntrypointType.MODULE_PATH
    )
    with temporary_settings({PREFECT_API_URL: api.url}):
        catch_up(deployment, 1)
        deployment.apply()
        catch_up(deployment, WEEK)
        assert not scheduled(api, "missed")
        time.sleep(1.1)
        catch_up(deployment, 1)
    assert len(scheduled(api, "missed")) == 1


def test_a_closed_terminal_takes_the_server_with_it(unstarted_api, serve, tmp_path):
    api, port = unstarted_api
    serving = serve("own", WEEK, "--port", port, PREFECT_HOME=str(tmp_path / "prefect"))
    until_ready(api, "own", serving)
    serving.send_signal(signal.SIGHUP)
    serving.wait(120)
    assert api.list("flows") is None
