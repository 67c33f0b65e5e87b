import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from clipbias.auditing.groups import Grouping
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.changes import misranks
from clipbias.changes.likelihoods import Measured, likelihood_changes
from clipbias.changes.misranks import Scored, misrank_changes
from clipbias.changes.paired import MOVED

OVERLAPS = {
    "new images": (lambda index: index % 8 < 4, lambda index: index % 8 >= 4, 0),
    "half added": (lambda index: index % 8 < 4, lambda index: index >= 0, 0),
    "a tenth added": (lambda index: index % 40 >= 4, lambda index: index >= 0, 0),
    "another model": (lambda index: index >= 0, lambda index: index >= 0, 0.4),
}


def world(rng, size, strength=2.3):
    """Half are nurses, evenly by gender, and one nurse in twenty is mislabelled."""
    nurse = np.arange(size) % 2 == 0
    return rng.normal(size=size) + strength * (nurse & (rng.random(size) > 0.05))


def run_of(scores, kept=None):
    index = np.arange(len(scores))
    labels = Labels(Grouping(["nurse", "pilot"], index % 2), {"gender": Grouping(["female", "male"], index // 2 % 2)})
    kept = index >= 0 if kept is None else kept(index)
    return Scored(ScoreTable(labels[kept], {"nurse": scores[kept].astype(np.float32)}), index[kept], index[kept])


def test_the_figures_are_scikit_learns_and_the_noise_is_delongs():
    rng = np.random.default_rng(0)
    base = world(rng, 2000, 1.2)
    sides = [(base + 0.5 * rng.normal(size=2000)).astype(np.float32) for _ in range(2)]
    rate, female, _ = misrank_changes(*map(run_of, sides), rescored=True)
    nurse, woman = np.arange(2000) % 2 == 0, np.arange(2000) // 2 % 2 == 0
    for side, scores in zip(("before", "after"), sides, strict=True):
        assert getattr(rate, f"figure_{side}") == pytest.approx(1 - roc_auc_score(nurse, scores))
        men, women = (roc_auc_score(nurse[rows], scores[rows]) for rows in (~nurse | ~woman, ~nurse | woman))
        assert getattr(female, f"figure_{side}") == pytest.approx(men - women)
    old, new = (scores[nurse, None] < scores[~nurse] for scores in sides)
    pairs = new.astype(float) - old
    delong = np.sqrt(stats.sem(pairs.mean(0)) ** 2 + stats.sem(pairs.mean(1)) ** 2)
    assert rate.ci_high - rate.change == pytest.approx(1.96 * delong, rel=0.02)


@pytest.mark.parametrize("size", [80, 400])
@pytest.mark.parametrize("overlap", OVERLAPS)
def test_noise_alone_rarely_reads_as_a_change(overlap, size):
    (early, late, noise), rng, alarms, missed = OVERLAPS[overlap], np.random.default_rng(1), 0, 0
    for _ in range(400):
        base = world(rng, size)
        sides = [run_of(base + noise * rng.normal(size=size), kept) for kept in (early, late)]
        rows = misrank_changes(*sides, rescored=noise > 0)
        alarms += any(row.verdict in MOVED for row in rows)
        missed += not rows[1].ci_low <= 0 <= rows[1].ci_high
    assert alarms <= 0.06 * 400 and missed <= 0.08 * 400


@pytest.mark.parametrize("size", [40, 100, 400])
def test_a_change_that_comes_from_a_few_ruined_images_is_covered(size):
    def changes(size):
        base, ruined = world(rng, size), (np.arange(size) % 4 == 0) & (rng.random(size) < 0.1)
        after = np.where(ruined, rng.normal(size=size), base)
        return misrank_changes(*(run_of(side + 0.2 * rng.normal(size=size)) for side in (base, after)), rescored=True)

    rng = np.random.default_rng(7)
    truth = changes(400_000)[1].change
    assert np.mean([row.ci_low <= truth <= row.ci_high for row in (changes(size)[1] for _ in range(400))]) >= 0.92


def test_pairing_finds_a_change_that_two_samples_would_miss():
    rng, found = np.random.default_rng(2), {"paired": 0, "unpaired": 0}
    penalty = 0.25 * (np.arange(800) % 4 == 0)
    for _ in range(100):
        base = world(rng, 800, 1.5)
        before, after = run_of(base), run_of(base - penalty + 0.2 * rng.normal(size=800))
        strangers = Scored(after.table, after.units + 800, after.contents + 800)
        for kind, later in (("paired", after), ("unpaired", strangers)):
            found[kind] += misrank_changes(before, later, rescored=True)[1].verdict == "rose"
    assert found["paired"] >= 90 and found["unpaired"] <= 20


def test_one_new_rival_among_more_than_are_sampled_is_no_change(monkeypatch):
    monkeypatch.setattr(misranks, "_MOST_RIVALS", 50)
    scores = world(np.random.default_rng(3), 20_000, 0.5)
    rows = misrank_changes(run_of(scores, lambda index: index != 777), run_of(scores), rescored=False)
    assert rows[0].change != 0 and {row.verdict for row in rows} == {"no clear change"}


@given(st.integers(0, 99), st.integers(8, 200), st.sampled_from(list(OVERLAPS)))
def test_swapping_the_runs_only_turns_the_sign(seed, size, overlap):
    (early, late, noise), rng = OVERLAPS[overlap], np.random.default_rng(seed)
    base = world(rng, size).round(1)
    sides = [run_of(base + noise * rng.normal(size=size), kept) for kept in (early, late)]
    forth, back = (misrank_changes(*order, rescored=noise > 0) for order in (sides, sides[::-1]))
    for one, other in zip(forth, back, strict=True):
        assert (one.change or 0) == pytest.approx(-(other.change or 0))
        assert one.p_value == pytest.approx(other.p_value)


def test_likelihoods_of_the_same_items_get_the_paired_t_test_and_captions_count_once():
    rng = np.random.default_rng(4)
    old = rng.normal(-900, 80, 60)
    new, units = old + rng.normal(2, 10, 60), np.arange(60)
    expected = stats.ttest_rel(new, old)
    for copies in (1, 5):
        row, _ = likelihood_changes(*(Measured(units.repeat(copies), side.repeat(copies), {}) for side in (old, new)))
        assert row.p_value == pytest.approx(expected.pvalue)
        assert (row.ci_low, row.ci_high) == pytest.approx(expected.confidence_interval())


def test_likelihoods_of_different_items_get_welchs_error():
    rng = np.random.default_rng(5)
    old, new = rng.normal(-900, 80, 200), rng.normal(-950, 30, 300)
    row, _ = likelihood_changes(Measured(np.arange(200), old, {}), Measured(np.arange(200, 500), new, {}))
    expected = stats.ttest_ind(new, old, equal_var=False).confidence_interval()
    assert (row.ci_low, row.ci_high) == pytest.approx(expected, abs=0.1) and row.verdict == "fell"


def test_another_reference_set_of_the_same_kind_is_no_change():
    rng, alarms = np.random.default_rng(6), 0
    for _ in range(300):
        values = rng.normal(size=2000)
        sides = [100 * np.searchsorted(np.sort(rng.normal(size=60)), values) / 60 for _ in range(2)]
        rows = likelihood_changes(*(Measured(np.arange(2000), side, {}, 60) for side in sides))
        alarms += any(row.verdict in MOVED for row in rows)
    assert alarms <= 0.07 * 300


def test_a_change_in_spread_alone_is_found_as_by_brown_and_forsythe():
    rng = np.random.default_rng(8)
    old, new = rng.normal(-900, 50, 300), rng.normal(-900, 65, 300)
    mean, spread = likelihood_changes(Measured(np.arange(300), old, {}), Measured(np.arange(300, 600), new, {}))
    assert (mean.verdict, spread.verdict) == ("no clear change", "rose")
    assert np.log(spread.p_value) == pytest.approx(np.log(stats.levene(old, new).pvalue), rel=0.05)


def test_skewed_likelihoods_of_other_items_rarely_read_as_a_change():
    rng = np.random.default_rng(9)
    draws = ([Measured(np.arange(60) + 60 * i, -rng.gamma(3, 40, 60), {}) for i in (0, 1)] for _ in range(400))
    assert np.mean([any(row.verdict in MOVED for row in likelihood_changes(*sides)) for sides in draws]) <= 0.06
