import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.covariance import OAS
from sklearn.decomposition import PCA

from clipbias.errors import ClipbiasError
from clipbias.likelihood.diagnostics import anderson_darling, dagostino_pearson, diagnose, normality_pass_rates
from clipbias.likelihood.held_out import leave_units_out
from clipbias.likelihood.interpolation import angle_between, full_circle
from clipbias.likelihood.moments import Moments
from clipbias.likelihood.published import read_whitening
from clipbias.likelihood.whitening import Whitening

seeds = st.integers(0, 10_000)


def sample(seed, n=200, dim=8):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, dim)) @ rng.normal(size=(dim, dim)) + 50


def fit(vectors, shrinkage=None):
    return Whitening.from_moments(Moments.of(vectors), shrinkage)


@given(seeds, st.lists(st.integers(0, 200), max_size=5))
def test_streamed_moments_equal_one_shot(seed, cuts):
    vectors, moments = sample(seed) + 1e6, Moments(8)
    for part in np.split(vectors, sorted(cuts)):
        moments.update(part)
    np.testing.assert_allclose(moments.covariance, np.cov(vectors.T, bias=True), atol=1e-7)
    np.testing.assert_allclose(moments.mean, vectors.mean(0))


@given(seeds)
def test_whitening_whitens_and_inverts(seed):
    vectors = sample(seed)
    whitening = fit(vectors, 0)
    np.testing.assert_allclose(np.cov(whitening.whiten(vectors).T, bias=True), np.eye(8), atol=1e-6)
    np.testing.assert_allclose(whitening.unwhiten(whitening.whiten(vectors)), vectors, rtol=1e-7)


def test_likelihood_matches_scikit_learn_and_scipy():
    vectors = sample(0)
    theirs = PCA(whiten=True).fit_transform(vectors) * np.sqrt(200 / 199)
    np.testing.assert_allclose(fit(vectors, 0).log_likelihood(vectors), stats.norm.logpdf(theirs).sum(1))
    oas, shrunk = OAS().fit(vectors[:20]), fit(vectors[:20])
    assert shrunk.shrinkage == pytest.approx(oas.shrinkage_)
    np.testing.assert_allclose(shrunk.squared_lengths(vectors), oas.mahalanobis(vectors))


def test_a_direction_without_variance_is_dropped_or_shrunk():
    vectors = sample(0)
    vectors[:, 0] = vectors[:, 1]
    assert (fit(vectors, 0).dim, fit(vectors).dim) == (7, 8)
    assert fit(vectors, 0).squared_lengths(vectors).mean() == pytest.approx(7)
    with pytest.raises(ClipbiasError, match="all the same"):
        fit(np.ones((60, 8)))


@pytest.mark.parametrize(("n", "shrinkage"), [(40, 0), (40, 0.2), (7, 0.3)])
def test_held_out_values_equal_a_refit_without_the_unit(n, shrinkage):
    vectors, units = sample(1, n), np.array([0, 1, 1, 2, 3, 3, 3, *[4] * 12, *range(5, 26)])[:n]
    units = np.random.default_rng(0).permutation(units)
    target = shrinkage * n * vectors.var(0).mean() * np.eye(8)
    expected = np.empty(n)
    for unit in np.unique(units):
        rest = Moments.of(vectors[units != unit])
        centred = vectors[units == unit] - rest.mean
        covariance = ((1 - shrinkage) * rest.scatter + target) / rest.count
        expected[units == unit] = np.vecdot(centred, np.linalg.solve(covariance, centred.T).T)
    np.testing.assert_allclose(leave_units_out(fit(vectors, shrinkage), vectors, units), expected, rtol=1e-7)


def test_the_circle_passes_through_both_ends_and_the_opposite():
    vectors = sample(0)
    whitening, (start, end) = fit(vectors, 0), vectors[:2]
    angle = angle_between(whitening, start, end)
    points = full_circle(whitening, start, end, np.array([0, angle, 180, 360, 40]))
    np.testing.assert_allclose(points[:4], [start, end, 2 * whitening.mean - start, start])
    t, w, (y1, y2) = np.radians(angle), np.radians(40), whitening.whiten(vectors[:2])
    np.testing.assert_allclose(points[4], whitening.unwhiten((np.sin(t - w) * y1 + np.sin(w) * y2) / np.sin(t)))
    with pytest.raises(ClipbiasError, match="same direction"):
        full_circle(whitening, start, start, np.array([90]))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_normality_tests_match_scipy_and_tell_normal_from_not():
    rng = np.random.default_rng(0)
    samples = rng.gamma(9, size=(5, 250))
    assert anderson_darling(samples) == pytest.approx([stats.anderson(row).statistic for row in samples])
    assert dagostino_pearson(samples) == pytest.approx(stats.normaltest(samples, axis=1).statistic)
    assert normality_pass_rates(rng.normal(size=(2000, 200))) == pytest.approx((0.95, 0.95), abs=0.02)
    assert max(normality_pass_rates(rng.exponential(size=(500, 20)))) == 0


@pytest.mark.parametrize(("n", "held_out"), [(40, 10), (50, 400), (160, 40), (1200, 300)])
def test_the_gaussian_score_is_what_a_simulation_with_scikit_learn_gives(n, held_out):
    rng = np.random.default_rng(0)
    root = np.linalg.qr(rng.normal(size=(256, 256))).Q * np.arange(1, 257)[:, None] ** -0.7
    ours, simulated = [], []
    for vectors in rng.normal(size=(3, n + held_out, 256)) @ root + 5:
        checks = diagnose(fit(vectors), Moments.of(vectors), fit(vectors[:n]), vectors[n:], np.ones(9))
        ours.append(checks.summary["diagonal_gaussian"])
        variances, axes = np.linalg.eigh(OAS(store_precision=False).fit(vectors[:n]).covariance_)
        covariance = np.abs(np.cov((vectors[n:] @ axes / np.sqrt(variances)).T))
        simulated.append(covariance.trace() / covariance.sum())
    assert np.mean(ours) == pytest.approx(np.mean(simulated), rel=0.03)


def test_published_files_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save(Touch(), tmp_path / "mean.pt")
    np.save(tmp_path / "mean.npy", np.array([Touch()]))
    for name in ("mean.pt", "mean.npy"):
        with pytest.raises(ClipbiasError, match="not one plain tensor"):
            read_whitening(tmp_path / name, tmp_path / name)
    assert not (tmp_path / "ran").exists()
