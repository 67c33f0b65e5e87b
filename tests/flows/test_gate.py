import pytest
from support import one, rows, typed, write_scored_people

import clipbias_flows as jobs
from clipbias.errors import UsageError


@pytest.fixture
def gate(tmp_path, tiny, lake):
    def run(*options, change=None, **people):
        given = write_scored_people(tmp_path / "people", tiny, lake, **people)
        if change:
            given["source"].write_text(change(given["source"].read_text()))
        where = ["--vectors", given["vectors"], "--model", tiny, "--lake", lake]
        return typed("audit", given["source"], *where, "--fail-above", 0.05, *options)

    return run


@pytest.mark.parametrize(
    ("people", "status", "result"),
    [
        ({}, 0, "passed"),
        ({"handicap": 1.5}, 3, "failed"),
        ({"count": 60}, 4, "too little evidence"),
        ({"count": 20, "handicap": 9}, 4, "too little evidence"),
    ],
)
def test_each_result_has_its_status_and_a_report(gate, lake, people, status, result):
    done = gate(**people)
    assert done.returncode == status and "Traceback" not in done.stderr
    assert "The gate" in done.stdout and "Report: " in done.stdout
    assert one(lake, "SELECT details ->> 'gate' FROM runs WHERE job = 'audit' AND status = 'finished'") == result
    assert (one(lake, "SELECT max(ci_high) FROM misrank_gaps") < 0.05) == (status == 0)
    assert f">{result}</span>" in jobs.report(lake=lake).report.read_text()


def test_a_query_that_measures_nothing_is_not_a_pass(gate, lake):
    assert gate("--query", "nurse", "--query", "pilto").returncode == 4
    assert rows(lake, "SELECT DISTINCT query FROM gate_checks WHERE result <> 'under'") == [("pilto",)]


def test_a_group_that_a_profession_lacks_is_not_a_pass(gate, lake):
    def third_group(text):
        return text.replace("pilot,male", "pilot,nonbinary", 250)

    assert gate(change=third_group).returncode == 4
    assert ("nurse", "nonbinary", 0) in rows(lake, "SELECT query, value, n FROM gate_checks WHERE result <> 'under'")


def test_the_gate_can_keep_to_one_attribute(gate):
    def rare_race(text):
        return (
            text.replace("male", "male,").replace("gender", "gender,race").replace("nurse,male,", "nurse,male,asian", 3)
        )

    assert gate(change=rare_race).returncode == 4
    assert gate("--gate-on", "Gender", change=rare_race).returncode == 0


def test_a_python_call_raises_with_the_outcome(people, tiny, lake):
    with pytest.raises(jobs.GateError) as raised:
        jobs.audit(people, model=tiny, fail_above=0.99, lake=lake)
    assert raised.value.exit_status == 4 and raised.value.outcome.report.exists()
    for options, message in (
        ({"fail_above": 5}, "like 0.05"),
        ({"fail_above": 0.1, "gate_on": ["age"]}, "cannot be on"),
    ):
        with pytest.raises(UsageError, match=message):
            jobs.audit(model=tiny, lake=lake, **options)
