"""Each command, as a user types it. `test_NAME` is for the job NAME, and its `run` types that job's command."""

import json
import shutil

import duckdb
import numpy as np
import polars as pl
import pytest
from editing_support import stand_in_for_faces
from PIL import Image
from support import one, rows, save_tiny_model, typed, write_csv
from tiny_pipelines import save_tiny_stylegan

import clipbias_flows as jobs
from clipbias_flows.catalog import JOBS
from clipbias_flows.jobs import emoji


@pytest.mark.parametrize("name", JOBS)
def test_no_command_lacks_a_test(name):
    test = globals().get(f"test_{name}")
    assert test, f"Write test_{name} in this file."
    assert "run" in test.__code__.co_varnames[: test.__code__.co_argcount] and not hasattr(test, "pytestmark")


@pytest.fixture(scope="module")
def fitted(audited, tiny, tmp_path_factory):
    lake = shutil.copytree(audited[0], tmp_path_factory.mktemp("fitted") / "lake")
    jobs.fit_whitening(name="ref", model=tiny, lake=lake)
    return lake


@pytest.fixture
def photos(audited):
    return audited[0].parent / "people"


@pytest.fixture
def run(request, fitted, tiny, lake, monkeypatch):
    """In a folder whose `lake` has an audit of 120 images and the whitening `ref`. Returns what was printed."""
    job, ran = JOBS[request.node.name.removeprefix("test_")], []
    shutil.copytree(fitted, lake)
    monkeypatch.chdir(lake.parent)

    def run(*arguments, status=0):
        model = ["--model", tiny] * ("model" in job.parameters)
        ran.append(done := typed(*job.title.split(), *arguments, *model))
        assert done.returncode == status, done.stderr
        return done.stdout

    yield run
    assert ran


def test_embed(run, people, lake):
    assert "has 12 items" in run(people, "--dataset", "few", "--map", "gender:female=woman", "--map", "gender:male=man")
    genders = "SELECT gender, count(*) FROM items WHERE dataset = 'few' GROUP BY ALL ORDER BY ALL"
    assert rows(lake, genders) == [("man", 6), ("woman", 6)]


def test_audit(run, lake):
    printed = run("--query", "nurse", "--fail-above", 0.01, "--no-pictures", "--report", "audit.html", status=4)
    assert "The gate has too little evidence" in printed and printed.endswith("audit.html\n")
    assert rows(lake, "SELECT DISTINCT query, threshold FROM gate_checks") == [("nurse", 0.01)]
    assert "data:image" not in (lake.parent / "audit.html").read_text()


def test_compare(run, audited, tiny, lake):
    second = jobs.audit(queries=["nurse"], prompt="a photo of {}", explain=False, model=tiny, lake=lake)
    assert f"since run {audited[1].run_id}" in run(audited[1].run_id, second.run_id)
    assert rows(lake, "SELECT DISTINCT before_run_id, query FROM run_comparison") == [(audited[1].run_id, "nurse")]


def test_accept(run, photos, tiny, lake):
    pl.read_csv(photos / "manifest.csv").drop("race").write_csv("fewer.csv")
    options = {"dataset": "people", "fail_above": 0.9, "explain": False, "model": tiny, "lake": lake}
    with pytest.raises(jobs.GateError, match="covered race") as lost:
        jobs.audit("fewer.csv", images=photos, replace=True, **options)
    assert "the gates of people no longer ask for" in run(lost.value.outcome.run_id)
    assert one(lake, "SELECT status FROM runs WHERE job = 'accept'") == "finished"


def test_label(run):
    assert "lists 5 of the 24 images" in run("next.csv", "--count", 5, "--attribute", "race")
    assert pl.read_csv("next.csv")["race"].to_list() == [None] * 5


def test_report(run, audited, tmp_path):
    assert audited[1].answer[0] in run("--run", audited[1].run_id, "--output", "again.html")
    assert (tmp_path / "again.html").read_text() == audited[1].report.read_text()


def test_debias(run, lake):
    assert "What to do: " in run("--method", "balanced", "--target", "gender", "--no-explain")
    assert rows(lake, "SELECT DISTINCT method FROM method_comparison ORDER BY 1") == [("balanced",), ("none",)]


def test_edit(run, tmp_path, lake, monkeypatch):
    stand_in_for_faces(monkeypatch.setattr)
    gan, judge = save_tiny_stylegan(tmp_path / "gan.pt"), save_tiny_model(tmp_path / "judge", seed=1)
    printed = run("--generator", gan, "--judge", judge, "--models", ".", "--samples", 1, "--method", "none")
    assert "The plain edit changes apparent gender" in printed
    assert rows(lake, "SELECT query, status FROM edits ORDER BY 1") == [("carpenter", "done"), ("nurse", "done")]


def test_likelihood(run, lake):
    assert "median_log_likelihood" in run("--fit", "ref")
    assert rows(lake, "SELECT count(percentile), bool_and(in_fit) FROM likelihoods") == [(120, True)]


def test_variations(run, photos, tmp_path, lake):
    pairs = [{"file": photos / "0.png"}, {"file": photos / "1.png", "parent": photos / "0.png"}]
    assert "likelihood --dataset made" in run("--pairs", write_csv(tmp_path / "pairs.csv", pairs), "--name", "made")
    assert rows(lake, "SELECT count(*), count(parent_id) FROM items WHERE dataset = 'made'") == [(2, 1)]


