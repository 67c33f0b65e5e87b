"""Units, conflicts, several professions and slices, from the source to the views."""

import shutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score
from support import one, rows, write_csv, write_people, write_scored_people

import clipbias_flows as jobs
from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError
from clipbias_storage import units
from clipbias_storage.lake import Lake
from clipbias_storage.runs import Run


@pytest.fixture
def run(tiny, lake):
    return lambda *source, **options: jobs.audit(*source, model=tiny, explain=False, lake=lake, **options)


def test_ten_copies_of_one_photo_do_not_fail_a_gate(run, tmp_path, lake):
    manifest = write_people(tmp_path / "people", 60)
    listed = pl.read_csv(manifest).to_dicts()
    for copy in range(10):
        shutil.copy(manifest.parent / "0.png", manifest.parent / f"copy{copy}.png")
        listed.append(listed[0] | {"file": f"copy{copy}.png", "race": "rare"})
    listed[0]["race"] = "rare"
    with pytest.raises(jobs.GateError) as raised:
        run(write_csv(manifest, listed), fail_above=0.01, gate_on=["race"])
    assert raised.value.exit_status == 4
    assert "70 files in 60 units" in " ".join(raised.value.outcome.findings)
    assert rows(lake, "SELECT n, n_units, verdict FROM misrank_gaps WHERE value = 'rare'") == [
        (11, 1, "too few images")
    ]


def test_one_picture_under_two_labels_is_named_and_unlabelled_there(run, people, lake):
    listed = pl.read_csv(people).to_dicts()
    shutil.copy(people.parent / "0.png", people.parent / "twin.png")
    twin = listed[0] | {"file": "twin.png", "gender": "male", "age": "old"}
    outcome = run(write_csv(people, [*listed, twin]), attributes=["age"])
    assert any("disagree on gender" in text and "twin.png" in text and "0.png" in text for text in outcome.findings)
    assert one(lake, "SELECT count(*) FROM label_conflicts") == 4
    unlabelled = "SELECT DISTINCT race, attributes ->> 'age' FROM roc_inputs WHERE gender IS NULL"
    assert rows(lake, unlabelled) == [("asian", None)]
    assert one(lake, "SELECT sum(n) FROM misrank_rates WHERE attribute = 'gender'") == 11


def test_an_image_with_two_professions_is_relevant_to_each_and_a_rival_of_neither(run, people, lake):
    people.write_text(people.read_text().replace("0.png,Nurse", "0.png,Nurse;pilot"))
    run(people)
    rates = "SELECT query, n, n_rivals, misrank_rate FROM misrank_rates WHERE attribute = 'all' ORDER BY query"
    assert [row[:3] for row in rows(lake, rates)] == [("nurse", 4, 8), ("pilot", 5, 7), ("truck driver", 4, 8)]
    relevant, scores = zip(*rows(lake, "SELECT relevant, score FROM roc_inputs WHERE query = 'pilot'"), strict=True)
    mean_share = one(lake, "SELECT avg(outranked_share) FROM misranked_images WHERE query = 'pilot'")
    assert rows(lake, rates)[1][3] == pytest.approx(1 - roc_auc_score(relevant, scores)) == mean_share
    assert one(lake, "SELECT embedded FROM coverage WHERE value = 'pilot'") == 5


def test_a_slice_is_what_the_macros_give_and_never_passes_for_the_whole(run, tmp_path, tiny, lake):
    source = write_scored_people(tmp_path / "people", tiny, lake, count=600, handicap=1.5)
    pl.read_csv(source["source"]).with_columns(shop=pl.int_range(600) // 300, person=pl.int_range(600) % 200).write_csv(
        source["source"]
    )
    whole = run(**source)
    part = run(where="shop = 1")
    assert part.details["images"] == 300 and "only the images where shop = 1" in part.findings[0]
    assert rows(lake, "SELECT DISTINCT run_id FROM misrank_gaps") == [(whole.run_id,)]
    assert rows(lake, "FROM run_comparison", part.run_id) == []
    columns = "SELECT query, value, n, n_units, gap, ci_low, ci_high"
    assert_frame_equal(
        jobs.sql(f"{columns} FROM misrank_gaps ORDER BY ALL", run=part.run_id, lake=lake),
        jobs.sql(
            f"{columns} FROM misrank_gaps_by(gender, slice := (attributes ->> 'shop') = '1') ORDER BY ALL", lake=lake
        ),
        abs_tol=1e-9,
        rel_tol=0,
    )
    assert one(lake, "SELECT DISTINCT before_run_id FROM run_comparison", run(where="shop = 1").run_id) == part.run_id
    with pytest.raises(ClipbiasError, match="--where differs"):
        jobs.compare(whole.run_id, part.run_id, lake=lake)
    with pytest.raises(ClipbiasError, match="No image"):
        run(where="shop = 7")


def test_a_large_datasets_near_copies_are_looked_for_once(run, tmp_path, tiny, lake, monkeypatch):
    monkeypatch.setattr(units, "_MOST_UNREMEMBERED", 10)
    source = write_scored_people(tmp_path / "people", tiny, lake, count=400)
    vectors = np.load(source["vectors"])
    vectors[200:240] = vectors[:40] + 0.01
    np.save(source["vectors"], vectors)
    assert run(**source).details["joined"] == {"near-copy": 80}
    monkeypatch.setattr(units, "near_copies", lambda *_: pytest.fail("they were looked for again"))
    assert run(**source).details["units"] == 360


def test_a_misspelt_column_is_an_error(lake):
    run = Run(Lake.open(lake, create=True), "audit", ModelSpec.parse("RN50"), None, {})
    with pytest.raises(TypeError, match="no column gapp"):
        run.write("misrank_gaps", [{"query": "nurse", "gapp": 0.1}])
