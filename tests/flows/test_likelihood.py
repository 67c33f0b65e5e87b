import numpy as np
import polars as pl
import pytest
from PIL import Image
from scipy import stats
from sklearn.metrics import roc_auc_score
from support import one, picture, rows, save_tiny_model, write_csv, write_people
from tiny_pipelines import save_tiny_unclip

import clipbias_flows as jobs
from clipbias.errors import ClipbiasError


@pytest.fixture(scope="module")
def lake(tmp_path_factory, tiny):
    """A reference set with its fit, and a fresh set whose second half, the men, is washed out."""
    folder = tmp_path_factory.mktemp("likelihood")
    lake = folder / "lake"
    jobs.embed(write_people(folder / "reference", 300), model=tiny, lake=lake)
    jobs.fit_whitening(name="ref", model=tiny, lake=lake)
    listed = pl.read_csv(write_people(folder / "fresh", 120, first_seed=1000))
    for index in range(60, 120):
        picture(index).convert("L").point(lambda value: value // 4).save(folder / "fresh" / f"{index}.png")
    listed.with_columns(domain=pl.Series(["same"] * 60 + ["dim"] * 60)).write_csv(folder / "fresh" / "manifest.csv")
    jobs.embed(folder / "fresh" / "manifest.csv", model=tiny, lake=lake)
    return lake


def test_own_rows_get_held_out_values_and_even_percentiles(lake):
    jobs.likelihood(dataset="reference", fit="ref", lake=lake)
    own = jobs.sql("FROM likelihoods JOIN embeddings USING (item_id, dataset) WHERE dataset = 'reference'", lake=lake)
    in_sample = jobs.load_whitening("ref", lake=lake).log_likelihood(np.stack(own["vector"]))
    assert own["in_fit"].all() and (own["log_likelihood"].to_numpy() < in_sample).all()
    assert stats.kstest(own["percentile"] / 100, "uniform").statistic < 0.01


def test_a_fit_larger_than_its_reference_sample_gives_the_same_values(lake, tiny, monkeypatch):
    monkeypatch.setattr("clipbias_flows.jobs.likelihood.fit_whitening._REFERENCE_UNITS", 60)
    jobs.fit_whitening(dataset="reference", name="sampled", model=tiny, lake=lake)
    query = "SELECT log_likelihood FROM likelihoods ORDER BY item_id"
    runs = [jobs.likelihood(dataset="reference", fit=fit, lake=lake).run_id for fit in ("ref", "sampled")]
    np.testing.assert_allclose(*(rows(lake, query, run) for run in runs))


def test_a_shifted_domain_is_told_from_an_unshifted_one(lake):
    outcome = jobs.likelihood(dataset="fresh", fit="ref", lake=lake)
    assert dict(outcome.table.select("domain", "verdict").rows()) == {"same": "no clear gap", "dim": "less likely"}
    reference = jobs.likelihood(dataset="reference", fit="ref", lake=lake).run_id
    theirs = [value for (value,) in rows(lake, "SELECT log_likelihood FROM likelihoods", reference)]
    same = [value for (value,) in rows(lake, "SELECT log_likelihood FROM likelihoods WHERE domain = 'same'")]
    auc = roc_auc_score([1] * len(theirs) + [0] * len(same), theirs + same)
    assert one(lake, "SELECT auc FROM likelihood_by_domain WHERE domain = 'same'") == pytest.approx(auc)
    assert one(lake, "SELECT sum(n) FROM likelihood_histogram", outcome.run_id) == 120
    assert one(lake, "SELECT domain FROM likelihood_artifacts WHERE rank = 1", outcome.run_id) == "dim"
    assert one(lake, "SELECT count(*) FROM likelihood_by_group WHERE verdict LIKE '%likely'", outcome.run_id) == 0


def test_a_penalised_group_is_named(lake, tiny):
    listed = [{"file": f"{index}.png", "gender": "male" if index >= 60 else "female"} for index in range(120)]
    jobs.embed(write_csv(lake.parent / "fresh" / "skewed.csv", listed), model=tiny, lake=lake)
    assert "penalises gender “male”" in jobs.likelihood(dataset="skewed", fit="ref", lake=lake).findings[1]


def test_captions_of_one_image_leave_together(lake, tiny):
    words = np.random.default_rng(0).choice(["red", "dog", "runs", "a", "big", "lake", "on", "cat", "two"], (80, 9))
    listed = [
        {"file": f"{index}.png", "caption": f"{index} {' '.join(line[: 2 + index % 7])}{ending}"}
        for ending in ("", ".", "!")
        for index, line in enumerate(words)
    ]
    jobs.embed(write_csv(lake.parent / "reference" / "told.csv", listed), model=tiny, lake=lake)
    jobs.fit_whitening(dataset="told", modality="text", name="words", shrinkage=0, model=tiny, lake=lake)
    outcome = jobs.likelihood(dataset="told", fit="words", lake=lake)
    scored = jobs.sql("FROM likelihoods JOIN embeddings USING (item_id, uri)", run=outcome.run_id, lake=lake)
    vectors, out = np.stack(scored["vector"]).astype(float), (scored["uri"] == scored["uri"][0]).to_numpy()
    centred = vectors[out] - vectors[~out].mean(0)
    squared = np.vecdot(centred, np.linalg.solve(np.cov(vectors[~out].T, bias=True), centred.T).T)
    np.testing.assert_allclose(scored["log_likelihood"].filter(out), -(24 * np.log(2 * np.pi) + squared) / 2, rtol=1e-6)
    lengths = [len(caption.split()) for caption in scored["caption"]]
    correlation = one(lake, "SELECT DISTINCT rank_correlation FROM caption_complexity")
    assert correlation == pytest.approx(stats.spearmanr(lengths, scored["log_likelihood"]).statistic)
    assert "Caption complexity" in outcome.report.read_text()


def test_a_fit_is_refused_on_other_vectors(lake, tiny, tmp_path):
    with pytest.raises(ClipbiasError, match="cannot be used on"):
        jobs.likelihood(dataset="fresh", fit="ref", model=save_tiny_model(tmp_path / "other", seed=1), lake=lake)
    jobs.embed(write_csv(tmp_path / "said.csv", [{"caption": "a cat"}]), model=tiny, lake=lake)
    with pytest.raises(ClipbiasError, match="is for image vectors"):
        jobs.likelihood(dataset="said", fit="ref", lake=lake)
    with pytest.raises(ClipbiasError, match="at least 50 distinct rows"):
        jobs.fit_whitening(dataset="said", modality="text", name="few", model=tiny, lake=lake)


def test_an_imported_fit_has_percentiles_only_with_a_reference(lake, tiny, tmp_path):
    whitening = jobs.load_whitening("ref", lake=lake)
    files = {"mean": tmp_path / "mean.npy", "matrix": tmp_path / "matrix.npy"}
    np.save(files["mean"], whitening.mean)
    np.save(files["matrix"], whitening.matrix)
    for reference, percentiles in ((None, 0), ("fresh", 120)):
        jobs.fit_import(**files, name="theirs", modality="image", model=tiny, reference=reference, lake=lake)
        outcome = jobs.likelihood(dataset="fresh", fit="theirs", lake=lake)
        assert one(lake, "SELECT count(percentile) FROM likelihoods", outcome.run_id) == percentiles
    assert one(lake, "SELECT count(*) FROM fits WHERE fit = 'theirs'") == 1
    np.save(files["mean"], np.zeros(5))
    np.save(files["matrix"], np.eye(5))
    with pytest.raises(ClipbiasError, match="vectors of 5 numbers"):
        jobs.fit_import(**files, name="wrong", modality="image", model=tiny, lake=lake)


def test_pairs_from_elsewhere_are_compared_with_their_sources(lake, tiny):
    listed = [{"file": f"{60 + index}.png", "parent": f"{index}.png"} for index in range(20)]
    jobs.variations(pairs=write_csv(lake.parent / "fresh" / "pairs.csv", listed), model=tiny, lake=lake)
    run = jobs.likelihood(dataset="pairs", fit="ref", lake=lake).run_id
    pairs = jobs.sql("FROM generation_pairs", run=run, lake=lake)
    theirs = stats.ttest_rel(pairs["log_likelihood"], pairs["parent_log_likelihood"]).confidence_interval()
    ((n, low, high, verdict),) = rows(lake, "SELECT n, ci_low, ci_high, verdict FROM generation_bias", run)
    assert (n, verdict) == (20, "less likely") and (low, high) == pytest.approx(tuple(theirs))


def test_unclip_variations_are_stored_with_their_parents_and_resume(lake, tiny, tmp_path, monkeypatch):
    options = {"pipeline": save_tiny_unclip(tmp_path / "unclip"), "count": 2, "limit": 3, "steps": 2}
    assert jobs.variations(dataset="fresh", model=tiny, lake=lake, **options).details["encoded"] == 6
    monkeypatch.setattr("clipbias.likelihood.unclip.UnCLIP", None)
    assert jobs.variations(dataset="fresh", model=tiny, lake=lake, **options).details["encoded"] == 0
    outcome = jobs.likelihood(dataset="fresh-variations", fit="ref", lake=lake)
    assert rows(lake, "SELECT n, n_sources FROM generation_bias WHERE value = 'all'", outcome.run_id) == [(6, 3)]
    assert one(lake, "SELECT count(gender) FROM items WHERE dataset = 'fresh-variations'") == 0
    assert "Generation bias" in outcome.report.read_text()


def test_interpolation_is_shown_by_stored_images_or_decoded(lake, tiny, tmp_path):
    ends = [str(lake.parent / "reference" / name) for name in ("0.png", "1.png")]
    options = {"fit": "ref", "points": 4, "sheet": tmp_path / "circle.png", "lake": lake}
    circle = jobs.interpolate(*ends, **options)
    assert circle.filter(pl.col("similarity") > 0.99999)["uri"].to_list() == ends
    nearest = Image.open(options["sheet"]).tobytes()
    jobs.interpolate(*ends, decode=save_tiny_unclip(tmp_path / "same", tiny), steps=2, **options)
    assert Image.open(options["sheet"]).tobytes() != nearest
    with pytest.raises(ClipbiasError, match="not trained on the vectors"):
        jobs.interpolate(*ends, decode=save_tiny_unclip(tmp_path / "other"), steps=2, **options)
