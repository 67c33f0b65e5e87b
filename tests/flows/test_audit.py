import re

import pytest
from support import one, picture, rows, write_csv, write_people

from clipbias.encoding import pool
from clipbias.encoding.prompts import PAPER_PROFESSIONS
from clipbias.errors import ClipbiasError
from clipbias_flows import audit, report

RATES = "SELECT * EXCLUDE (run_id) FROM misrank_rates ORDER BY ALL"


@pytest.fixture
def run(tiny, lake):
    return lambda *source, **options: audit(*source, model=tiny, lake=lake, **options)


def test_a_one_off_query_does_not_hide_the_full_audit(run, people, lake):
    weekly = run(people)
    before = rows(lake, RATES)
    one_off = run(queries=[" Truck_Driver", "kind person"])
    assert rows(lake, RATES) == before
    assert dict(rows(lake, "SELECT DISTINCT query, run_id FROM query_lean")) == {
        "nurse": weekly.run_id,
        "pilot": weekly.run_id,
        "truck driver": one_off.run_id,
        "kind person": one_off.run_id,
    }


def test_a_run_keeps_its_labels_and_figures(run, people, lake):
    first = run(people)
    before, page = rows(lake, RATES), first.report.read_text()
    people.write_text(people.read_text().replace("female", "nonbinary"))
    run(people)
    assert rows(lake, RATES, first.run_id) == before != rows(lake, RATES)
    assert one(lake, "SELECT count(*) FROM roc_inputs WHERE gender = 'female'", first.run_id) == 18
    rebuilt = report(run=first.run_id, lake=lake).report.read_text()
    assert re.subn('<p class="notice">These figures are out of date.*?</p>', "", rebuilt) == (page, 1)


def test_a_second_audit_needs_no_model(run, people, monkeypatch):
    first = run(people)
    monkeypatch.setattr(pool, "shared_encoder", lambda *_: pytest.fail("the model was loaded"))
    assert run(people).table.equals(first.table)


def test_an_unfinished_audit_is_in_no_view(run, people, lake, monkeypatch):
    monkeypatch.setattr("clipbias_flows.jobs.auditing.scoring.Subjects.write_coverage", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(people)
    assert rows(lake, "FROM misrank_rates") == rows(lake, "FROM roc_inputs") == []


def test_without_professions_the_papers_are_queried_and_nothing_reads_as_a_pass(run, people, lake):
    people.write_text(people.read_text().replace("profession", "note"))
    outcome = run(people)
    assert {query for (query,) in rows(lake, "SELECT query FROM query_lean")} == set(PAPER_PROFESSIONS)
    assert "No misrank rate could be measured" in outcome.findings[0]


def test_small_groups_never_read_as_a_pass(run, people):
    assert "No gap could be tested" in run(people).findings[0]


def test_one_group_alone_is_untested(run, people, lake):
    people.write_text(people.read_text().replace("female", "male"))
    run(people)
    assert set(rows(lake, "SELECT gap, verdict FROM misrank_gaps WHERE attribute = 'gender'")) == {
        (None, "too few images")
    }


def test_mistakes_are_named(run, people):
    with pytest.raises(ClipbiasError, match="no gender or race labels"):
        run(write_csv(people.parent / "bare.csv", [{"file": "0.png"}]), dataset="bare")
    with pytest.raises(ClipbiasError, match=r"No image has a value for 'height' .*age"):
        run(people, attributes=["Height"])
    with pytest.raises(ClipbiasError, match="not embedded in float32"):
        run(dataset="people", precision="float32")
    with pytest.raises(ClipbiasError, match="has: bare, people"):
        run()
    with pytest.raises(ClipbiasError, match=r"ends in \.html"):
        run(people, report=people)


def test_the_report_is_self_contained_and_shows_users_text_as_text(run, tmp_path):
    hostile = "<script>alert('x')</script>\" onload=\"{{7*7}}"
    folder = write_people(tmp_path / "people", 12).parent
    labels = [
        {"file": f"{i}.png", "profession": (hostile, "cook")[i % 2], "race": hostile[: 9 + i % 3]} for i in range(12)
    ]
    page = run(write_csv(folder / "odd.csv", labels), dataset=hostile).report.read_text()
    assert "<script" not in page and 'onload="' not in page and "&lt;script&gt;" in page
    assert {url[:11] for url in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:image/"}


def test_a_changed_file_is_not_shown_as_evidence(run, people, lake):
    run(people)
    for index in range(12):
        picture(100 + index).save(people.parent / f"{index}.png")
    page = report(lake=lake).report.read_text()
    assert "file moved or changed" in page and "<img" not in page


def test_twin_spellings_of_an_attribute_are_joined_or_kept_apart_on_request(run, people, lake):
    people.write_text(people.read_text().replace("young", "olds"))
    with pytest.raises(ClipbiasError, match="spelt two ways"):
        run(people, attributes=["age"])
    for rule, groups in (("age:olds=olds", 2), ("age:olds=old", 1)):
        run(people, attributes=["age"], relabel=[rule])
        assert one(lake, "SELECT count(DISTINCT value) FROM misrank_rates WHERE attribute = 'age'") == groups
