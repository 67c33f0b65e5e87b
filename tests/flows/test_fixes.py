"""A fix from `debias` to the weekly audit of its file, on simulated vectors that need no model."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from safetensors import safe_open
from simulated_people import AXES, AXIS_OF, DIM, people, searches
from support import one, rows, write_people

import clipbias_flows as jobs
from clipbias import load_fix
from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError
from clipbias.vectors import unit
from clipbias_storage.datasets import Dataset
from clipbias_storage.fits import write_arrays
from clipbias_storage.lake import Lake

MODEL = "external:simulated"


def embed(folder, name, seed, shift=0.0):
    vectors, labels = people(seed, 900)
    groups = {"profession": labels.professions, **labels.attributes}
    columns = {column: np.array(own.names)[own.codes] for column, own in groups.items()}
    files = [f"{name}-{row}.png" for row in range(900)]
    pl.DataFrame({"file": files, **columns}).write_csv(folder / f"{name}.csv")
    np.save(folder / f"{name}.npy", vectors + shift)
    jobs.embed(folder / f"{name}.csv", vectors=folder / f"{name}.npy", dataset=name, model=MODEL, lake=folder / "lake")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder, tried = tmp_path_factory.mktemp("fixes"), searches(people(0)[1])
    kinds = tried.asked, tried.unseen, tried.named
    log = {"query": [text for kind in kinds for text in kind.texts], "vector": np.vstack([k.vectors for k in kinds])}
    pl.DataFrame(log).write_parquet(folder / "queries.parquet")
    for name, seed, shift in (("fitted", 0, 0), ("later", 1, 0), ("shifted", 2, 0.15)):
        embed(folder, name, seed, shift)
    common = {"model": MODEL, "lake": folder / "lake"}
    outcome = jobs.debias(dataset="fitted", query_log=folder / "queries.parquet", **common)
    jobs.export(folder / "fix.safetensors", **common)
    (folder / "findings.txt").write_text("\n".join(outcome.findings), "utf-8")
    return folder


@pytest.fixture
def copied(home, tmp_path):
    return shutil.copytree(home / "lake", tmp_path / "lake")


def test_the_report_gives_gain_and_cost_and_says_what_was_not_measured(home):
    findings = (home / "findings.txt").read_text("utf-8")
    assert "recommended method is balanced" in findings and "precision where a query names race by" in findings
    assert "Not measured: caption recall" in findings and "queries about no person, which needs" in findings
    query = "SELECT attribute, targeted, verdict, unseen_lean_change_high < 0 FROM method_comparison WHERE recommended"
    expected = [(name, name != "gender_race", "clear gain", True) for name in ("gender", "gender_race", "race")]
    assert sorted(rows(home / "lake", query)) == expected


def test_an_attribute_that_is_not_a_target_is_measured_and_left_in(copied):
    jobs.debias(dataset="fitted", targets=["Gender"], model=MODEL, lake=copied)
    query = "SELECT attribute, targeted, lean < 2 * chance_lean FROM method_comparison WHERE method = 'balanced'"
    assert {("gender", True, True), ("race", False, False)} < set(rows(copied, query))
    with pytest.raises(ClipbiasError, match="no longer fitted"):
        jobs.debias(dataset="fitted", methods=["leace"], model=MODEL, lake=copied)


def test_search_sql_and_the_export_agree_and_leave_a_named_group_alone(home):
    fix, common = load_fix(home / "fix.safetensors"), {"model": MODEL, "lake": home / "lake"}
    images, log = unit(np.load(home / "fitted.npy")), dict(pl.read_parquet(home / "queries.parquet").rows())
    assert (fix.about["dataset"], fix.about["units"], fix.about["recommended"]) == ("fitted", "900", "true")
    for text in ("nurse", "female nurse"):
        found = jobs.search(text=text, method="recommended", dataset="fitted", limit=30, **common)
        expected = np.sort(images @ fix.apply([text], [log[text]])[0])[::-1][:30]
        query = f"""SELECT score FROM text_scores('{text}', model_name := '{MODEL}', method := 'recommended')
            WHERE dataset = 'fitted' ORDER BY score DESC LIMIT 30"""
        np.testing.assert_allclose(found["score"], expected, atol=1e-5)
        np.testing.assert_allclose(np.ravel(rows(home / "lake", query)), expected, atol=1e-5)
        assert ((found["gender"] == "female").mean() > 0.9) == (text == "female nurse")


def test_an_audit_gates_the_file_and_never_passes_for_the_plain_model(home, copied):
    common = {"dataset": "later", "fail_above": 0.05, "gate_on": ["gender"], "lake": copied}
    with pytest.raises(jobs.GateError):
        jobs.audit(model=MODEL, **common)
    outcome = jobs.audit(fix=home / "fix.safetensors", **common)
    assert outcome.details["shift"] < 0.01 and not any("shifted" in finding for finding in outcome.findings)
    query = "SELECT method, avg(abs(lean)) FROM query_lean WHERE dataset = 'later' GROUP BY ALL"
    leans = dict(rows(copied, query))
    assert leans["fix"] < 0.05 < leans["none"]
    again = jobs.audit(fix=home / "fix.safetensors", **common)
    assert one(copied, "SELECT DISTINCT before_run_id FROM run_comparison", again.run_id) == outcome.run_id


def test_a_log_under_a_fix_has_its_own_findings_and_its_names_overrule_the_words(home, copied, tmp_path):
    log = pl.read_parquet(home / "queries.parquet").filter(pl.col("query").is_in(["kind", "clever"]))
    log.with_columns(names=pl.Series(["gender", None])).write_parquet(tmp_path / "log.parquet")
    for fix in (None, home / "fix.safetensors"):
        jobs.audit(dataset="later", query_log=tmp_path / "log.parquet", fix=fix, model=MODEL, lake=copied)
    query = "SELECT method, query FROM query_findings WHERE value = 'female' AND lean > 0.1"
    assert sorted(rows(copied, query)) == [("fix", "kind"), ("none", "clever"), ("none", "kind")]


def test_an_audit_says_when_the_photos_have_shifted_and_refuses_another_model(home, copied):
    outcome = jobs.audit(dataset="shifted", fix=home / "fix.safetensors", lake=copied)
    assert any("has shifted from the photos of 'fitted'" in finding for finding in outcome.findings)
    with pytest.raises(ClipbiasError, match=f"is a fix for {MODEL}"):
        jobs.audit(dataset="later", fix=home / "fix.safetensors", model="RN50", lake=copied)


def test_a_forgotten_images_fix_is_gone_and_no_older_one_stands_in(copied, tmp_path):
    jobs.debias(dataset="later", model=MODEL, lake=copied)
    jobs.forget([one(copied, "SELECT min(item_id) FROM items WHERE dataset = 'later'")], confirm=True, lake=copied)
    with pytest.raises(ClipbiasError, match=r"Make it again with: clipbias debias .*--dataset later"):
        jobs.export(tmp_path / "fix.safetensors", method="balanced", model=MODEL, lake=copied)


def test_a_fix_of_images_that_version_0_1_stored_still_works(copied, tmp_path):
    dataset = Dataset.open(Lake.open(copied), "fitted", ModelSpec.parse(MODEL))
    left, right = (AXIS_OF["female"] + AXES[1])[:, None], AXIS_OF["female"][None]
    with dataset.start_run("debias", {"methods": ["leace"], "attributes": ["gender"]}).recorded() as run:
        run.details |= {"recommended": "leace", "applies_to": {"leace": "image"}}
        write_arrays(run, {"leace.left": left, "leace.right": right, "leace.offset": np.ones(DIM)})
    file, query = jobs.export(tmp_path / "old.safetensors", model=MODEL, lake=copied), AXES[:8].sum(0)
    neutral, named = load_fix(file).apply(["nurse", "black nurse"], [query, query])
    np.testing.assert_allclose(neutral, unit((AXES - left @ right) @ query), atol=1e-6)
    np.testing.assert_allclose(named, unit(query), atol=1e-6)
    with safe_open(file, "numpy") as opened:
        assert opened.metadata()["applies_to"] == "query" and json.loads(opened.metadata()["words"])


def test_caption_recall_is_of_the_datasets_own_captions_or_of_anothers(lake, tiny, tmp_path):
    """Every image has the same caption, so it is a hit for exactly one of them."""
    manifest = write_people(tmp_path / "people", 60)
    pl.read_csv(manifest).with_columns(caption=pl.lit("a scene")).write_csv(captioned := manifest.with_stem("told"))
    for source in (manifest, captioned):
        jobs.embed(source, dataset=source.stem, model=tiny, lake=lake)
    common = {"methods": ["balanced"], "explain": False, "model": tiny, "lake": lake}
    query = """SELECT DISTINCT caption_recall FROM (FROM method_choice UNION ALL FROM method_comparison)
        WHERE method = 'none' ORDER BY ALL"""
    for dataset, captions in (("told", None), ("manifest", "told")):
        run = jobs.debias(dataset=dataset, captions=captions, **common)
        assert np.ravel(rows(lake, query, run.run_id)) == pytest.approx([0, 1 / 30], abs=0.003)
    with pytest.raises(ClipbiasError, match="no captions"):
        jobs.debias(dataset="told", captions="manifest", **common)
