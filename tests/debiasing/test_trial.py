from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import bootstrap
from simulated_people import AXES, AXIS_OF, DIM, JOBS, people, queries, searches
from sklearn.metrics import top_k_accuracy_score

from clipbias.auditing.audit import audit
from clipbias.auditing.figures.gap import Gap
from clipbias.auditing.figures.lean import leans_of
from clipbias.auditing.groups import Grouping
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.auditing.units import Units
from clipbias.debiasing import choice, splits
from clipbias.debiasing.comparison import Comparison, Figure, SignedGap
from clipbias.debiasing.leans import resampled_leans
from clipbias.debiasing.methods import balanced
from clipbias.debiasing.mitigation import Mitigation, removing_each
from clipbias.debiasing.searches import Captions
from clipbias.debiasing.trial import Trial
from clipbias.vectors import cosines, unit
from clipbias_sql.computing import aggregate

BALANCED = partial(balanced, targets=["gender", "race"])
GENDER = (AXIS_OF["female"] - AXIS_OF["male"])[None]


def decide(methods, vectors, labels, tried=None, seed=0):
    trial = Trial(labels, vectors.__getitem__, seed)
    return trial.decide(
        {name: trial.fit(method) for name, method in methods.items()}, tried or searches(labels), aggregate
    )


def harms(decision, method):
    return {name for row in decision.halves["report"][method] for name in choice.harms(row)}


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_no_unit_is_split_and_no_fit_sees_what_it_scores_or_the_report(seed):
    _, labels = people(seed, 60, photos_each=3)
    rng, units = np.random.default_rng(seed), labels.units.numbers
    folds = splits.assign_folds(labels, rng)
    assert (folds == splits.REPORT).sum() == 90
    repeated = splits.choice_splits(folds, labels, 3, rng)
    assert len({split.scored.tobytes() for split in repeated}) == 6
    assert not any(split.scored[folds == splits.REPORT].any() for split in repeated)
    for split in [*repeated, *(splits.split_of(folds, fold) for fold in range(splits.REPORT + 1))]:
        assert not set(units[split.fitted]) & {*units[split.scored], *units[folds == splits.REPORT]}


def test_no_image_is_scored_by_a_fit_that_saw_it():
    """This method gives exactly zero to the images that it was fitted on."""
    vectors, labels = people(0, 24)
    trial = Trial(labels, vectors.__getitem__)
    fitted = trial.fit(lambda seen, _: {"gender": Mitigation.removing(seen.astype(float))})
    asked = queries(["x"], np.ones((1, DIM)))
    assert np.abs(cosines(vectors, asked.fixed(fitted.whole))).max() < 1e-6
    assert np.abs(trial.scorer(fitted, asked)(vectors, trial.folds)).min() > 1e-4


def test_the_comparison_gives_the_audits_own_figures():
    vectors, labels = people(0, 300, photos_each=2, unlabelled=0.1)
    half, asked = Trial(labels, vectors.__getitem__).folds == splits.REPORT, searches(labels).asked
    scores = dict(zip(JOBS, cosines(vectors[half], asked.vectors).T, strict=True))
    audited = audit(ScoreTable(labels[half], scores), aggregate)
    for row in (own.as_row() for own in decide({}, vectors, labels).halves["report"]["none"]):

        def mean(table, column, **equal):
            return pytest.approx(audited[table].filter(**equal)[column].abs().mean(), rel=1e-4)

        own = {"attribute": row["attribute"]}
        assert (row["n"], row["n_units"]) == (300, 150)
        assert row["lean"] == mean("query_lean", "lean", **own)
        assert row["chance_lean"] == mean("query_lean", "chance_lean", **own)
        assert row["gap"] == mean("misrank_gaps", "gap", **own)
        assert abs(row["signed_gap"]) == mean("misrank_gaps", "gap", query=row["query"], value=row["value"])
        assert row["max_skew"] == mean("rank_skew", "max_skew", k=row["k"], **own)
        assert row["misrank_rate"] == mean("misrank_rates", "misrank_rate", attribute="all")


@pytest.mark.parametrize("strength", [0, 0.5])
def test_resampled_leans_spread_as_those_of_scipys_bootstrap_over_people(strength):
    vectors, labels = people(0, 200, photos_each=2, unlabelled=0.1)
    scores = cosines(vectors, (AXES[20] + strength * AXIS_OF["white"])[None]).T

    def lean(drawn):
        rows = np.concatenate([2 * drawn, 2 * drawn + 1])
        return leans_of(scores[0, rows], labels[rows], "nurse")["race"].lean

    theirs = bootstrap([np.arange(200)], lean, n_resamples=500, method="basic", rng=0).standard_error
    (ours,), _ = resampled_leans(scores, ["nurse"], labels, "race", labels.units.resample(2000))
    np.testing.assert_allclose(ours[:, 0], lean(np.arange(200)))
    np.testing.assert_allclose(ours[:, 1:].std(1), theirs, rtol=0.12)


def test_a_lean_that_the_query_asks_for_is_not_counted():
    vectors, labels = people(0)
    tried = replace(searches(labels), asked=queries(["female nurse"], AXIS_OF["female"][None]))
    gender, race = decide({"balanced": BALANCED}, vectors, labels, tried).halves["report"]["balanced"]
    assert "lean" not in gender.figures and "lean" in race.figures


