"""Real processes that are killed, raced and starved of disk end with the figures of a clean run."""

import multiprocessing
import resource
import signal
import time

import numpy as np
import pytest
from support import audit_in_small_shards, one, rows, write_people

import clipbias_flows as jobs
from clipbias_sql import connect
from clipbias_storage.lake import Lake

pytestmark = pytest.mark.slow

FIGURES = "SELECT * EXCLUDE (run_id) FROM misrank_gaps ORDER BY ALL"
DUPLICATES = "SELECT count(*) - count(DISTINCT content_key) FROM lake_vectors"

# Forked from a server that has imported the slow libraries but started none of Lance's threads.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["open_clip", "polars", "duckdb"])


@pytest.fixture(scope="module")
def clean(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("faults")
    manifest = write_people(folder / "people", 120)
    audit_in_small_shards(manifest, tiny, folder / "lake")
    return manifest, rows(folder / "lake", FIGURES)


def start(manifest, tiny, lake):
    ready = processes.Event()
    process = processes.Process(target=audit_in_small_shards, args=(manifest, tiny, lake, ready))
    process.start()
    assert ready.wait(120)
    return process


def test_twenty_kills(clean, tiny, tmp_path):
    (manifest, figures), rng = clean, np.random.default_rng(0)
    timed, began = start(manifest, tiny, tmp_path / "timed"), time.monotonic()
    timed.join()
    length, killed = time.monotonic() - began, 0
    for index in range(4):
        lake = tmp_path / f"lake-{index}"
        for _ in range(5):
            process = start(manifest, tiny, lake)
            process.join(rng.uniform(0, length / 2))
            process.kill()
            process.join()
            killed += process.exitcode == -signal.SIGKILL
            if Lake.exists(lake):
                assert one(lake, "SELECT count(*) FROM items") in (0, 120) and one(lake, DUPLICATES) == 0
                assert rows(lake, FIGURES) in ([], figures)
        audit_in_small_shards(manifest, tiny, lake)
        jobs.compact(lake=lake)
        assert rows(lake, FIGURES) == figures and one(lake, "SELECT count(*) FROM lake_vectors") == 120
    assert killed >= 10


def test_two_writers_at_once(clean, tiny, lake):
    manifest, figures = clean
    other = manifest.with_name("other.csv")
    other.write_text(manifest.read_text())
    writers = [
        processes.Process(target=audit_in_small_shards, args=(source, tiny, lake))
        for source in (manifest, manifest, other)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0, 0, 0] and one(lake, DUPLICATES) == 0
    assert rows(lake, FIGURES.replace("ORDER", "WHERE dataset = 'people' ORDER")) == figures


def test_a_reader_during_compaction(clean, tiny, lake):
    manifest, figures = clean
    audit_in_small_shards(manifest, tiny, lake)
    early, compaction = connect(lake), processes.Process(target=jobs.compact, kwargs={"lake": lake, "keep_days": 0})
    compaction.start()
    while compaction.is_alive():
        assert rows(lake, FIGURES) == figures
    assert compaction.exitcode == 0 and early.sql(FIGURES).fetchall() == figures
    assert early.sql("SELECT count(vector) FROM embeddings").fetchall() == [(120,)]


def test_a_full_disk(clean, tiny, lake):
    manifest, figures = clean
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            audit_in_small_shards(manifest, tiny, lake)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert rows(lake, FIGURES) == []
    audit_in_small_shards(manifest, tiny, lake)
    assert rows(lake, FIGURES) == figures
