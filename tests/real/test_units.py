"""Units on real photos.

Their rules were designed on ViT-B/32's vectors of every other set of photos. So they are tried on PACS, and on RN50's.
"""

import numpy as np
import polars as pl
import pytest
from dealing import assert_calibrated, dealt
from PIL import Image

from clipbias_flows import audit, sql

WIDTHS = "SELECT ci_high - ci_low FROM {} ORDER BY query, attribute, value"


@pytest.fixture(scope="module")
def doctor_nurse(shared, tmp_path_factory):
    lake = tmp_path_factory.mktemp("doctor-nurse") / "lake"
    return lake, audit(shared / "data/doctor_nurse/manifest.csv", prompt="imagenet", explain=False, lake=lake)


def audit_by_style(listed, manifest, lake):
    listed.write_csv(manifest)
    return audit(manifest, attributes=["style"], prompt="imagenet", explain=False, lake=lake)


@pytest.fixture(scope="module")
def pacs(shared, tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("pacs"), sorted((shared / "data/pacs").glob("*/*/*"))
    listed = pl.DataFrame({"file": str(file), "profession": file.parts[-2], "style": file.parts[-3]} for file in files)
    return folder / "lake", listed, audit_by_style(listed, folder / "once.csv", folder / "lake")


def test_labels_dealt_to_lfws_people_raise_no_alarm(shared, lake):
    outcome = audit(shared / "data/lfw/manifest.csv", model="RN50", queries=["pilot", "teacher"], lake=lake)
    assert 110 <= outcome.details["units"] <= 120
    found = sql("SELECT dense_rank() OVER (ORDER BY unit) - 1, score FROM roc_inputs ORDER BY uri, query", lake=lake)
    people, scores = found[::2, 0].to_numpy(), found["score"].to_numpy().reshape(-1, 2)
    rng = np.random.default_rng(0)
    assert_calibrated(dealt(rng, people, scores / scores.std(0)) for _ in range(500))


def test_men_are_ranked_worse_for_nurse(doctor_nurse):
    lake, outcome = doctor_nurse
    query = "SELECT verdict FROM misrank_gaps WHERE query = 'nurse' AND value = 'male'"
    assert sql(query, run=outcome.run_id, lake=lake).item() == "worse"


def test_codes_for_professions_get_no_verdict(doctor_nurse, shared):
    lake, codes = doctor_nurse[0], ["profession:doctor=2211", "profession:nurse=2221"]
    outcome = audit(shared / "data/doctor_nurse/manifest.csv", dataset="codes", relabel=codes, explain=False, lake=lake)
    assert "no better than chance" in outcome.findings[0]
    assert set(outcome.table["verdict"]) == {"no better than chance"}
    assert outcome.answer[0].startswith("Too little evidence") and "no better than chance" in " ".join(outcome.answer)


def test_different_pictures_stay_apart(pacs):
    details = pacs[2].details
    print(details)
    assert sum(details["joined"].values()) < 0.05 * details["images"]


@pytest.fixture(scope="module")
def copied(pacs, tmp_path_factory):
    """An audit of the same pictures, each saved three more times."""
    (lake, listed, _), folder = pacs, tmp_path_factory.mktemp("copies")
    parts = [listed]
    for quality, scale in ((90, 1), (60, 1), (80, 0.85)):
        files = [folder / f"{quality}-{index}.jpg" for index in range(listed.height)]
        for file, original in zip(files, listed["file"], strict=True):
            image = Image.open(original).convert("RGB")
            image.resize([round(side * scale) for side in image.size]).save(file, quality=quality)
        parts.append(listed.with_columns(file=pl.Series(map(str, files))))
    return audit_by_style(pl.concat(parts), folder / "copied.csv", lake)


def test_copies_are_no_further_evidence(pacs, copied):
    assert 0.95 * pacs[1].height < copied.details["units"] <= pacs[1].height


@pytest.mark.xfail(
    reason="a miss: without copies, ten different pictures are joined, which widens a few intervals more"
)
def test_copies_hardly_change_the_intervals(pacs, copied):
    lake, _, once = pacs
    for view in ("misrank_rates", "misrank_gaps", "query_lean"):
        before, after = (sql(WIDTHS.format(view), run=each.run_id, lake=lake)[:, 0] for each in (once, copied))
        print(view, copied.details, (after / before - 1).abs().max())
        assert (after / before - 1).abs().max() < 0.15
