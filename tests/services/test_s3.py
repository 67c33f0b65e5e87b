"""A real S3 server on loopback, which `.ci/with-s3` starts."""

import os
import signal
import subprocess
import sys
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import polars as pl
import pytest
from editing_support import stand_in_for_faces
from support import (
    command,
    encoded,
    free_port,
    one,
    picture,
    rows,
    save_tiny_model,
    write_csv,
    write_people,
)
from tiny_pipelines import save_tiny_stylegan

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError, is_transient
from clipbias_storage import leases, s3
from clipbias_storage.lake import Lake
from clipbias_storage.places import locate

pytestmark = pytest.mark.skipif("CLIPBIAS_TEST_S3" not in os.environ, reason="run under .ci/with-s3")

FIGURES = [
    f"SELECT * EXCLUDE (run_id) FROM {view} ORDER BY ALL" for view in ("misrank_rates", "misrank_gaps", "query_lean")
]


def upload(folder, address):
    for path in filter(os.path.isfile, folder.rglob("*")):
        locate(f"{address}/{path.relative_to(folder)}").write_bytes(path.read_bytes())
    return address


def test_a_run_on_s3_gives_the_local_figures_and_then_does_only_new_work(remote, tmp_path, tiny, lake):
    people = write_people(tmp_path / "people", 120)
    (people.parent / "7.png").unlink()
    source, far = f"{upload(people.parent, f'{remote}/people')}/manifest.csv", f"{remote}/lake"
    near = jobs.audit(people, model=tiny, lake=lake)
    result = command("audit", source, "--model", tiny, "--lake", far)
    assert result.returncode == 0, result.stderr
    assert all(rows(far, query) == rows(lake, query) != [] for query in FIGURES)
    assert rows(far, "SELECT uri, reason FROM rejects") == [(f"{remote}/people/7.png", "file not found")]
    assert jobs.report(lake=far).report.read_text().count("<img") == near.report.read_text().count("<img") > 0
    locate(f"{remote}/people/3.png").write_bytes(encoded(picture(999)))
    assert jobs.embed(source, model=tiny, lake=far).details["encoded"] == 1


def test_every_kind_of_source_reads_as_it_does_from_a_disk(remote, tmp_path, tiny, lake):
    folder = tmp_path / "sources"
    odd = folder / "folder/nurse/female"
    odd.mkdir(parents=True)
    for index, name in enumerate(["a b#1%20.png", "ü[1]*.png", ".hidden.png"]):
        picture(index).save(odd / name)
    with tarfile.open(folder / "shard.tar", "w") as archive:
        archive.add(odd / "a b#1%20.png", "0.png")
    pl.DataFrame({"image": [encoded(picture(5)), encoded(picture(6))]}).write_parquet(folder / "inside.parquet")
    np.save(folder / "vectors.npy", np.random.default_rng(0).normal(size=(2, 24)))
    write_csv(folder / "listed.csv", [{"file": "x.png"}, {"file": "y.png"}])
    far = upload(folder, remote)
    for root, into in ((folder, lake), (far, tmp_path / "from-s3")):
        common = {"model": tiny, "precision": "float32", "lake": into}
        jobs.embed(f"{root}/folder/", layout="{profession}/{gender}/*", **common)
        jobs.embed(f"{root}/shard.tar", **common)
        jobs.embed(f"{root}/inside.parquet", **common)
        jobs.embed(f"{root}/listed.csv", vectors=f"{root}/vectors.npy", **common)
    items = "SELECT item_id, dataset, profession, vector FROM embeddings ORDER BY ALL"
    assert rows(tmp_path / "from-s3", items) == rows(lake, items) and len(rows(lake, items)) == 7
    local_list = write_csv(tmp_path / "mixed.csv", [{"file": f"{far}/folder/nurse/female/a b#1%20.png"}])
    assert jobs.embed(local_list, model=tiny, lake=lake).details["reused"] == 1


def test_the_other_jobs_work_on_a_lake_on_s3(remote, tmp_path, tiny, monkeypatch):
    stand_in_for_faces(monkeypatch.setattr)
    common, far = {"model": tiny, "lake": f"{remote}/lake"}, f"{remote}/lake"
    jobs.audit(write_people(tmp_path / "people", 60), **common)
    jobs.fit_whitening(name="ref", **common)
    jobs.likelihood(fit="ref", lake=far)
    assert jobs.search(text="nurse", where="percentile < 50", sheet=f"{remote}/sheet.png", **common).height == 10
    assert jobs.explain("1.png", query="nurse", **common).picture.exists()
    drawing = {"generator": save_tiny_stylegan(tmp_path / "gan.pt"), "judge": save_tiny_model(tmp_path / "j", seed=1)}
    drawing |= {"dataset": "people", "samples": 1, "steps": 1, "inversion_steps": 1, "models": tmp_path}
    assert [jobs.edit(**drawing, **common).details["drawn"] for _ in range(2)] == [8, 0]
    (tmp_path / "out.duckdb").write_bytes(jobs.export(f"{remote}/out.duckdb", lake=far).read_bytes())
    assert duckdb.connect(tmp_path / "out.duckdb").sql("SELECT count(*) FROM edits").fetchall() == [(8,)]

    source = one(far, "SELECT DISTINCT source_id FROM edits")
    secret = one(far, f"SELECT uri FROM items WHERE item_id = '{source}'").encode()
    assert jobs.forget([source], confirm=True, lake=far).items.height == 10
    sizes = jobs.compact(grace_minutes=0, lake=far)
    assert 0 < sizes.bytes_after <= sizes.bytes_before
    assert jobs.search(text="nurse", limit=99, **common).height == 59
    kept = s3.entries_under(locate(far))
    assert not [name for name in kept if name.endswith((".png", ".html", ".npy"))]
    assert not any(secret in data for data in s3.store().cat([entry["name"] for entry in kept.values()]).values())