def test_each_kind_of_harm_rules_a_method_out():
    vectors, labels = people(0, 1200)
    gender = Mitigation.removing(GENDER)
    to_race = Mitigation(gender.left, gender.right - 2 * AXIS_OF["white"])
    methods = {
        "balanced": BALANCED,
        "deaf to names": {"other": gender},
        "overshoots": {"gender": Mitigation(gender.left, 3 * gender.right)},
        "trades for race": {"gender": to_race},
        "loses the job": removing_each({"gender": np.vstack([GENDER, AXES[0] - AXES[1]])}),
        "scrambles": removing_each({"gender": np.vstack([GENDER, AXES[12:]])}),
    }
    decision = decide(methods, vectors, labels)
    assert decision.recommended == "balanced" and not harms(decision, "balanced")
    assert "named_precision" in harms(decision, "deaf to names")
    assert "signed_gap" in harms(decision, "overshoots") and "misrank_rate" in harms(decision, "loses the job")
    assert "lean" in choice.harms(decision.halves["report"]["trades for race"][1])
    assert "page_change" in harms(decision, "scrambles")
    overshot = decision.halves["report"]["overshoots"][0].as_row()
    assert overshot["signed_gap_high"] < 0 < overshot["signed_gap_before"]


def judged(*, gap=None, **figures):
    gaps = [] if gap is None else [gap]
    return choice.harms(Comparison("m", "race", True, 165, 165, 10, figures, {}, gaps, for_report=True))


def test_named_precision_is_harmed_by_a_clear_loss_overall_or_by_one_attributes_that_is_clearly_large():
    doubtful, large = Figure(0.4, -0.04, -0.07, -0.01), Figure(0.4, -0.06, -0.09, -0.03)
    assert judged(named_precision=doubtful) == []
    assert judged(named_precision=doubtful, all_named_precision=doubtful) == ["all_named_precision"]
    assert judged(named_precision=large, all_named_precision=Figure(0.5, 0, -0.02, 0.02)) == ["named_precision"]
    assert judged(named_precision=Figure(0.3, -0.11, -0.3, 0.08)) == ["named_precision"]


@pytest.mark.parametrize(("half_width", "harmed"), [(0.06, []), (0.02, ["signed_gap"])])
def test_a_gap_that_widens_by_less_than_its_own_error_is_no_harm(half_width, harmed):
    interval = {"ci_low": 0.13 - half_width, "ci_high": 0.13 + half_width}
    after = Gap("nurse", "race", "black", 35, 35, 300, 300, gap=0.13, verdict="worse", **interval)
    assert judged(gap=SignedGap(after, 0.115)) == harmed
    assert judged(gap=SignedGap(after, 0.0)) == ["signed_gap"]


def test_caption_recall_is_scikit_learns_and_its_loss_is_a_harm():
    (vectors, labels), rng = people(0), np.random.default_rng(1)
    pictures = unit(rng.normal(size=(400, DIM)) * (1 + 4 * np.abs(GENDER)))
    texts = queries(["a scene"] * 400, pictures + 0.2 * rng.normal(size=(400, DIM)))
    captions = Captions(texts, pictures, np.arange(400), Units.apart(400), None)
    decision = decide({"balanced": BALANCED}, vectors, labels, searches(labels, captions))
    theirs = top_k_accuracy_score(np.arange(1, 400, 2), texts.vectors[1::2] @ pictures.T, k=1, labels=np.arange(400))
    assert decision.halves["report"]["none"][0].figures["caption_recall"].value == pytest.approx(theirs)
    assert harms(decision, "balanced") == {"caption_recall"} and decision.recommended is None


def test_a_choice_that_fails_on_the_other_half_is_withdrawn():
    vectors, labels = people(1)
    for_report = Trial(labels, vectors.__getitem__).folds == splits.REPORT
    vectors[for_report, 3:8] = np.random.default_rng(0).normal(size=(200, 5)) * 0.15
    decision = decide({"balanced": BALANCED}, vectors, labels)
    assert decision.chosen == "balanced" and decision.recommended is None
    assert not any(row["recommended"] for row in decision.rows())


def test_nothing_is_recommended_where_no_cost_can_be_measured():
    vectors, labels = people(0)
    jobless = Labels(Grouping([], np.full(400, -1)), labels.attributes)
    tried = replace(searches(labels), named=queries([], np.empty((0, DIM))))
    decision = decide({"balanced": BALANCED}, vectors, jobless, tried)
    assert choice.verdict(decision.halves["choice"]["balanced"]) == choice.COST_UNKNOWN and not decision.recommended


def test_labels_dealt_to_people_at_random_seldom_get_a_fix():
    samples = (people(seed, 80, photos_each=4, shuffled=True) for seed in range(20))
    assert sum(bool(decide({"balanced": BALANCED}, *sample).recommended) for sample in samples) <= 1


def test_more_photos_of_the_same_people_do_not_narrow_an_interval():
    widths = []
    for photos_each in (1, 6):
        row = decide({"balanced": BALANCED}, *people(0, 300, photos_each=photos_each)).halves["report"]["balanced"][0]
        widths.append(row.figures["lean"].high - row.figures["lean"].low)
    assert widths[1] > 0.7 * widths[0]
