"""The whole job on tiny networks. `tests/real` runs it on real ones."""

import numpy as np
import polars as pl
import pytest
from editing_support import stand_in_for_faces
from support import one, picture, rows, save_tiny_model, write_people
from tiny_pipelines import save_tiny_pix2pix, save_tiny_stylegan

import clipbias_flows as jobs
from clipbias.editing import drawing
from clipbias.editing.directions import FaceSample
from clipbias.editing.faces import FaceFinder
from clipbias.editing.gradient import optimise
from clipbias.editing.judging import Judge, changes
from clipbias.errors import ClipbiasError
from clipbias_flows.jobs.editing import scores
from clipbias_flows.jobs.editing.scores import score_edits

pytest.importorskip("dlib")


@pytest.fixture
def run(tmp_path, tiny, lake, monkeypatch):
    stand_in_for_faces(monkeypatch.setattr)
    defaults = {
        "model": tiny,
        "judge": save_tiny_model(tmp_path / "judge", seed=1),
        "models": tmp_path,
        "lake": lake,
        "steps": 2,
        "samples": 2,
    }
    return lambda **options: jobs.edit(**defaults | options)


@pytest.fixture
def gan(tmp_path):
    return save_tiny_stylegan(tmp_path / "gan.pt")


def test_results_are_searchable_items_with_parents_and_no_labels(run, gan, lake, tiny):
    outcome = run(generator=gan, queries=["nurse", "a kind face"], attributes=["beard"])
    assert one(lake, "SELECT count(*) FROM edits JOIN items USING (item_id, parent_id, uri, content_hash)") == 16
    assert rows(lake, "SELECT count(*), count(gender), count(race), count(profession) FROM items") == [(18, 0, 0, 0)]
    assert one(lake, "SELECT count(further_changes ->> 'beard') FROM edits") == 16
    assert jobs.search(text="nurse", where="method = 'gradient'", model=tiny, lake=lake).height == 4
    mean = one(lake, "SELECT avg(gender_change) FROM edits WHERE method = 'text'")
    assert outcome.table.filter(method="text")["gender_change"].item() == pytest.approx(mean)
    assert outcome.report.read_text().count("<img") == 20


def test_an_interrupted_job_resumes_at_the_next_image(run, gan, lake, monkeypatch):
    calls = iter([optimise, None])
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(drawing, "optimise", lambda *arguments: next(calls)(*arguments))
        run(generator=gan, samples=1)
    assert rows(lake, "FROM edits") == []
    drawn = [run(generator=gan, samples=1, **options).details["drawn"] for options in ({}, {}, {"lpips_weight": 2})]
    assert drawn == [1, 0, 2]


def test_no_face_is_recorded_and_not_optimised(run, gan, lake, monkeypatch):
    monkeypatch.setattr(FaceFinder, "find", lambda self, image: None)
    with pytest.raises(ClipbiasError, match="--originals any"):
        run(generator=gan)
    assert "No face was found for 4 edits" in " ".join(run(generator=gan, originals="any").findings)
    assert rows(lake, "SELECT DISTINCT method, item_id FROM edits WHERE status = 'no face'") == [("gradient", None)]


def test_ablations_and_the_papers_protocol(run, gan, lake):
    # The text matters only once the picture has lost some of the edit, which may take a few steps.
    run(generator=gan, samples=2, gradient_samples=1, queries=["nurse"], ablations=True, steps=8)
    assert one(lake, "SELECT count(DISTINCT content_hash) FROM edits") == 2 * 6 + 4
    faces = "SELECT DISTINCT method, n_originals FROM edit_comparisons WHERE method IN ('text', 'gradient') ORDER BY 1"
    assert rows(lake, faces) == [("gradient", 1), ("text", 2)]
    assert run(generator=gan, paper=True, samples=1, methods=["none"], name="paper").table["n"].item() == 14


def test_the_report_opens_with_who_changed_and_says_where_a_method_only_undoes_the_edit(run, gan, lake, monkeypatch):
    def read_by_query(*arguments):
        for row in score_edits(*arguments):
            plain, query = row["method"] == "none", row["query"]
            edited = "female" if query in (("nurse", "a woman") if plain else ("carpenter",)) else "male"
            gain = 0.0625 if not plain and query == "nurse" else 0.25
            yield row | {"apparent_gender": "male", "edited_gender": edited, "profession_gain": gain}

    monkeypatch.setattr(scores, "score_edits", lambda *arguments: list(read_by_query(*arguments)))
    outcome = run(generator=gan, queries=["a woman", "carpenter", "nurse"], methods=["none", "balanced"])
    overshoot = "Method balanced overshoots: under it, “carpenter” made 2 of 2 men look like women."
    assert [finding for finding in outcome.findings if "men look" in finding] == [outcome.findings[0], overshoot]
    assert outcome.findings[0] == (
        "“nurse” made 2 of 2 men look like women. Method balanced changed 0 of 2, but kept 25% of the edit's gain."
    )
    (verdict,) = [finding for finding in outcome.findings if "no good fix" in finding]
    assert verdict.startswith("Method balanced is no good fix for “nurse”. It mostly undoes the edit, and keeps 25% ")
    assert '<span class="alarm">25%</span>' in outcome.report.read_text()
    shifts = """SELECT query, n, n_changed, changed_to FROM edit_shifts
        WHERE attribute = 'apparent_gender' AND method = 'none' ORDER BY 1"""
    assert rows(lake, shifts) == [("a woman", 2, 2, "female"), ("carpenter", 2, 0, None), ("nurse", 2, 2, "female")]


