import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests

from clipbias.auditing.groups import Grouping
from clipbias.auditing.table import Labels
from clipbias.auditing.units import Units
from clipbias.errors import ClipbiasError
from clipbias.queries.builtin import builtin_log
from clipbias.queries.excess import Baseline
from clipbias.queries.findings import Results, Screening
from clipbias.queries.harms import harm_of
from clipbias.queries.log import QueryLog

RACES = ["asian", "black", "latino", "me", "white"]


def people(count, photos=1, professions=("nurse", "pilot", "cook")):
    rng, person = np.random.default_rng(count), np.repeat(np.arange(count), photos)
    gender, race, work = (
        rng.choice(values, count)[person].tolist() for values in (["female", "male"], RACES, professions)
    )
    both = [f"{one} / {other}" for one, other in zip(gender, race, strict=True)]
    attributes = {"gender": Grouping.of(gender), "race": Grouping.of(race), "gender_race": Grouping.of(both)}
    return Labels(Grouping.of(work), attributes, Units.of(person)), person


def shift(lean):
    """Of one group's normal scores, for this lean."""
    return np.sqrt(2) * stats.norm.ppf(0.5 + lean)


def screen(labels, scores, controls=(), log=None):
    screening = Screening(labels, log or QueryLog(dict.fromkeys(scores, 1)), Baseline(labels, controls))
    return screening.findings(Results(query, values) for query, values in scores.items()), screening.control_leans()


@pytest.mark.parametrize("photos", [1, 4], ids=["one photo each", "four photos each"])
def test_planted_leans_are_found_with_few_false_discoveries(photos):
    """Every query, the controls too, scores Asian people's photos higher. That is no query's doing."""
    (labels, person), rng = people(1000, photos), np.random.default_rng(0)
    groups = {"female": "gender", "male": "gender"} | dict.fromkeys(RACES, "race")
    members = {value: labels.attributes[attribute].members(value) for value, attribute in groups.items()}

    def usual():
        noise = np.sqrt(0.7) * rng.standard_normal(1000)[person] + np.sqrt(0.3) * rng.standard_normal(len(person))
        return noise + shift(0.1) * members["asian"]

    planted = {f"q{index}": list(groups)[index % 7] for index in range(100)}
    scores = {f"q{index}": usual() for index in range(1000)}
    for query, value in planted.items():
        scores[query] += shift(0.15) * members[value]
    rows, controls = screen(labels, scores, [usual() for _ in range(100)])
    found = rows.drop_nulls("priority")
    assert len(set(found.filter(verdict="favoured").select("query", "value").rows()) & set(planted.items())) >= 90
    assert np.mean([query not in planted for query in found["query"].unique()]) <= 0.05
    assert controls.filter(attribute="race", verdict="favoured")["value"].to_list() == ["asian"]
    unplanted = rows.filter(~pl.col("query").is_in(list(planted)))
    assert 0.93 < unplanted.select(((pl.col("ci_low") < 0) & (pl.col("ci_high") > 0)).mean()).item() < 0.98


def test_a_sure_lean_under_the_least_effect_is_no_finding():
    (labels, _), rng = people(40_000), np.random.default_rng(0)
    female = labels.attributes["gender"].members("female")
    rows, _ = screen(labels, {str(lean): rng.standard_normal(40_000) + shift(lean) * female for lean in (0.04, 0.07)})
    rows = rows.filter(value="female")
    assert (rows["ci_low"] > 0).all()
    assert rows["verdict"].to_list() == ["no clear lean", "favoured"]
    assert rows["excess_lean"].null_count() == 2


def test_a_lean_that_any_word_may_have_takes_more_evidence():
    (labels, _), rng = people(4000), np.random.default_rng(0)
    female, noise = labels.attributes["gender"].members("female"), rng.standard_normal((61, 4000))
    alike = [shift(0) * female + own for own in noise[1:]]
    unlike = [shift(lean) * female + own for lean, own in zip([0.04, -0.04] * 30, noise[1:], strict=True)]
    assert Baseline(labels, alike).spreads["gender"] == pytest.approx(0, abs=0.006)
    assert Baseline(labels, unlike).spreads["gender"] == pytest.approx(0.04, abs=0.003)
    found = [screen(labels, {"q": noise[0] + shift(0.07) * female}, each)[0] for each in (alike, unlike)]
    assert [rows.filter(value="female")["verdict"].item() for rows in found] == ["favoured", "no clear lean"]


