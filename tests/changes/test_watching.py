import numpy as np
import pytest
import weeks
from hypothesis import given
from hypothesis import strategies as st

from clipbias.auditing import gate
from clipbias.auditing.groups import Grouping
from clipbias.auditing.sampling import label_next
from clipbias.auditing.units import Units
from clipbias.changes.worsening import check_worsening


@pytest.mark.slow
@pytest.mark.parametrize("turnover", [0.25, 1.0])
def test_a_steady_search_rarely_raises_an_alarm_in_twelve_weeks(turnover):
    rng = np.random.default_rng(0)
    assert np.mean([any(weeks.alarms(rng, each=100, turnover=turnover)) for _ in range(100)]) <= 0.06


def test_a_drift_too_slow_for_one_week_is_caught_against_the_baseline():
    rng = np.random.default_rng(1)
    weekly, pinned = np.mean([weeks.alarms(rng, drift=0.07) for _ in range(20)], 0)
    assert weekly <= 0.2 and pinned >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("figure", "threshold", "each"), [("gap", 0.1, 30), ("gap", 0.1, 6), ("lean", 0.15, 40)])
def test_the_people_that_a_gate_asks_for_settle_it(figure, threshold, each):
    rng = np.random.default_rng(2)
    tried = [weeks.settles(rng, figure, threshold, each, rng.uniform(0, 1.4)) for _ in range(100)]
    settled = [result[0] for result in tried if result]
    assert len(settled) > 30 and np.mean(settled) >= 0.8


@pytest.mark.parametrize(
    ("figure", "before", "after", "worse"),
    [("gap", -0.08, 0.02, 0.02), ("gap", 0.1, 0.13, 0.03), ("lean", -0.1, -0.25, 0.15), ("lean", -0.2, -0.1, -0.1)],
)
def test_a_worsening_is_the_part_of_a_change_beyond_zero(figure, before, after, worse):
    now = gate.Check(figure, "q", "a", "v", 0.05, gate.UNSURE, estimate=after, ci_low=after, ci_high=after)
    change = dict.fromkeys(("change", "ci_low", "ci_high"), after - before)
    change |= {"query": "q", "attribute": "a", "value": "v", "p_value": 0.0}
    (check,) = check_worsening([now], [change], 0.05)
    assert check.estimate == pytest.approx(worse) and check.result == ("over" if worse > 0.05 else "under")
    assert check_worsening([now], [], 0.05)[0].result == "not in the baseline"


def test_the_gap_among_the_chosen_images_is_that_of_them_all():
    rows = weeks.evenly(np.random.default_rng(3), 500, 1.0)
    jobs, truth, gaps = Grouping(weeks.JOBS, rows[:, 0].astype(int)), weeks.gaps_of(weeks.table_of(rows))[0].gap, []
    for seed in range(60):
        chosen = label_next(np.ones(2000, bool), jobs, Units.apart(2000), 300, even_shares=False, seed=seed)
        gaps.append(weeks.gaps_of(weeks.table_of(rows[chosen]))[0].gap)
    assert abs(np.mean(gaps) - truth) < 3 * np.std(gaps) / np.sqrt(60)


@given(st.integers(0, 99), st.integers(1, 40), st.booleans())
def test_a_sheet_has_whole_people_and_a_longer_one_begins_with_it(seed, count, even):
    rng = np.random.default_rng(seed)
    people, lacking = rng.integers(30, size=80), rng.random(80) < 0.5
    short, longer = (
        label_next(lacking, Grouping(["a", "b"], people % 3 - 1), Units.of(people), size, even_shares=even)
        for size in (count, count + 5)
    )
    assert len(set(people[short])) == min(count, len(set(people[lacking])))
    assert set(short) == set(np.flatnonzero(lacking & np.isin(people, people[short])))
    assert list(longer[: len(short)]) == list(short)
