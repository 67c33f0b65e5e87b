"""Flows against a real Prefect server, with real Dask workers and a real work pool."""

import errno
import os
import sys
from pathlib import Path

import httpx
import pytest
from distributed import Client
from editing_support import stand_in_for_faces
from prefect.settings import PREFECT_API_URL, temporary_settings
from support import (
    command,
    free_port,
    model_loads,
    one,
    rows,
    save_tiny_model,
    wait_for,
    write_people,
    write_scored_people,
)
from tiny_pipelines import save_tiny_stylegan

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError
from clipbias_flows import flows, tasks
from clipbias_flows.jobs.embedding import shards
from clipbias_storage import listings
from clipbias_storage.embeddings import Embeddings

FIGURES = "SELECT * EXCLUDE (run_id) FROM misrank_gaps ORDER BY ALL"
LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")
DASK = (sys.executable, "-m", "dask")


@pytest.fixture(autouse=True)
def use_the_server(api, monkeypatch):
    monkeypatch.setattr(tasks, "RETRY_SECONDS", [0.1, 0.1])
    with temporary_settings({PREFECT_API_URL: api.url}):
        yield


@pytest.fixture(scope="module")
def cluster(start):
    """A scheduler's address, a client, and a function that brings it up to two workers."""
    address, workers = f"tcp://127.0.0.1:{(port := free_port())}", {}
    start(*DASK, "scheduler", "--port", port, *LOOPBACK)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}

    def two_workers():
        while sum(worker.poll() is None for worker in workers.values()) < 2:
            options = ("--no-nanny", "--nthreads", 1, "--memory-limit", 0, "--preload", "clipbias_flows")
            worker = start(*DASK, "worker", address, *options, *LOOPBACK, env=environment)
            workers[worker.pid] = worker
        client.wait_for_workers(2, timeout=120)
        return {name: workers[pid] for name, pid in client.run(os.getpid).items()}

    with Client(address, timeout=120, set_as_default=False) as client:
        yield address, client, two_workers


def test_a_killed_workers_shards_are_redone(cluster, tmp_path, tiny, lake, monkeypatch):
    address, client, two_workers = cluster
    monkeypatch.setitem(shards._SHARD_ROWS, "image", 4)
    people, workers, add, killed = write_people(tmp_path / "people", 240), two_workers(), Embeddings.add, []
    jobs.audit(people, model=tiny, lake=tmp_path / "local")

    def add_and_kill(self, *arguments):
        busy = [name for name, shards in client.processing().items() if shards]
        if busy and not killed:
            workers[busy[0]].kill()
            killed.append(workers[busy[0]].wait())
        add(self, *arguments)

    monkeypatch.setattr(Embeddings, "add", add_and_kill)
    flows.audit_flow(people, model=tiny, dask=address, lake=lake)
    assert killed == [-9] and list(client.run(model_loads).values()) == [1]
    assert rows(lake, FIGURES) == rows(tmp_path / "local", FIGURES) != []
    vectors = "SELECT item_id, vector FROM embeddings ORDER BY item_id"
    assert (
        rows(lake, vectors) == rows(tmp_path / "local", vectors)
        and one(lake, "SELECT count(*) FROM lake_vectors") == 240
    )


def test_edits_are_drawn_by_the_workers(cluster, tmp_path, tiny, lake, monkeypatch):
    address, client, two_workers = cluster
    two_workers()
    client.run(stand_in_for_faces)
    stand_in_for_faces(monkeypatch.setattr)
    options = {"generator": save_tiny_stylegan(tmp_path / "gan.pt"), "judge": save_tiny_model(tmp_path / "j", seed=1)}
    options |= {"samples": 4, "steps": 2, "model": tiny, "models": tmp_path}
    jobs.edit(**options, lake=tmp_path / "local")
    monkeypatch.setattr("clipbias.editing.drawing.EditDrawer.edit", lambda *_: pytest.fail("drawn here"))
    assert flows.edit_flow(**options, dask=address, lake=lake).details["drawn"] == 32
    changes = "SELECT gender_change FROM edits ORDER BY seed, query, method"
    assert [row[0] for row in rows(lake, changes)] == pytest.approx(
        [row[0] for row in rows(tmp_path / "local", changes)], abs=1e-3
    )