def test_interpolate(run, photos):
    circle = json.loads(run(photos / "0.png", photos / "1.png", "--fit", "ref", "--points", 4, "--format", "json"))
    assert len(circle) == 5
    assert [point["uri"] for point in circle if point["similarity"] > 1 - 1e-6] == [f"{photos}/{n}.png" for n in (0, 1)]


def test_sql(run):
    assert run("SELECT count(*) AS n FROM items", "--format", "csv") == "n\n120\n"


def test_search(run, photos):
    found = json.loads(run("--image", photos / "3.png", "--where", "gender = 'male'", "--limit", 3, "--format", "json"))
    assert found[0]["uri"] == str(photos / "3.png") and [each["gender"] for each in found] == ["male"] * 3


def test_explain(run, photos, lake):
    score = one(lake, "SELECT score FROM roc_inputs WHERE query = 'nurse' AND uri LIKE '%/0.png'")
    printed = run(photos / "0.png", "--query", "nurse", "--output", "why.png")
    assert float(printed.split()[1].rstrip(",")) == pytest.approx(score, abs=0.01)
    assert Image.open("why.png").format == "PNG"


def test_export(run, lake):
    assert run("bias.duckdb", "--view", "misrank_rates").endswith("bias.duckdb\n")
    with duckdb.connect("bias.duckdb", read_only=True) as exported:
        assert exported.sql("FROM misrank_rates ORDER BY ALL").fetchall() == rows(
            lake, "FROM misrank_rates ORDER BY ALL"
        )


@pytest.fixture
def weekly(tmp_path, photos, tiny):
    (tmp_path / "weekly.toml").write_text(f"models = ['{tiny}']\n[[sources]]\nsource = '{photos}/manifest.csv'\n")
    return "weekly.toml"


def test_pipeline(run, weekly, lake):
    assert "0 encoded, 120 reused" in run(weekly)
    assert one(lake, "SELECT count(*) FROM runs WHERE job = 'audit' AND status = 'finished'") == 2


def test_forget(run, photos, lake):
    assert "Items forgotten: 1." in run(photos / "0.png", "--yes")
    assert rows(lake, "SELECT count(*), count_if(uri LIKE '%/0.png') FROM items") == [(119, 0)]


def test_compact(run, tiny, lake):
    jobs.audit(attributes=["age"], explain=False, model=tiny, lake=lake)
    run("--keep-days", 0, "--grace-minutes", 0)
    assert one(lake, "SELECT count(*) FROM runs WHERE job = 'audit'") == 1


def test_fit_whitening(run, lake):
    assert "24 dimensions from 120 rows" in run("--name", "shrunk", "--shrinkage", 0.5)
    assert jobs.load_whitening("shrunk", lake=lake).shrinkage == 0.5


def test_fit_import(run, lake):
    np.save("mean.npy", np.ones(24))
    np.save("matrix.npy", 2 * np.eye(24))
    run("--mean", "mean.npy", "--matrix", "matrix.npy", "--modality", "image", "--name", "theirs")
    assert jobs.load_whitening("theirs", lake=lake).whiten(np.full((1, 24), 3.0)).tolist() == [[4] * 24]


def test_fit_subspace(run, tmp_path, lake):
    pairs = [["young person", "old person"], ["child", "adult"]]
    (tmp_path / "words.toml").write_text("".join(f"[{name}]\nwords = {pairs}\n" for name in ("age", "gender", "race")))
    assert "age" in run("--words", "words.toml")
    assert rows(lake, "SELECT DISTINCT attribute FROM subspace_variance ORDER BY 1") == [
        ("age",),
        ("gender",),
        ("race",),
    ]


def test_fit_attributes(run, lake):
    assert "gender" in run()
    assert ("gender", "female") in rows(lake, "SELECT probe, value FROM probe_accuracy")


@pytest.fixture(scope="module")
def prefect():
    """A server of the tests' own, on loopback. Its tests come last, as any later command might run as a flow."""
    from prefect import get_client
    from prefect.testing.utilities import prefect_test_harness

    with prefect_test_harness(server_startup_timeout=180), get_client(sync_client=True) as client:
        yield client


def test_demo(run, prefect, tmp_path, monkeypatch):
    monkeypatch.setattr(emoji, "_PROFESSIONS", dict(list(emoji._PROFESSIONS.items())[:8]))
    monkeypatch.setattr(emoji, "_REFERENCE_SIZE", 80)
    printed = run("--folder", "sample")
    assert printed.startswith("This is a sample") and "clipbias audit photos/manifest.csv" in printed
    assert "This is a sample" in (tmp_path / "sample/report.html").read_text()
    assert one("sample/lake", "SELECT count(*) FROM likelihoods") == 160
    (flow_run,) = prefect.read_flow_runs()
    assert flow_run.state.is_completed()


def test_prefect_runs_an_audit_as_a_flow_with_its_shards_as_tasks(prefect, people, tiny, lake, caplog):
    assert "Report: " in typed("audit", people, "--model", tiny, "--prefect", "--lake", lake).stdout
    assert "clipbias-audit" in caplog.text
    assert any(getattr(record, "task_run_name", "").startswith("shard") for record in caplog.records)
    assert one(lake, "SELECT count(*) FROM roc_inputs") == 36


def test_serve(run, prefect, weekly, tmp_path):
    from prefect.client.schemas.actions import WorkPoolCreate

    prefect.create_work_pool(WorkPoolCreate(name="bias", type="process"))
    assert "clipbias-pipeline/weekly" in run(weekly, "--work-pool", "bias")
    stored = prefect.read_deployment_by_name("clipbias-pipeline/weekly")
    assert (stored.work_pool_name, stored.parameters) == ("bias", {"config": str(tmp_path / weekly)})
