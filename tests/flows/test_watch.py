"""Gates and history over several runs of one dataset."""

import numpy as np
import polars as pl
import pytest
from support import one, rows, write_csv, write_scored_people

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError, UsageError

pytestmark = pytest.mark.slow


@pytest.fixture
def week(tmp_path, tiny, lake):
    """Audits the people after `edit` has changed their manifest, and gives the exit status and the outcome."""

    def run(edit=None, handicap=0.0, count=1200, **options):
        given = write_scored_people(tmp_path / "people", tiny, lake, count=count, handicap=handicap)
        listed = pl.read_csv(given["source"]).with_row_index("row")
        listed = listed.with_columns(race=pl.Series(np.array(["a", "b", "c"])[np.arange(count) // 4 % 3]))
        listed = edit(listed) if edit else listed
        np.save(given["vectors"], np.load(given["vectors"])[listed["row"]])
        listed.drop("row").write_csv(given["source"])
        try:
            return 0, jobs.audit(**given, model=tiny, explain=False, lake=lake, **options)
        except jobs.GateError as error:
            return error.exit_status, error.outcome

    return run


@pytest.mark.parametrize(
    ("edit", "named"),
    [(lambda listed: listed.filter(pl.col("race") != "c"), "race “c”"), (lambda listed: listed.drop("race"), "race,")],
)
def test_what_leaves_the_source_is_too_little_evidence_until_it_is_accepted(week, lake, edit, named):
    assert week(fail_above=0.2)[0] == 0
    assert week(edit)[0] == 0, "an audit with no gate in between must not hide the loss"
    status, outcome = week(edit, fail_above=0.2)
    assert status == 4 and f"covered {named}" in outcome.findings[0]
    assert week(edit, fail_above=0.2, gate_on=["gender"])[0] == 0
    status, outcome = week(edit, fail_above=0.2)
    jobs.compact(keep_days=0, grace_minutes=0, lake=lake)
    assert status == 4 and week(edit, fail_above=0.2)[0] == 4
    jobs.accept(outcome.run_id, lake=lake)
    assert week(edit, fail_above=0.2)[0] == 0
    assert week(fail_above=0.2)[0] == 0 and week(edit, fail_above=0.2)[0] == 4
    with pytest.raises(ClipbiasError, match="accepted already"):
        jobs.accept(outcome.run_id, lake=lake)


def test_a_pipeline_takes_up_an_acceptance_and_cannot_make_one(week, tmp_path, tiny, lake):
    first = week()[1].run_id
    week(lambda listed: listed.drop("race"))
    config = tmp_path / "weekly.toml"
    top = f'lake = "{lake}"\nmodels = ["{tiny}"]\n[[steps]]\n'
    config.write_text(f'{top}job = "audit"\ndataset = "people"\nfail_above = 0.2\nbaseline = "{first}"')
    for _ in range(2):
        with pytest.raises(jobs.GateError, match="covered race") as raised:
            jobs.pipeline(config)
    jobs.accept(raised.value.outcome.table["run_id"][0], lake=lake)
    assert jobs.pipeline(config).table["gate"].to_list() == ["passed"]
    for step, message in (
        ('job = "accept"', "must be one of"),
        ('job = "audit"\ndataset = "people"\nbaseline = "x"', "not the id"),
    ):
        config.write_text(top + step)
        with pytest.raises(UsageError, match=message):
            jobs.pipeline(config)


def test_a_known_gap_passes_a_gate_on_worsening_until_it_grows(week, lake):
    baseline = week(handicap=1.0)[1].run_id
    gate = {"baseline": baseline, "fail_worsening": 0.05, "gate_on": ["gender"]}
    assert week(handicap=1.0, **gate)[0] == 0
    week(handicap=2.5)
    jobs.compact(keep_days=0, grace_minutes=0, lake=lake)
    status, outcome = week(handicap=2.5, **gate)
    assert status == 3 and "worsening" in outcome.findings[0]
    moved = "SELECT against_baseline, bool_or(moved) FROM run_comparison GROUP BY ALL ORDER BY ALL"
    assert rows(lake, moved, outcome.run_id) == [(False, False), (True, True)]
    assert week(handicap=0.0, prompt="a {}", baseline=baseline)[0] == 0
    page = jobs.report(lake=lake).report.read_text()
    assert "The trend over" in page and "the prompt a {}" in page and "since the baseline" in page
    gaps = "FROM audit_history WHERE figure = 'gap' AND query = 'nurse' AND value = 'female'"
    stored = one(lake, "SELECT gap FROM misrank_gaps WHERE query = 'nurse' AND value = 'female'", baseline)
    assert one(lake, f"SELECT arg_min(estimate, finished_at) {gaps}") == stored
    assert one(lake, f"SELECT count(*) {gaps}", baseline) == 1


def test_leans_and_exposure_are_gated_without_a_profession(week, tmp_path, lake):
    def log(*queries):
        return write_csv(tmp_path / "log.csv", [{"query": query} for query in queries])

    def unlabelled(listed):
        return listed.drop("profession", "race")

    even = {"edit": unlabelled, "query_log": log("nurse", "pilot", "female nurse")}
    status, baseline = week(**even, fail_lean=0.1, fail_exposure=2, top_k=100)
    assert status == 0
    assert rows(lake, "SELECT DISTINCT figure FROM gate_checks ORDER BY 1") == [("exposure_ratio",), ("lean",)]
    assert one(lake, "SELECT count(*) FROM gate_checks WHERE query = 'female nurse'") == 0
    assert week(**even, baseline=baseline.run_id, fail_worsening=0.02)[0] == 0
    status, outcome = week(**even, fail_exposure=1.2)
    assert (
        status == 4
        and "--top-k" in " ".join(outcome.answer)
        and one(lake, "SELECT count(more_units) FROM gate_checks") == 0
    )
    for gate in ({"fail_lean": 0.05}, {"fail_exposure": 2, "top_k": 100}, {"fail_worsening": 0.05}):
        assert week(**even, handicap=3, baseline=baseline.run_id, **gate)[0] == 3
    status, outcome = week(unlabelled, query_log=log("nurse"), fail_lean=0.1)
    assert status == 4 and "“pilot”" in outcome.findings[0]


def test_a_thin_gate_asks_for_people_only_where_they_would_help(week, lake):
    gate = {"fail_above": 0.05, "gate_on": ["gender"]}
    status, outcome = week(count=120, **gate)
    assert status == 4 and "More people would" in " ".join(outcome.answer)
    count = 120 + 4 * one(lake, "SELECT max(more_units_if_even) FROM gate_checks")
    assert week(count=count, **gate)[0] == 0
    status, outcome = week(count=count, queries=["pilto"], **gate)
    assert status == 4 and "no gap for “pilto”" in " ".join(outcome.answer)
    assert one(lake, "SELECT count(more_units) FROM gate_checks") == 0
