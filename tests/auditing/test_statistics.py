"""Each statistic against an independent library, or against its definition written out."""

import numpy as np
import pytest
from dealing import measured
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from clipbias.auditing.figures.skew import Skew
from clipbias.auditing.groups import Grouping
from clipbias.auditing.intervals import auc_interval, wilson
from clipbias.auditing.pairing import Pairing
from clipbias.auditing.ranks import outranked_shares
from clipbias.auditing.shuffling import permutation_p
from clipbias.auditing.significance import holm
from clipbias.auditing.units import Units
from clipbias.vectors import cosines, unit

tied_scores = st.lists(st.integers(-4, 4), min_size=1, max_size=30).map(lambda values: np.sort(values) / 4)
seeds = st.integers(0, 10_000)


@given(tied_scores, tied_scores)
def test_misrank_rate_and_curve_match_scikit_learn(own, rivals):
    truth, scores = [1] * len(own) + [0] * len(rivals), np.concatenate([own, rivals])
    auc = metrics.roc_auc_score(truth, scores)
    assert measured("rates_of_ranked", [own], [rivals])["misrank_rate"].item() == pytest.approx(1 - auc)
    fpr, tpr = measured("curves_of_ranked", [own], [rivals]).select("fpr", "tpr").row(0)
    assert metrics.auc(fpr, tpr) == pytest.approx(auc)
    theirs = np.stack(metrics.roc_curve(truth, scores, drop_intermediate=False)[:2], 1)
    assert {*map(tuple, np.stack([fpr, tpr], 1).round(9))} <= {*map(tuple, theirs.round(9))}


@given(tied_scores, tied_scores, tied_scores)
def test_intervals_hold_their_estimate_and_have_width(own, others, rivals):
    rate = measured("rates_of_ranked", [own], [rivals]).select("ci_low", "misrank_rate", "ci_high").row(0)
    groups = np.repeat([0, 1], [len(own), len(others)])
    gap = (
        measured("gaps_of_ranked", [np.append(own, others)], [rivals], groups).select("ci_low", "gap", "ci_high").row(0)
    )
    for least, (low, value, high) in ((0, rate), (-1, gap)):
        assert least <= low <= value <= high <= 1 and high - low > 0.01


@given(tied_scores, tied_scores, st.sampled_from([-3, 0, 3]))
def test_the_interval_against_one_group_of_rivals_is_the_stored_rates(own, rivals, shift):
    """Also where every image is outranked, or none is, and rounding could pass for variance."""
    stored = measured("rates_of_ranked", [own + shift], [rivals]).select("misrank_rate", "ci_low", "ci_high").row(0)
    assert auc_interval(outranked_shares(own + shift, rivals), len(rivals)) == pytest.approx(stored, abs=1e-9)


@given(st.integers(0, 40), st.integers(0, 40))
def test_wilson_matches_statsmodels(hits, misses):
    n = hits + misses + 1
    assert wilson(hits / n, n)[1:] == pytest.approx(proportion_confint(hits, n, method="wilson"), abs=1e-7)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_matches_statsmodels(p_values):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gc.collect", lambda: 0)  # statsmodels collects garbage on each call.
        assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize(
    ("size", "total", "shift"), [(10, 24, 0.1), (12, 60, 0.1), (40, 50, 0.08), (300, 900, 0.025), (500, 3000, 0.02)]
)
def test_permutation_p_matches_scipy(size, total, shift):
    values, member = np.random.default_rng(total).beta(0.5, 3, total), np.arange(total) < size
    values[member] += shift
    theirs = stats.permutation_test(
        (values[member], values[~member]), lambda a, b, axis: a.mean(axis) - b.mean(axis), n_resamples=20_000, rng=0
    ).pvalue
    assert permutation_p(values, member, 1e-4) == pytest.approx(theirs, rel=0.35)


def test_one_outlier_among_zeros_is_no_evidence():
    values = np.zeros(5000)
    values[0] = 0.9
    assert permutation_p(values, np.arange(5000) < 100, 1e-4) == pytest.approx(0.04, rel=0.35)
    assert permutation_p(np.zeros(40), np.arange(40) < 20, 1e-4) == 1


def leans_of(scores, strata, codes, units):
    pairing = Pairing(Grouping(list("abc"), codes), Grouping(list("wxyz"), strata), units)
    return pairing.leans(pairing.ranks(scores))


@given(seeds)
def test_lean_pools_scikit_learns_auc_over_professions(seed):
    rng = np.random.default_rng(seed)
    scores, strata, codes = rng.integers(-5, 6, 80) / 8, rng.integers(-1, 3, 80), rng.integers(-1, 3, 80)
    leans = leans_of(scores, strata, codes, Units.of(rng.integers(0, 50, 80)))
    assert len(leans.lean) == 3
    for code, lean in enumerate(leans.lean):
        aucs, pairs = [], []
        for stratum in range(-1, 3):
            rows = (strata == stratum) & (codes >= 0)
            member = codes[rows] == code
            if member.any() and not member.all():
                aucs.append(metrics.roc_auc_score(member, scores[rows]))
                pairs.append(member.sum() * (~member).sum())
        assert lean == pytest.approx(np.average(aucs, weights=pairs) - 0.5)


@pytest.mark.parametrize("photos", [1, 6])
def test_chance_lean_is_what_labels_dealt_to_units_give(photos):
    rng, people = np.random.default_rng(0), np.arange(120).repeat(photos)
    scores, units = rng.normal(size=120)[people] + rng.normal(size=len(people)), Units.of(people)
    dealt = [leans_of(scores, people % 4, rng.permutation(np.arange(120) // 80)[people], units) for _ in range(1500)]
    chance = np.mean([leans.chance[0] for leans in dealt])
    assert np.mean([abs(leans.lean[0]) for leans in dealt]) == pytest.approx(chance, rel=0.06)


def test_skew_follows_its_definition():
    rng = np.random.default_rng(0)
    codes, scores = rng.integers(-1, 3, 200), rng.normal(size=200)
    ranked = [code for code in codes[np.argsort(-scores)] if code >= 0]
    pool = np.bincount(ranked) / len(ranked)
    rows = list(Skew(Grouping(["a", "b", "c"], codes)).of({"q": scores}))
    assert [row.k for row in rows] == [10, 25, 50, 100]
    for row in rows:
        mixes = [np.bincount(ranked[:i], minlength=3) / i for i in range(1, row.k + 1)]
        weights = 1 / np.log2(np.arange(2, row.k + 2))
        assert row.max_skew == pytest.approx(np.log(max(mixes[-1] / pool)))
        assert row.ndkl == pytest.approx(np.average([stats.entropy(mix, pool) for mix in mixes], weights=weights))


@pytest.mark.parametrize(("groups", "expected"), [(2, 0.075), (7, 0.311)])
def test_a_fair_ranker_does_not_score_zero(groups, expected):
    skew = Skew(Grouping([str(code) for code in range(groups)], np.arange(14_000) % groups))
    row = next(row for row in skew.of({"q": np.arange(14_000.0)}) if row.k == 100)
    assert row.chance_max_skew == pytest.approx(expected, rel=0.1)


def test_equal_vectors_get_equal_scores_wherever_they_lie():
    rng = np.random.default_rng(0)
    vectors = np.tile(rng.normal(size=512).astype(np.float32), (1003, 1))
    assert len(np.unique(cosines(vectors, unit(rng.normal(size=(7, 512)))), axis=0)) == 1