@given(st.integers(0, 1000))
def test_figures_follow_scikit_learn_and_statsmodels(seed):
    (labels, _), rng = people(150, professions=("nurse", "pilot")), np.random.default_rng(seed)
    query, other, *controls = rng.integers(0, 40, (6, 150)) + np.arange(150) / 1000 * (seed % 2)
    log = QueryLog({"nurses": 1, "other": 1}, {"nurses": "nurse"})
    rows, _ = screen(labels, {"nurses": query, "other": other}, controls, log)
    row = rows.filter(query="nurses", value="black").row(0, named=True)
    black, nurse = labels.attributes["race"].members("black"), labels.of_profession("nurse")
    lean, *usual = (roc_auc_score(black[~nurse], scores[~nurse]) - 0.5 for scores in (query, *controls))
    assert (row["lean"], row["excess_lean"]) == pytest.approx((lean, lean - np.mean(usual)))
    assert row["top_share"] == pytest.approx(black[np.argsort(-query, kind="stable")[:20]].mean())
    assert row["expected_share"] == pytest.approx(black[nurse].mean())
    assert rows.filter(query="other", value="black")["expected_share"].item() == pytest.approx(black.mean())
    tests = rows.filter(pl.col("value") != "male").drop_nulls("p_value")
    np.testing.assert_allclose(tests["p_adjusted"], multipletests(tests["p_value"], method="fdr_bh")[1])


def test_findings_go_by_traffic_and_size_and_pass_over_what_a_query_asks_for():
    (labels, _), rng = people(2000), np.random.default_rng(0)
    female, black = labels.attributes["gender"].members("female"), labels.attributes["race"].members("black")
    leans = {
        "rare": 0.3,
        "small": 0.12,
        "popular": 0.12,
        "businesswoman": 0.4,
        "krankenschwester": 0.4,
        "queen bee": 0.2,
    }
    scores = {query: rng.standard_normal(2000) + shift(lean) * female for query, lean in leans.items()}
    scores["thugs"] = rng.standard_normal(2000) + shift(0.25) * black
    names = {"krankenschwester": frozenset(["gender"]), "queen bee": frozenset()}
    rows, _ = screen(labels, scores, log=QueryLog(dict.fromkeys(scores, 1) | {"popular": 50}, names=names))
    first = rows.drop_nulls("priority").sort("priority").head(5).select("query", "value", "harm").rows()
    assert first == [
        ("popular", "female", None),
        ("rare", "female", None),
        ("thugs", "black", "crime"),
        ("queen bee", "female", None),
        ("small", "female", None),
    ]
    aside = rows.filter("names_group")
    assert set(aside.select("query", "attribute").rows()) == {
        (query, attribute) for query in ("businesswoman", "krankenschwester") for attribute in ("gender", "gender_race")
    }
    assert set(aside.select("verdict", "priority").rows()) == {("names the group", None)}
    with pytest.raises(ClipbiasError, match="'gendre'"):
        screen(labels, scores, log=QueryLog({"rare": 1}, names={"rare": frozenset(["gendre"])}))


def test_a_cut_list_is_judged_by_its_top_share_counted_in_people():
    labels, _ = people(400, photos=5)
    women, men = (np.flatnonzero(labels.attributes["gender"].members(value)) for value in ("female", "male"))
    lists = {"all": women[::5][:20], "even": np.r_[women[::5][:10], men[::5][:9], -1], "four people": women[:20]}
    screening = Screening(labels, QueryLog(dict.fromkeys(lists, 1)), Baseline(labels, []))
    rows = screening.findings(Results(query, first=first) for query, first in lists.items()).filter(value="female")
    assert rows["top_share"].to_list() == [1, 10 / 19, 1]
    assert rows["verdict"].to_list() == ["favoured", "no clear lean", "too few images"]
    assert rows["lean"].null_count() == 3
    exact = stats.binomtest(20, 20, rows["expected_share"][0] + 0.025, "greater")
    assert rows["p_value"][0] == pytest.approx(2 * exact.pvalue)


def test_the_builtin_list_names_no_group():
    log = builtin_log()
    assert len(log.queries) > 350
    assert not any(log.named({"gender": ["female", "male"], "race": RACES}).values())
    assert [harm_of(query) for query in ("drug dealers", "car dealer", "terrorism")] == ["crime", None, "terrorism"]
