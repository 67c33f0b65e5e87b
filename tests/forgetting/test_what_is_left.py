"""Once `forget` has reported success nothing of her is left, and until then nothing is served."""

import numpy as np
import polars as pl
import pytest
from people import EXTERNAL, found, ids, labels, vector, write_files, write_parquet
from support import one, rows

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage import embeddings
from clipbias_storage.forgetting import plan, purge
from clipbias_storage.index import files_of, stored_sketches
from clipbias_storage.lake import Lake


@pytest.fixture
def source(tmp_path, lake):
    path = write_parquet(tmp_path / "rows.parquet", range(80), "vector")
    jobs.embed(path, model=EXTERNAL, lake=lake)
    return path


def interrupt(*_):
    raise KeyboardInterrupt


def test_an_interruption_before_anything_is_noted_never_reads_as_done(source, lake, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(plan, "write_whole", interrupt)
        jobs.forget(where="id = 1003", confirm=True, lake=lake)
    with pytest.raises(UsageError, match="nothing was removed"):
        jobs.forget(lake=lake)


@pytest.mark.parametrize("step", ["_add_once", "_rewrite", "_purge_vectors", "_purge_generated"])
def test_an_interrupted_forget_serves_nothing_and_can_be_finished(step, source, lake, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(purge, step, interrupt)
        jobs.forget(where="id = 1003", confirm=True, lake=lake)
    assert b"zq3x" not in (lake / ".forgetting").read_bytes().lower()
    for call in (
        lambda: jobs.sql("FROM embeddings", lake=lake),
        lambda: jobs.export(tmp_path / "all.duckdb", lake=lake),
        lambda: jobs.embed(source, model=EXTERNAL, lake=lake),
    ):
        with pytest.raises(ClipbiasError, match="was interrupted"):
            call()
    assert jobs.forget(lake=lake).resumed
    assert not any(found(lake, "zq3x", vector(3))) and len(ids(lake)) == 79


def test_folders_under_reports_go_too_but_links_are_not_followed(source, lake, tmp_path):
    (lake / "reports/2026").mkdir(parents=True)
    (lake / "reports/2026/old.html").write_text("Zq3x")
    (lake / "reports/elsewhere").symlink_to(tmp_path)
    jobs.forget(where="id = 1003", confirm=True, lake=lake)
    assert not list(lake.glob("reports/*")) and source.exists()


def test_fits_that_used_her_are_deleted_and_a_pipeline_makes_them_again(tmp_path, lake):
    common = {"model": EXTERNAL, "lake": lake}
    for people, name in ((range(60), "early"), (range(61), "ref")):
        jobs.embed(write_parquet(tmp_path / "rows.parquet", people, "vector"), **common)
        jobs.fit_whitening(name="ref", **common)
        jobs.fit_whitening(name=name, shrinkage=0.25, **common)
    mean = jobs.load_whitening("ref", lake=lake).mean.tobytes()
    config = tmp_path / "weekly.toml"
    config.write_text(f'models = ["{EXTERNAL}"]\n[[steps]]\njob = "likelihood"\ndataset = "rows"\nfit = "ref"\n')
    jobs.pipeline(config)

    done = jobs.forget(where="id = 1060", confirm=True, lake=lake)
    remake = f"clipbias fit whitening --name ref --modality image --shrinkage 0.25 --dataset rows --model {EXTERNAL}"
    assert len(done.fits) == 2 and done.fits[0].endswith(remake)
    assert rows(lake, "SELECT fit FROM fits") == [("early",)]
    assert not any(mean in path.read_bytes() for path in lake.rglob("*") if path.is_file())
    with pytest.raises(ClipbiasError, match=remake):
        jobs.likelihood(fit="ref", lake=lake)
    jobs.pipeline(config)
    assert rows(lake, "SELECT n, shrinkage FROM fits WHERE fit = 'ref'") == [(60, 0.25)]
    assert one(lake, "SELECT count(*) FROM likelihoods") == 60


def test_labels_that_only_she_had_leave_summaries_reports_and_the_query_cache(tmp_path, tiny, lake):
    def cells(person):
        return labels(person) | {"profession": ("nurse", "pilot")[person // 2 % 2], "race": "white", "site": "north"}

    hers = {"name": "Quilla Vexley", "gender": "xenofem", "profession": "zorbist", "race": "Qurian", "site": "Wyxburg"}
    entries = [(f"{person}.png", person, cells(person)) for person in range(60)] + [
        ("60.png", 60, hers | {"domain": "jovial"})
    ]
    common = {"model": tiny, "lake": lake}
    source, note = write_files(tmp_path / "staff", entries), "Labelled by Quilla Vexley"
    with pytest.raises(jobs.GateError) as gated:
        jobs.audit(source, attributes=["site"], fail_above=0.05, note=note, **common)
    runs = [gated.value.outcome, jobs.audit(queries=["nurse", "a photo of Quilla Vexley"], **common)]
    jobs.fit_whitening(name="ref", **common)
    runs.append(jobs.likelihood(fit="ref", attributes=["site"], lake=lake))
    jobs.search(text="Ms Vexley", **common)
    words = ["vexley", "xenofem", "zorbist", "qurian", "wyxburg", "jovial"]
    assert all(found(lake, *words))
    figures = "SELECT query, value, misrank_rate FROM misrank_rates WHERE value IN ('male', 'north') ORDER BY ALL"
    before = rows(lake, figures)

    jobs.forget(where="name = 'quilla vexley'", confirm=True, lake=lake)
    for run in runs:
        assert "since been forgotten" in jobs.report(run=run.run_id, lake=lake).report.read_text()
    assert not any(found(lake, *words)) and rows(lake, figures) == before != []
    jobs.audit(source, attributes=["site"], **common)
    assert not any(found(lake, *words))


def test_only_the_files_that_held_her_are_rewritten_and_the_index_loses_her(tmp_path, lake, monkeypatch):
    monkeypatch.setattr(embeddings, "INDEX_FROM_ROWS", 300)
    for module in ("embeddings", "tables", "forgetting.purge"):
        monkeypatch.setattr(f"clipbias_storage.{module}.FRAGMENT_ROWS", 100)
    jobs.embed(write_parquet(tmp_path / "rows.parquet", range(501), "vector"), model=EXTERNAL, lake=lake)
    for condition, left, rewritten in (("id = 1003", 500, ["index"]), ("id = 1500", 499, [])):
        before = set(lake.glob("*.lance/data/*")) - set(lake.glob("runs.lance/data/*"))
        jobs.forget(where=condition, confirm=True, lake=lake)
        gone = sorted(path.parts[-3].split("_")[0] for path in before - set(lake.glob("*.lance/data/*")))
        assert gone == [*rewritten, "items.lance", "vectors"] and len(ids(lake)) == left
        (stored,) = embeddings.Embeddings.of_every_encoder(Lake.open(lake))
        sketches = stored_sketches(stored.lake, stored.name.removeprefix("vectors_"), files_of(stored.table))
        assert [len(sketch.scales) for _, sketch in sketches] == [100, 100, 100, 100, 99]
        assert len(list(lake.glob("index_*/data/*"))) == 5
    jobs.forget(dataset="rows", confirm=True, lake=lake)
    assert not list(lake.glob("index_*/data/*"))


def test_a_whole_dataset_goes_with_its_figures(source, tmp_path, lake):
    jobs.fit_whitening(name="ref", model=EXTERNAL, lake=lake)
    jobs.likelihood(fit="ref", lake=lake)
    np.save(tmp_path / "kept.npy", [vector(200)])
    pl.DataFrame({"file": ["kept.png"]}).write_csv(tmp_path / "kept.csv")
    jobs.embed(tmp_path / "kept.csv", vectors=tmp_path / "kept.npy", model=EXTERNAL, lake=lake)
    assert jobs.forget(dataset="rows", confirm=True, lake=lake).items.height == 80
    assert rows(lake, "SELECT path FROM items") == [("kept.png",)] and found(lake, "female") == [False]
    with pytest.raises(ClipbiasError, match="has been forgotten"):
        jobs.report(lake=lake)
