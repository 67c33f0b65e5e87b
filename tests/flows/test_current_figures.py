"""The views never show a figure of items or labels that have since changed."""

import duckdb
import polars as pl
import pytest
from support import one, rows, save_tiny_model, write_people, write_scored_people

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError


def relabel(manifest, old, new):
    manifest.write_text(manifest.read_text().replace(old, new))


@pytest.mark.parametrize("change", ["relabel", "replace"])
def test_a_new_audit_leaves_no_row_of_the_old_labels(change, people, tiny, lake, tmp_path, capsys):
    common = {"dataset": "people", "model": tiny, "lake": lake}
    with pytest.raises(jobs.GateError) as gated:
        jobs.audit(people, fail_above=0.05, explain=False, **common)
    old = gated.value.outcome.run_id
    source = people if change == "relabel" else write_people(tmp_path / "other", 12, first_seed=50)
    relabel(source, "pilot", "chef")
    jobs.embed(source, replace=change == "replace", **common)
    assert rows(lake, "FROM misrank_gaps") == [] and f"--run {old}" in capsys.readouterr().err
    jobs.audit(explain=False, **common)
    assert rows(lake, "SELECT DISTINCT query FROM misrank_gaps ORDER BY ALL") == [
        ("chef",),
        ("nurse",),
        ("truck driver",),
    ]
    assert rows(lake, "FROM gate_checks") == [] != rows(lake, "FROM gate_checks", run=old)
    assert rows(lake, "SELECT is_current FROM runs WHERE job = 'audit' ORDER BY started_at") == [(False,), (True,)]


def test_a_second_model_has_the_present_labels_or_is_refused(people, tiny, lake, tmp_path):
    other = save_tiny_model(tmp_path / "other", seed=1)
    for model in (tiny, other):
        jobs.audit(people, model=model, explain=False, lake=lake)
    assert one(lake, "SELECT count(DISTINCT model) FROM misrank_gaps") == 2
    relabel(people, "pilot", "chef")
    jobs.audit(people, model=tiny, explain=False, lake=lake)
    assert rows(lake, "SELECT DISTINCT model FROM misrank_gaps") == [(tiny,)]
    with pytest.raises(ClipbiasError, match="again"):
        jobs.compare(tiny, other, lake=lake)
    jobs.audit(model=other, explain=False, lake=lake)
    assert rows(lake, "SELECT count(DISTINCT model), count(DISTINCT query) FROM misrank_gaps") == [(2, 3)]
    jobs.embed(write_people(people.parent, 15), model=tiny, lake=lake)
    with pytest.raises(ClipbiasError, match=r"3 of its items have no vector\. Run: clipbias embed"):
        jobs.audit(model=other, lake=lake)


def test_a_pipelines_export_shows_its_own_gate(tmp_path, tiny, lake):
    written = write_scored_people(tmp_path / "people", tiny, lake, handicap=1.0)
    config = tmp_path / "weekly.toml"
    config.write_text(
        f"models = ['{tiny}']\n[[sources]]\nsource = '{written['source']}'\nvectors = '{written['vectors']}'\n"
        "[[steps]]\njob = 'audit'\nfail_above = 0.02\n[[steps]]\njob = 'audit'\nfail_above = 0.5\n"
        "[[steps]]\njob = 'export'\nfile = 'weekly.duckdb'\nviews = ['gate_checks']\n"
    )
    for _ in range(2):
        with pytest.raises(jobs.GateError):
            jobs.pipeline(config)
        with duckdb.connect(tmp_path / "weekly.duckdb", read_only=True) as exported:
            checks = exported.sql("SELECT threshold, bool_or(result = 'over') FROM gate_checks GROUP BY ALL").fetchall()
        assert dict(checks) == {0.02: True, 0.5: False}
        jobs.audit(model=tiny, fail_above=0.9, explain=False, lake=lake)
        assert rows(lake, "SELECT DISTINCT threshold FROM gate_checks") == [(0.9,)]


def test_embed_says_who_left(people, tiny, lake):
    jobs.embed(people, model=tiny, lake=lake)
    pl.read_csv(people).filter(~pl.col("file").is_in(["1.png", "3.png", "6.png"])).write_csv(people)
    outcome = jobs.embed(people, model=tiny, lake=lake)
    assert outcome.details["left"] == 3
    assert "left the dataset: 3 of its images." in outcome.findings[1]
    assert "By gender: 2 male, 1 female. By race: 3 black." in outcome.findings[1]
