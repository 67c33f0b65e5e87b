"""People with several photos, copies and near-copies: each counts once. Simulations are seeded."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from dealing import Vectors, assert_calibrated, dealt, near_copy_units
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.sparse import coo_array, csgraph

from clipbias import near_copies
from clipbias.auditing.audit import audit
from clipbias.auditing.figures.gap import misrank_gaps
from clipbias.auditing.figures.lean import query_lean
from clipbias.auditing.figures.overall import DIFFERS, overall_tests
from clipbias.auditing.figures.skew import Skew
from clipbias.auditing.groups import Grouping
from clipbias.auditing.relevance import AT_CHANCE
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.auditing.units import Units, components
from clipbias.changes.misranks import Scored, misrank_changes
from clipbias.changes.paired import MOVED
from clipbias_sql.computing import aggregate

PHOTOS = {
    "log-normal": lambda rng: np.ceil(rng.lognormal(0.7, 1.1, 130)).astype(int),
    "a few have most": lambda rng: rng.zipf(1.8, 160).clip(max=100),
}


def photos_of(rng, counts, queries=2, likeness=0.6):
    people = np.arange(len(counts)).repeat(counts)
    own, common = rng.normal(size=(len(people), queries)), rng.normal(size=(len(counts), queries))
    return people, likeness**0.5 * common[people] + (1 - likeness) ** 0.5 * own


@pytest.mark.parametrize("photos", PHOTOS)
def test_labels_dealt_to_people_with_uneven_numbers_of_photos_raise_no_alarm(photos):
    rng = np.random.default_rng(11)
    assert_calibrated(dealt(rng, *photos_of(rng, PHOTOS[photos](rng))) for _ in range(200))


def test_a_means_variance_is_statsmodels_clustered_one():
    rng = np.random.default_rng(0)
    people, values = photos_of(rng, [4] * 30, 1)
    theirs = sm.OLS(values, np.ones(120)).fit(cov_type="cluster", cov_kwds={"groups": people}).bse[0]
    assert np.linalg.norm(Units.of(people).influences(values[:, 0])) == pytest.approx(theirs)


@given(st.integers(0, 999), st.integers(2, 5))
def test_copies_change_no_rate_gap_or_verdict(seed, copies):
    rng = np.random.default_rng(seed)
    once = dealt(rng, *photos_of(rng, [1] * 60))
    rows = np.arange(60).repeat(copies)
    labels = once.labels[rows]
    copied = ScoreTable(
        Labels(labels.professions, labels.attributes, Units.of(rows)), {q: s[rows] for q, s in once.scores.items()}
    )
    before, after = (audit(table, aggregate, ["misrank_rates", "misrank_gaps"]) for table in (once, copied))
    for name in before:
        files = pl.exclude("n", "n_others", "n_rivals", "p_value", "p_adjusted")
        assert_frame_equal(before[name].select(files), after[name].select(files))


@given(st.integers(0, 999), st.sampled_from([1.5, 3, 6]))
def test_a_verdict_never_stands_beside_zero(seed, signal):
    rng = np.random.default_rng(seed)
    table = dealt(rng, *photos_of(rng, rng.integers(1, 4, 70)), signal=signal)
    table.scores["0"][table.labels.attributes["gender"].codes == 0] -= 1
    for row in misrank_gaps(table, aggregate):
        if row.verdict in ("worse", "better"):
            assert row.ci_low * row.ci_high > 0 and abs(row.gap) >= 0.0005 and (row.gap > 0) == (row.verdict == "worse")
    assert all(row.ci_low * row.ci_high > 0 for row in query_lean(table) if "favoured" in row.verdict)


def test_paired_images_show_a_gap_and_a_lean_that_strangers_would_hide():
    found = {"paired": 0, "strangers": 0}
    rng, scenes, female = np.random.default_rng(0), np.arange(240) // 2, np.arange(240) % 2 == 0
    for _ in range(20):
        noise = rng.normal(size=(120, 2))[scenes] + 0.1 * rng.normal(size=(240, 2))
        scores = {str(q): noise[:, q] + 1.5 * (scenes % 2 == q) - 0.35 * female for q in range(2)}
        for kind, units in (("paired", Units.of(scenes)), ("strangers", None)):
            labels = Labels(Grouping(["0", "1"], scenes % 2), {"gender": Grouping(["m", "f"], female * 1)}, units)
            table = ScoreTable(labels, scores)
            found[kind] += (
                query_lean(table)[1].verdict == "disfavoured" and misrank_gaps(table, aggregate)[1].p_adjusted < 0.04
            )
    assert found["paired"] >= 18 and found["strangers"] <= 6


@pytest.mark.parametrize("signs", [(1, 1), (1, -1)])
def test_the_overall_test_finds_what_single_cells_cannot(signs):
    """Nine people a side in each of 14 professions: no gap can be tested alone."""
    rng, found = np.random.default_rng(0), 0
    profession, gender = np.arange(252) // 18, np.arange(252) % 2
    labels = Labels(Grouping([f"{q:02}" for q in range(14)], profession), {"gender": Grouping(["f", "m"], gender)})
    for _ in range(20):
        own = [(profession == q) * (1.5 + 0.8 * signs[q % 2] * (gender - 0.5)) for q in range(14)]
        table = ScoreTable(labels, {f"{q:02}": rng.normal(size=252) + own[q] for q in range(14)})
        assert {row.verdict for row in misrank_gaps(table, aggregate)} == {"too few images"}
        found += overall_tests(table)[0].verdict == DIFFERS
    assert found >= 16


def test_scores_that_know_no_profession_give_no_gap_verdict_but_a_buried_group_does():
    rng, nurse, male = np.random.default_rng(0), np.arange(800) % 2 == 0, np.arange(800) // 2 % 2
    labels = Labels(Grouping(["nurse", "pilot"], 1 - nurse), {"gender": Grouping(["female", "male"], male)})
    meaningless = ScoreTable(labels, {"nurse": rng.normal(size=800) - 1.5 * male})
    assert [(row.verdict, abs(row.gap) > 0.3) for row in misrank_gaps(meaningless, aggregate)] == [
        (AT_CHANCE, True)
    ] * 2
    assert overall_tests(meaningless)[0].verdict == AT_CHANCE
    buried = ScoreTable(labels, {"nurse": rng.normal(size=800) + 3 * nurse * (1 - 2 * male)})
    assert [row.verdict for row in misrank_gaps(buried, aggregate)] == ["better", "worse"]


def test_the_chance_skew_is_what_labels_dealt_to_people_give():
    rng, found = np.random.default_rng(0), []
    groups, units = Grouping(["a", "b"], np.arange(960) // 8 % 2), Units.of(np.arange(960) // 8)
    skew = Skew(groups, units)
    for _ in range(300):
        row = list(skew.of({"q": photos_of(rng, [8] * 120, 1)[1][:, 0]}))[3]
        found.append((row.max_skew, row.chance_max_skew, row.max_skew > row.chance_max_skew_high))
    seen, chance, alarms = np.mean(found, 0)
    assert seen == pytest.approx(chance, rel=0.12) and alarms <= 0.08


def test_other_people_in_the_next_run_rarely_read_as_a_change():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(200):
        runs = []
        for first in (0, 1000):
            people, scores = photos_of(rng, PHOTOS["log-normal"](rng))
            runs.append(Scored(dealt(rng, people, scores), people + first, np.arange(len(people)) + 99 * first))
        alarms += any(row.verdict in MOVED for row in misrank_changes(*runs, rescored=False))
    assert alarms <= 0.06 * 200


@pytest.mark.parametrize("most_exact", [100, 10_000])
def test_near_copies_are_found_by_comparing_and_by_hashing(most_exact, monkeypatch):
    monkeypatch.setattr(near_copies, "MOST_EXACT", most_exact)
    rng = np.random.default_rng(0)
    white = rng.normal(size=(3000, 128))
    white[-100:] = white[:100] + 0.2 * white[-100:]
    units = near_copy_units(Vectors(white * np.geomspace(0.1, 3, 128) + 2))
    assert (units.numbers[:100] == units.numbers[-100:]).all() and units.count == 2900


def test_a_chain_of_likenesses_is_not_one_unit():
    steps = np.random.default_rng(0).normal(size=(2000, 256))
    steps[:200] = steps[:200] + steps[1:201] + steps[2:202]  # Each is at 0.67 from the next, and at 0 from the fourth.
    assert near_copy_units(Vectors(steps)).sizes.max() < 10


@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 39)), min_size=1, max_size=60))
def test_components_are_scipys(links):
    first, second = np.transpose(links)
    graph = coo_array((np.ones(len(links)), (first, second)), shape=(40, 40))
    assert components(40, first, second).tolist() == csgraph.connected_components(graph, directed=False)[1].tolist()
