import shutil

import numpy as np
import polars as pl
import pytest
from support import one, picture, rows, typed, write_csv, write_people
from tiny_pipelines import save_tiny_unclip

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError
from clipbias_storage.forgetting import purge
from clipbias_storage.lake import Lake

NAME, CAPTION = "zq-private-name.png", "xylophonist at number eleven"


@pytest.fixture(scope="module")
def built(tmp_path_factory, tiny):
    """A lake in which one photo has a caption, a copy, an old version, scores, likelihoods and a search."""
    folder = tmp_path_factory.mktemp("whole")
    path, lake = write_people(folder / "people", 60), folder / "lake"
    secret = {"file": NAME, "caption": CAPTION, "profession": "pilot", "gender": "female"}
    write_csv(path, [*pl.read_csv(path).to_dicts(), secret])
    for seed in (500, 501):
        picture(seed).save(path.parent / NAME)
        jobs.audit(path, model=tiny, report=folder / "outside.html", lake=lake)
    jobs.embed(
        write_csv(folder / "copy.csv", [{"file": f"people/{NAME}"}, {"file": "people/1.png"}]), model=tiny, lake=lake
    )
    jobs.fit_whitening(dataset="people", name="staff", model=tiny, lake=lake)
    jobs.likelihood(dataset="people", fit="staff", lake=lake)
    jobs.search(text=CAPTION, model=tiny, lake=lake)
    return folder


@pytest.fixture
def manifest(built, lake):
    shutil.copytree(built / "lake", lake)
    return built / "people/manifest.csv"


def traces(lake):
    """What of the photo can be found in the lake's bytes, or in any version of any table, compressed or not."""
    opened = Lake.open(lake)
    content = b"".join(path.read_bytes() for path in lake.rglob("*") if path.is_file())
    for name in opened.table_names():
        if (table := opened.table(name)) is not None:
            for version in table.versions():
                content += str(table.checkout_version(version["version"]).to_table().to_pydict()).encode()
    return content


def test_nothing_is_left_and_nothing_comes_back(manifest, built, tiny, lake, tmp_path):
    jobs.variations(dataset="copy", pipeline=save_tiny_unclip(tmp_path / "unclip"), steps=1, model=tiny, lake=lake)
    stored = jobs.sql(f"SELECT vector FROM embeddings WHERE uri LIKE '%{NAME}'", lake=lake)["vector"]
    needles = [NAME.encode(), CAPTION.encode(), *(np.asarray(vector, np.float32).tobytes() for vector in stored)]
    before = traces(lake)
    assert all(needle in before for needle in needles)

    assert jobs.forget([NAME], dataset="people", lake=lake).items.height == 4 and NAME.encode() in traces(lake)
    done = jobs.forget([NAME], dataset="people", confirm=True, lake=lake)
    assert "staff" in done.fits[0] and done.exports == [str(built / "outside.html")]
    assert len(list(lake.glob("generated/*/*.png"))) == 1
    assert one(lake, "SELECT count(*) FROM runs WHERE job = 'audit' AND status = 'redacted'") == 2
    assert "since been forgotten" in jobs.report(lake=lake).report.read_text()

    shutil.copy(manifest.parent / NAME, manifest.parent / "renamed.png")
    assert jobs.embed(manifest, model=tiny, lake=lake).details["forgotten"] == 2
    assert jobs.embed(manifest.parent, dataset="folder", model=tiny, lake=lake).details["forgotten"] == 3
    after = traces(lake)
    assert not any(needle in after for needle in needles)
    assert one(lake, "SELECT count(*) FROM roc_inputs") == 3 * 60


def test_an_interrupted_forget_must_be_finished_before_any_run(manifest, tiny, lake, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(purge, "_rewrite", lambda *_: 1 / 0)
        jobs.forget(where=f"caption = '{CAPTION}'", confirm=True, lake=lake)
    with pytest.raises(ClipbiasError, match="was interrupted"):
        jobs.embed(manifest, model=tiny, lake=lake)
    jobs.forget(lake=lake)
    assert CAPTION.encode() not in traces(lake)


def test_the_command_asks_first(manifest, lake):
    assert typed("forget", "1.png", "--dataset", "people", "--lake", lake, answer="n\n").returncode == 1
    assert one(lake, "SELECT count(*) FROM items WHERE uri LIKE '%/1.png'") == 2
    assert typed("forget", "1.png", "--dataset", "people", "--lake", lake, answer="y\n").returncode == 0
    assert one(lake, "SELECT count(*) FROM items WHERE uri LIKE '%/1.png'") == 0
    with pytest.raises(ClipbiasError, match="nothing was removed"):
        jobs.forget(["2.png", "typo.png"], confirm=True, lake=lake)


def test_compact_drops_runs_only_under_a_retention(manifest, lake):
    figures, runs = rows(lake, "FROM misrank_rates ORDER BY ALL"), one(lake, "SELECT count(*) FROM runs")
    done = jobs.compact(grace_minutes=0, lake=lake)
    assert done.bytes_after < done.bytes_before and one(lake, "SELECT count(*) FROM runs") == runs
    assert len(jobs.compact(keep_days=0, lake=lake).dropped_runs) == 2
    assert rows(lake, "FROM misrank_rates ORDER BY ALL") == figures and jobs.report(lake=lake).report.exists()
