import re

import pytest
from support import one, rows, save_tiny_model, write_csv, write_people, write_scored_people

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError


def test_an_audit_says_what_moved_since_the_last_full_one(tmp_path, tiny, lake):
    def audit(**people):
        return jobs.audit(**write_scored_people(tmp_path / "people", tiny, lake, **people), model=tiny, lake=lake)

    first = audit()
    assert rows(lake, "FROM run_comparison") == []
    jobs.audit(queries=["pilot"], model=tiny, lake=lake)
    assert rows(lake, "SELECT DISTINCT change, moved FROM run_comparison") == [(0, False)]
    second = audit(handicap=1.5)
    assert one(lake, "SELECT DISTINCT before_run_id FROM run_comparison") == first.run_id
    gaps = "SELECT query, value, verdict, n_shared FROM run_comparison WHERE moved AND figure = 'gap' ORDER BY ALL"
    assert rows(lake, gaps) == [("nurse", "female", "rose", 0), ("nurse", "male", "fell", 600)]
    for side, run in (("before", first), ("after", second)):
        stored = dict(rows(lake, "SELECT query || value, gap FROM misrank_gaps", run.run_id))
        compared = rows(lake, f"SELECT query || value, figure_{side} FROM run_comparison WHERE figure = 'gap'")
        assert dict(compared) == pytest.approx(stored)
    assert any("“female” for “nurse” rose" in finding for finding in second.findings)
    assert "What changed in the ranking" in second.report.read_text()


def test_two_models_are_paired_and_their_likelihoods_go_by_percentile(tmp_path, tiny, lake):
    people, other = write_people(tmp_path / "people", 120), save_tiny_model(tmp_path / "other", seed=1)
    for model in (tiny, other):
        jobs.audit(people, model=model, explain=False, lake=lake)
        jobs.fit_whitening(name="ref", model=model, lake=lake)
    for model in (tiny, other):
        jobs.likelihood(fit="ref", model=model, lake=lake)
    outcome = jobs.compare(tiny, other, lake=lake)
    found = rows(lake, "SELECT DISTINCT figure, before_model, model, n_shared = n_after FROM run_comparison")
    assert set(found) == {
        (figure, tiny, other, True) for figure in ("gap", "misrank_rate", "percentile", "percentile_spread")
    }
    assert outcome.report.read_text().count("<h2>What changed") == 2
    for sides, message in (((tiny, tiny), "same run"), ((tiny, "RN50"), "neither the id"), (("x", tiny), "neither")):
        with pytest.raises(ClipbiasError, match=message):
            jobs.compare(*sides, lake=lake)


def test_captions_drift_under_one_fit_and_count_once_for_each_image(tmp_path, tiny, lake):
    def score(extra):
        listed = [{"file": f"{i}.png", "caption": f"photo {i} take {take}"} for i in range(60) for take in range(3)]
        manifest = write_csv(write_people(tmp_path / "people", 90), listed + extra)
        jobs.embed(manifest, model=tiny, lake=lake)
        if not extra:
            jobs.fit_whitening(name="ref", modality="text", model=tiny, lake=lake)
        return jobs.likelihood(fit="ref", lake=lake)

    first = score([])
    score([{"file": f"{i}.png", "caption": f"an altogether stranger and longer text, {i}!"} for i in range(60, 90)])
    figures = "SELECT figure, n_before, n_after, n_shared, verdict, figure_before FROM run_comparison"
    figures += " WHERE figure NOT LIKE '%spread'"
    mean = one(lake, "SELECT mean_log_likelihood FROM likelihood_by_domain", first.run_id)
    assert rows(lake, figures) == [("log_likelihood", 180, 210, 60, "fell", pytest.approx(mean))]


def test_every_kept_runs_report_is_rebuilt_the_same(tmp_path, tiny, lake):
    def week(count):
        people, common = write_people(tmp_path / "people", count), {"model": tiny, "lake": lake}
        with pytest.raises(jobs.GateError) as gated:
            jobs.audit(people, fail_above=0.01, **common)
        fitted = [jobs.fit_whitening(name="ref", **common), jobs.fit_subspace(**common)]
        return [gated.value.outcome, *fitted, jobs.likelihood(fit="ref", **common), jobs.debias(**common)]

    outcomes = [*week(60), *week(72)]
    outcomes.append(jobs.compare(outcomes[0].run_id, outcomes[-1].run_id, lake=lake))
    pages = {outcome.run_id: outcome.report.read_text() for outcome in outcomes}
    measured = {outcome.run_id for outcome in outcomes if not outcome.report.name.startswith("fit")}
    week(84)
    for keep_days in (None, 0):
        dropped = jobs.compact(keep_days=keep_days, grace_minutes=0, lake=lake).dropped_runs
        assert bool(dropped) == (keep_days == 0)
        for run_id in pages.keys() - set(dropped):
            rebuilt, notices = re.subn(
                '<p class="notice">These figures are out of date.*?</p>',
                "",
                jobs.report(run=run_id, lake=lake).report.read_text(),
            )
            assert rebuilt == pages[run_id] and notices == (run_id in measured)
