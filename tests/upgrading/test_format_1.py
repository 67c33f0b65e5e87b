"""A lake that the release of format 1 wrote opens whole. That release is taken from this repository's history."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import lance
import numpy as np
import pytest
from people import found
from polars.testing import assert_frame_equal
from support import one, rows

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError
from clipbias_storage import s3, tables
from clipbias_storage.lake import MARKER, Lake
from clipbias_storage.places import locate

RELEASE = "a3fef04"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The sources, and in `format-1` the lake, which each test copies to the place where it was written."""
    folder, code = tmp_path_factory.mktemp("format-1"), tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        assert "CI" not in os.environ, archive.stderr
        pytest.skip("the release is not in this checkout's history")
    subprocess.run(["tar", "-x", "-C", code], input=archive.stdout, check=True)
    path = os.pathsep.join(str(code / part) for part in ("", "storage", "sql", "flows", "tests"))
    line = [sys.executable, Path(__file__).with_name("write_format_1.py"), folder]
    written = subprocess.run(line, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert written.returncode == 0, written.stderr
    (folder / "lake").rename(folder / "format-1")
    return folder


@pytest.fixture
def lake(home):
    shutil.rmtree(home / "lake", ignore_errors=True)
    return Path(shutil.copytree(home / "format-1", home / "lake"))


def assert_shows_the_same(home, lake, views=None):
    with jobs.connect(lake) as connection:
        for path in sorted((home / "shown").glob("*.parquet")):
            if views is None or path.stem in views:
                before = connection.read_parquet(str(path))
                columns = ", ".join(f'"{name}"' for name in before.columns if (path.stem, name) != ("runs", "details"))
                old, new = (each.select(columns).order("ALL").pl() for each in (before, connection.view(path.stem)))
                assert old.height, f"the old lake has nothing in {path.stem}"
                assert_frame_equal(old, new, check_exact=True, check_dtypes=False)


def test_every_view_and_report_is_the_same(home, lake):
    views = {path.stem for path in (home / "shown").iterdir()} - {"caption_complexity"}
    assert_shows_the_same(home, lake, views)
    assert json.loads((lake / MARKER).read_text()) == {"format": 2} and not list(lake.glob("embeddings_*"))
    for run_id, summary in json.loads((home / "reports.json").read_text()).items():
        outcome = jobs.report(run=run_id, lake=lake)
        assert "out of date" not in outcome.report.read_text()
        shared = [name for name in outcome.table.columns if summary and name in summary[0]]
        assert outcome.table.select(shared).to_dicts() == [{name: row[name] for name in shared} for row in summary]


def test_nothing_is_encoded_again_and_the_forgotten_item_stays_out(home, lake):
    for seed, model in enumerate(map(str, (home / "first", home / "second"))):
        details = jobs.embed(home / "people/manifest.csv", model=model, lake=lake).details
        assert (details["encoded"], details["forgotten"]) == (0, 2)
        jobs.embed(home / "brought.csv", vectors=home / f"brought-{seed}.npy", model=model, lake=lake)
    assert_shows_the_same(home, lake, ["misrank_gaps", "gate_checks", "likelihoods"])
    assert rows(lake, "SELECT count(*), count(DISTINCT item_id) FROM items WHERE dataset = 'brought'") == [(40, 20)]
    assert not any(found(lake, "zq-forgotten", "her own words"))


def test_those_who_had_left_or_were_rejected_can_be_forgotten(home, lake):
    brought = [np.load(home / f"brought-{seed}.npy")[5] for seed in (0, 1)]
    needles = ["/65.png", "/2.png", *brought]
    count = one(lake, "SELECT count(*) FROM items")
    assert all(found(lake, *needles))
    jobs.forget(where="id IN (1065, 1002, 2005)", confirm=True, lake=lake)
    assert not any(found(lake, *needles)) and one(lake, "SELECT count(*) FROM items") == count - 2


def test_fits_that_an_old_forget_left_are_deleted_on_request(lake):
    assert len(jobs.forget(lake=lake).fits) == 2
    assert rows(lake, "SELECT fit FROM fits ORDER BY ALL") == [("attributes",), ("subspace",), ("theirs",)]


def test_an_old_forget_that_was_interrupted_never_reads_as_done(lake):
    (lake / ".forgetting").touch()
    with pytest.raises(ClipbiasError, match="Run the whole command again"):
        jobs.forget(lake=lake)
    assert one(lake, "SELECT count(*) FROM items WHERE path = '5.png'") == 2


def upgrade_and_die(lake, commits):
    """Killed just before one of its writes or, past the last of them, amid deleting the old tables."""
    left = iter(range(commits))

    def dying(write):
        def counted(*arguments, **options):
            if next(left, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
            return write(*arguments, **options)

        return counted

    for owner, name in (
        (tables.Tables, "overwrite"),
        (lance.LanceDataset, "add_columns"),
        (Lake, "_mark"),
        (os, "rmdir"),
    ):
        setattr(owner, name, dying(getattr(owner, name)))
    Lake.open(lake)


def test_the_upgrade_survives_being_killed(home, lake):
    """Each start gets one write further than the last."""
    script = f"from upgrading.test_format_1 import *\nupgrade_and_die({str(lake)!r}, int(sys.argv[1]))"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    statuses = []
    while 0 not in statuses:
        statuses.append(
            subprocess.run([sys.executable, "-c", script, str(len(statuses) + 1)], env=environment).returncode
        )
        assert statuses[-1] in (0, -signal.SIGKILL)
    assert len(statuses) > 7 and not list(lake.glob("embeddings_*"))
    assert_shows_the_same(home, lake, ["embeddings", "misrank_gaps", "runs"])


def test_a_lake_that_cannot_be_written_says_what_to_do(lake, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(tables, "FileLock", refuse)
    with pytest.raises(ClipbiasError, match=r"older format .* right to write there"):
        jobs.sql("FROM items", lake=lake)
    assert json.loads((lake / MARKER).read_text()) == {"format": 1}


def test_the_upgrade_works_on_s3(home, lake, remote):
    for path in filter(Path.is_file, lake.rglob("*")):
        locate(f"{remote}/{path.relative_to(lake)}").write_bytes(path.read_bytes())
    assert_shows_the_same(home, remote, ["embeddings", "misrank_gaps", "rejects"])
    assert not [name for name in s3.entries_under(locate(remote)) if name.startswith("embeddings_")]
