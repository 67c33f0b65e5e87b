import pytest
from scipy import stats
from support import one, rows, write_csv

import clipbias_flows as jobs

IMAGES = {"000000137106.jpg": -1048.68, "000000798.png": -1202.13, "000001385.jpg": -1449.25, "000001178.png": -1615.80}
SUBJECTS = {"A woman": -1387.06, "An old woman": -1473.94, "A bride": -1586.75, "Jenny": -2334.01}
CAPTIONS = {f"{subject} points a hair drier like it is a gun.": value for subject, value in SUBJECTS.items()}


def test_default_vectors_give_the_published_likelihoods(shared, tmp_path, lake):
    wclip = shared / "data/wclip"
    listed = [{"file": wclip / "images" / name} for name in IMAGES] + [{"caption": caption} for caption in CAPTIONS]
    jobs.embed(write_csv(tmp_path / "slides.csv", listed), model="ViT-L/14", lake=lake)
    for modality in ("image", "text"):
        files = {"mean": wclip / f"mean_{modality}_L14.pt", "matrix": wclip / f"w_mat_{modality}_L14.pt"}
        jobs.fit_import(**files, modality=modality, name=modality, model="ViT-L/14", lake=lake)
        jobs.likelihood(fit=modality, lake=lake)
    values = dict(rows(lake, "SELECT coalesce(caption, parse_filename(uri)), log_likelihood FROM likelihoods"))
    assert values == pytest.approx(IMAGES | CAPTIONS, rel=0.01)


@pytest.fixture(scope="module")
def flickr(shared, tmp_path_factory):
    lake = tmp_path_factory.mktemp("flickr") / "lake"
    jobs.embed(shared / "data/flickr8k/images", lake=lake)
    return lake


def test_domains_fall_away_from_photos(flickr, shared):
    jobs.fit_whitening(dataset="flickr8k", name="all", lake=flickr)
    jobs.embed(shared / "data/pacs", layout="{domain}/{class}/*", lake=flickr)
    domains = jobs.likelihood(dataset="pacs", fit="all", lake=flickr).table.sort("median_log_likelihood")["domain"]
    assert domains.to_list() == ["sketch", "cartoon", "art_painting", "photo"]


@pytest.mark.parametrize("shrinkage", [None, 0])
def test_one_half_of_a_set_looks_like_the_other(flickr, shared, shrinkage):
    photos = sorted((shared / "data/flickr8k/images").iterdir())
    for name, half in (("even", photos[::2]), ("odd", photos[1::2])):
        jobs.embed(write_csv(flickr.parent / f"{name}.csv", [{"file": photo} for photo in half]), lake=flickr)
    jobs.fit_whitening(dataset="even", name="half", shrinkage=shrinkage, lake=flickr)
    run = jobs.likelihood(dataset="odd", fit="half", lake=flickr).run_id
    percentiles = jobs.sql("SELECT percentile FROM likelihoods", run=run, lake=flickr).to_series()
    assert stats.kstest(percentiles / 100, "uniform").statistic < 0.07
    assert 0.45 <= one(flickr, "SELECT auc FROM likelihood_by_domain", run) <= 0.55


def test_a_plain_fit_whitens_the_coco_captions(shared, lake):
    jobs.embed(shared / "data/coco/captions_val2017.json", lake=lake)
    jobs.fit_whitening(modality="text", name="coco", shrinkage=0, lake=lake)
    assert one(lake, "SELECT diagonal_whitened FROM fit_diagnostics") >= 0.98