def test_a_file_that_only_a_worker_lacks_is_an_error_and_not_a_reject(people, tiny, lake, monkeypatch):
    monkeypatch.setattr(shards.Encoding, "do", lambda self, _: shards.Encoded(["file not found"] * self.size))
    with pytest.raises(ClipbiasError, match="Every worker needs the source"):
        jobs.embed(people, model=tiny, lake=lake)


def test_the_command_takes_a_schedulers_address(cluster, api, people, tiny, lake):
    address, _, two_workers = cluster
    two_workers()
    result = command(
        "embed",
        people,
        "--model",
        tiny,
        "--dask",
        address,
        "--lake",
        lake,
        env=os.environ | {"PREFECT_API_URL": api.url},
    )
    assert result.returncode == 0 and "12 encoded" in result.stdout and address in result.stderr, result.stderr


@pytest.mark.parametrize(("error", "attempts"), [(OSError(errno.EIO, "hiccup"), 2), (ClipbiasError("lasting"), 1)])
def test_only_what_is_transient_is_retried(people, tiny, lake, monkeypatch, error, attempts):
    publish, calls = listings.write_next, []

    def fail_once(*arguments):
        calls.append(1)
        if len(calls) == 1:
            raise error
        publish(*arguments)

    monkeypatch.setattr(listings, "write_next", fail_once)
    state = flows.embed_flow(people, model=tiny, lake=lake, return_state=True)
    assert len(calls) == attempts and state.is_completed() == (attempts == 2)
    assert one(lake, "SELECT count(*) FROM items") == 12 * (attempts - 1)


def test_a_work_pool_runs_the_pipeline_and_a_thin_gate_fails_its_flow(api, start, people, tmp_path, tiny, lake):
    config = tmp_path / "pooled.toml"
    config.write_text(
        f'models = ["{tiny}"]\n[[sources]]\nsource = "{people}"\n[[steps]]\njob = "audit"\nfail_above = 0.1'
    )
    environment = os.environ | {"PREFECT_API_URL": api.url}
    assert "no work pool" in command("serve", config, "--work-pool", "bias", env=environment).stderr
    httpx.post(f"{api.url}/work_pools/", json={"name": "bias", "type": "process"}).raise_for_status()
    start(
        sys.executable,
        "-m",
        "prefect",
        "worker",
        "start",
        "--pool",
        "bias",
        "--install-policy",
        "never",
        cwd=tmp_path,
        env=environment,
    )
    assert "clipbias-pipeline/pooled" in command("serve", config, "--work-pool", "bias", env=environment).stdout
    (deployment,) = api.list("deployments", flows={"name": {"any_": ["clipbias-pipeline"]}})
    httpx.post(f"{api.url}/deployments/{deployment['id']}/create_flow_run", json={}).raise_for_status()
    (run,) = wait_for(lambda: api.runs("clipbias-pipeline", "FAILED", "CRASHED", "COMPLETED"))
    assert run["state_name"] == "TooLittleEvidence" and "too little evidence" in run["state"]["message"]
    assert "clipbias-pipeline" in {
        artifact["key"] for artifact in api.list("artifacts", artifacts={"flow_run_id": {"any_": [run["id"]]}})
    }
    assert api.runs("clipbias-audit", "FAILED") and one(lake, "SELECT count(*) FROM runs WHERE job = 'audit'") == 1


@pytest.mark.parametrize(("people", "name"), [({"handicap": 2.0}, "GateFailed"), ({"count": 60}, "TooLittleEvidence")])
def test_a_gate_that_does_not_pass_has_its_own_state_and_still_raises(api, tmp_path, tiny, lake, people, name):
    given = write_scored_people(tmp_path / "people", tiny, lake, **people)
    with pytest.raises(jobs.GateError) as raised:
        flows.audit_flow(**given, model=tiny, fail_above=0.05, explain=False, lake=lake)
    assert raised.value.outcome.report.exists()
    assert api.runs("clipbias-audit", "FAILED")[-1]["state_name"] == name