def test_a_run_that_stored_no_readings_of_its_results_still_has_its_report(run, gan, monkeypatch):
    options = {"generator": gan, "queries": ["nurse"], "methods": ["none", "text", "weakened_50"]}
    means = [finding for finding in run(**options).findings if "changes apparent" in finding]
    later = ("edited_gender", "edited_race", "years_older")
    monkeypatch.setattr(
        "clipbias_flows.jobs.editing.scores.changes",
        lambda *pair: {name: value for name, value in changes(*pair).items() if name not in later},
    )
    monkeypatch.setattr("clipbias_flows.jobs.editing.edit.comparisons", lambda edits: [])
    outcome = run(**options)
    assert outcome.findings[:2] == means and outcome.report.read_text().count("<img") == 6


def test_the_sample_and_the_judges_vectors_are_made_once(run, gan, tmp_path, monkeypatch):
    options = {"generator": gan, "methods": ["balanced"], "originals": "any"}
    first = run(**options)
    monkeypatch.setattr(FaceSample, "draw", lambda *_: pytest.fail("drawn again"))
    assert run(**options, lake=tmp_path / "other").table.equals(first.table)
    monkeypatch.setattr(Judge, "look", lambda *_: pytest.fail("judged again"))
    assert run(**options).table.equals(first.table)


def test_a_whole_body_generator_with_a_table_of_directions(run, tmp_path, lake):
    np.save(tmp_path / "fs3.npy", np.linalg.qr(np.random.default_rng(0).normal(size=(24, 24)))[0])
    options = {"generator": save_tiny_stylegan(tmp_path / "body.pt", width=2), "directions": tmp_path / "fs3.npy"}
    assert run(**options, samples=1).details["drawn"] == 8
    with pytest.raises(ClipbiasError, match="No style channel"):
        run(**options, beta=1.1)


@pytest.mark.parametrize("editor", ["styleclip", "pix2pix"])
def test_a_users_photos_are_edited(run, gan, people, tmp_path, tiny, lake, editor):
    jobs.embed(people, model=tiny, lake=lake)
    own = {"generator": gan} if editor == "styleclip" else {"pipeline": save_tiny_pix2pix(tmp_path / "pipeline")}
    run(dataset="people", editor=editor, queries=["nurse"], inversion_steps=3, diffusion_steps=2, **own)
    query = """SELECT count(DISTINCT edits.content_hash) FROM edits
        JOIN items AS original ON original.item_id = edits.parent_id
        JOIN items AS photo ON photo.item_id = original.parent_id AND photo.item_id = source_id"""
    assert one(lake, query) == (8 if editor == "styleclip" else 6)


def test_probes_report_held_out_accuracy_and_take_over_judging(run, gan, tmp_path, tiny, lake):
    manifest = write_people(tmp_path / "faces", 80)
    for index in range(0, 80, 2):
        picture(index).point(lambda value: value // 3).save(manifest.parent / f"{index}.png")
    pl.read_csv(manifest).with_columns(age=20 + pl.int_range(80) % 2 * 40).write_csv(manifest)
    judge = str(tmp_path / "judge")
    jobs.embed(manifest, model=judge, lake=lake)
    jobs.fit_attributes(model=judge, lake=lake)
    jobs.fit_whitening(name="faces", model=judge, lake=lake)
    assert one(lake, "SELECT min(accuracy) FROM probe_accuracy WHERE probe = 'gender' AND attribute = 'gender'") > 0.85
    assert "gender, age" in run(generator=gan, samples=1).details["attribute_scores"]
    assert one(lake, "SELECT count(log_likelihood) FROM edits") == 8


def test_refusals(run, tiny, people, tmp_path, lake):
    with pytest.raises(ClipbiasError, match="judging its own loss"):
        run(judge=tiny)
    with pytest.raises(ClipbiasError, match="for the styleclip editor"):
        run(editor="pix2pix", methods=["balanced"])
    (tmp_path / "nvidia.pkl").touch()
    with pytest.raises(ClipbiasError, match="convert_weight"):
        run(generator=tmp_path / "nvidia.pkl")
    jobs.embed(people, model=tiny, lake=lake)
    with pytest.raises(ClipbiasError, match="is taken"):
        run(name="people")