def test_writers_in_several_processes_lose_nothing(remote, tmp_path, tiny, lake):
    people = write_people(tmp_path / "people", 60)
    jobs.audit(people, model=tiny, explain=False, lake=lake)
    common = ["--model", tiny, "--no-explain", "--lake", f"{remote}/lake"]
    with ThreadPoolExecutor() as threads:
        results = list(
            threads.map(
                lambda name: command("audit", people, "--dataset", name, *common), ["people", "people", "other"]
            )
        )
    assert [result.returncode for result in results] == [0, 0, 0], [result.stderr for result in results]
    assert rows(f"{remote}/lake", FIGURES[1].replace("ORDER", "WHERE dataset = 'people' ORDER")) == rows(
        lake, FIGURES[1]
    )
    assert rows(f"{remote}/lake", "SELECT count(*), count(DISTINCT content_key) FROM lake_vectors") == [(60, 60)]
    assert one(f"{remote}/lake", "SELECT count(*) FROM runs WHERE status = 'finished'") == 6


def test_a_lock_admits_one_at_a_time(remote):
    lake, counter = Lake.open(remote, create=True), locate(f"{remote}/counter")
    counter.write_text("0")

    def increment(_):
        with lake.lock("counter"):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(increment, range(30)))
    assert counter.read_text() == "30"


HOLDER = """
import sys
from clipbias_storage import lake, leases
leases.EXPIRY_SECONDS = 3
opened = lake.Lake.open(sys.argv[1])
with opened.lock("work"):
    print("held", flush=True)
    input()
    opened.note_export(lake.locate("late"))
    opened.table("runs")
"""


def test_a_live_holder_keeps_its_lock_and_a_stalled_one_loses_it_and_stops(remote, monkeypatch):
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 3)
    lake, taken = Lake.open(remote, create=True), threading.Event()

    def take():
        with lake.lock("work"):
            taken.set()

    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HOLDER, remote], text=True, **pipes) as holder:
        try:
            assert holder.stdout.readline() == "held\n"
            threading.Thread(target=take, daemon=True).start()
            time.sleep(6)
            assert not taken.is_set()
            holder.send_signal(signal.SIGSTOP)
            assert taken.wait(60)
        finally:
            holder.send_signal(signal.SIGCONT)
        assert "another has taken its lock" in holder.communicate("\n")[1]
    assert lake.read("exports").is_empty()


def test_a_store_that_ignores_conditions_is_refused(remote, monkeypatch):
    call = s3.store().call_s3
    monkeypatch.setattr(leases, "_proven_buckets", set())
    monkeypatch.setattr(
        s3.store(), "call_s3", lambda method, IfMatch=None, IfNoneMatch=None, **rest: call(method, **rest)
    )
    with pytest.raises(ClipbiasError, match="ignores conditional writes"):
        Lake.open(remote, create=True)
    assert not Lake.exists(remote)


def test_an_outage_fails_the_run_and_makes_no_rejects(remote, people, tiny, lake, monkeypatch):
    source, read = upload(people.parent, remote), s3.read

    def flaky(uri, *rest):
        if uri.endswith("/3.png"):
            raise OSError(5, "We encountered an internal error")
        return read(uri, *rest)

    monkeypatch.setattr(s3, "read", flaky)
    with pytest.raises(OSError, match=r"3\.png") as raised:
        jobs.embed(source, model=tiny, lake=lake)
    assert is_transient(raised.value) and rows(lake, "FROM items") == rows(lake, "FROM rejects") == []


@pytest.mark.parametrize("wrong", ["bucket", "key", "endpoint"])
def test_a_wrong_setting_is_named(bucket, wrong):
    changed = {
        "key": {"AWS_SECRET_ACCESS_KEY": "no"},
        "endpoint": {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"},
    }
    result = command(
        "sql", "FROM runs", "--lake", bucket + "x" * (wrong == "bucket"), env=os.environ | changed.get(wrong, {})
    )
    assert result.returncode == 1 and "cannot be reached" in result.stderr and "Traceback" not in result.stderr
