from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import lance
import numpy as np
import polars as pl
import pytest
from people import EXTERNAL, found, write_parquet

import clipbias_flows as jobs
from clipbias.encoding.names import ModelSpec
from clipbias_storage import fencing, upkeep
from clipbias_storage.lake import Lake
from clipbias_storage.queries import bring_vectors, known_vectors
from clipbias_storage.runs import Run, finished_runs

MODEL = ModelSpec.parse(EXTERNAL)


@pytest.fixture(params=["lake", pytest.param("remote", marks=pytest.mark.slow)])
def anywhere(request):
    return Lake.open(request.getfixturevalue(request.param), create=True)


def record(lake, number):
    with Run(lake, "test", MODEL, None, {}).recorded() as run:
        run.write("fit_members", pl.DataFrame({"held_out": np.random.default_rng(number).random(100 + number)}))
    return run.id


def test_runs_that_write_at_once_leave_few_files_and_all_their_rows(anywhere, monkeypatch):
    monkeypatch.setattr(upkeep, "_SMALL_BYTES", 4000)
    first, reader = record(anywhere, 0), anywhere.table("fit_members")
    with ThreadPoolExecutor(3) as threads:
        ids = [first, *threads.map(lambda number: record(anywhere, number), range(1, 30))]
    ids.append(record(anywhere, 30))
    table = anywhere.table("fit_members")
    assert len(table.get_fragments()) < 15 and len(finished_runs(anywhere)) == 31 and reader.to_table().num_rows == 100
    assert "run_id_idx" in table.scanner(filter=f"run_id = '{first}'").explain_plan()
    for compacted in (False, True):
        if compacted:
            jobs.compact(grace_minutes=0, lake=anywhere.uri)
        for number, run_id in enumerate(ids):
            stored = anywhere.read("fit_members", run_id=run_id)["held_out"]
            assert stored.to_list() == np.random.default_rng(number).random(100 + number).tolist()


def test_full_files_are_indexed_however_few_their_bytes(lake, monkeypatch):
    monkeypatch.setattr(upkeep, "FRAGMENT_ROWS", 100)
    opened = Lake.open(lake, create=True)
    for number in range(5):
        record(opened, number)
    assert opened.table("fit_members").describe_indices()[0].num_rows_indexed in (406, 510)  # Beside the last write.


def test_old_versions_go_once_no_reader_can_have_them(lake, monkeypatch):
    monkeypatch.setattr(upkeep, "_GRACE", timedelta(microseconds=1))
    opened = Lake.open(lake, create=True)
    for number in range(7):
        record(opened, number)
    assert len(list(lake.glob("runs.lance/data/*"))) == 3 and len(finished_runs(opened)) == 7


def test_a_merge_that_fails_costs_no_run_and_forget_removes_what_it_wrote(tmp_path, lake, monkeypatch):
    def killed(self, **options):
        name = self._dataset.uri.rpartition("/")[2]
        (lake / name / "data" / "unlisted.lance").write_text("Zq3x")
        raise OSError("No space left on device")

    jobs.embed(write_parquet(tmp_path / "rows.parquet", range(5), "vector"), model=EXTERNAL, lake=lake)
    opened = Lake.open(lake)
    for number in range(6):
        bring_vectors(opened, MODEL, [f"query {number}"], np.ones((1, 16)))
    with monkeypatch.context() as patch:
        patch.setattr(lance.dataset(lake / "runs.lance").optimize.__class__, "compact_files", killed)
        ids = [record(opened, number) for number in range(6)]
    assert {run["run_id"] for run in finished_runs(opened)} > set(ids) and list(lake.glob("query*/data/unlisted*"))
    jobs.forget(where="id = 1003", confirm=True, lake=lake)
    assert found(lake, "Zq3x") == [False]


def test_a_merge_that_stalled_is_refused_after_a_fence(remote):
    lake = Lake.open(remote, create=True)
    for number in range(3):
        record(lake, number)
    stalled = lake.table("fit_members")
    fencing.fence(lake.table("fit_members"))
    with pytest.raises(OSError, match=r"[Cc]onflict|[Ii]ncompatible"):
        stalled.optimize.compact_files()
    assert len(lake.table("fit_members").get_fragments()) == 3


def test_a_query_has_the_vector_that_was_brought_last_in_whatever_order_its_files_lie(lake):
    opened = Lake.open(lake, create=True)
    for value in (1, 2, 3):
        bring_vectors(opened, MODEL, ["nurse", f"query {value}"], np.full((2, 4), value))
    assert opened.read("query_vectors", query="nurse").height == 1
    assert known_vectors(opened, MODEL, ["nurse"])["nurse"].tolist() == [3] * 4
