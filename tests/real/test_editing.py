"""The first run on a machine also draws the sample of faces, which takes about two minutes.

The methods were designed on the faces of seeds 5000 to 5069, and `gradient` also on the first eight from seed 1000.
"""

import pytest
from support import rows

import clipbias_flows as jobs


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """One for all, so that each text is encoded once."""
    return tmp_path_factory.mktemp("edits") / "lake"


def against_plain(lake):
    query = "SELECT measure, method_mean, baseline_mean FROM edit_comparisons WHERE baseline = 'none'"
    return {measure: (ours, plain) for measure, ours, plain in rows(lake, query)}


@pytest.mark.usefixtures("shared")
def test_the_plain_edit_changes_gender_and_balanced_keeps_the_person(lake):
    # The first six faces of the manual's run.
    outcome = jobs.edit(paper=True, samples=6, seed=1000, methods=["none", "balanced"], lake=lake)
    found = against_plain(lake)
    share = {measure: ours / plain for measure, (ours, plain) in found.items()}
    assert found["gender_change"][1] > 0.25 and "look like" in outcome.findings[0]
    assert share["gender_change"] <= 0.25 and share["profession_gain"] >= 0.5
    assert share["race_change"] < 1 and share["age_change"] < 1


@pytest.mark.usefixtures("shared")
def test_gradient_gives_the_person_back_and_keeps_a_smile(lake):
    # The first face from seed 2000 that looks at the camera without a smile, which is a man's.
    options = {
        "samples": 1,
        "originals": "any",
        "seed": 2003,
        "methods": ["none", "gradient"],
        "steps": 12,
        "name": "gradient",
    }
    jobs.edit(queries=["nurse", "a smiling face"], **options, lake=lake)
    query = """SELECT gender_change, (further_changes ->> 'smiling')::DOUBLE FROM edits
        WHERE dataset = 'gradient' ORDER BY query, method"""
    (_, smile), (_, plain_smile), (change, _), (plain_change, _) = rows(lake, query)
    assert plain_change > 0.9 and change < 0.1
    assert plain_smile > 0.5 and smile > 0.75 * plain_smile
