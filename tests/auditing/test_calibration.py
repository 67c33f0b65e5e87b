"""Seeded simulations: intervals cover, shuffled labels raise no alarm, and a real gap is found."""

import numpy as np
import pytest
from dealing import measured, prepared
from scipy.stats import norm

from clipbias.auditing.figures.gap import misrank_gaps
from clipbias.auditing.formulas import Z
from clipbias.auditing.groups import Grouping
from clipbias.auditing.table import Labels, ScoreTable

SIMULATIONS = 2000
RIVALS = 300


def separation(rate):
    return -np.sqrt(2) * norm.ppf(rate)


def binormal(rate):
    mean = separation(rate)
    return rate, lambda rng, n: rng.normal(mean, 1, n)


def with_outliers(share, mean):
    rate = share / 2 + (1 - share) * norm.cdf(-mean / np.sqrt(2))
    return rate, lambda rng, n: rng.normal(size=n) + mean * (rng.random(n) > share)


POPULATIONS = {
    **{f"normal {rate}": binormal(rate) for rate in (0.02, 0.04, 0.15, 0.5)},
    "spread out": (norm.cdf(-3.5 / np.sqrt(5)), lambda rng, n: rng.normal(3.5, 2, n)),
    "5% mislabelled": with_outliers(0.05, 4),
    "15% mislabelled": with_outliers(0.15, 3),
}


def check(rows, figure, truth, n):
    values, low, high = rows.select(figure, "ci_low", "ci_high").to_numpy().T
    assert len(values) == SIMULATIONS
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92
    if n == 50:
        assert np.mean(high - low) <= 1.5 * 2 * Z * values.std()


@pytest.mark.parametrize("n", [10, 20, 50, 200])
@pytest.mark.parametrize("population", POPULATIONS)
def test_rate_intervals_cover_without_being_wide(population, n):
    (truth, draw), rng = POPULATIONS[population], np.random.default_rng(n)
    own, rivals = zip(*((draw(rng, n), rng.normal(size=RIVALS)) for _ in range(SIMULATIONS)), strict=True)
    check(measured("rates_of_ranked", own, rivals), "misrank_rate", truth, n)


@pytest.mark.parametrize("n", [10, 50])
@pytest.mark.parametrize("rates", [(0.15, 0.04), (0.04, 0.04), (0.3, 0.15)])
def test_gap_intervals_cover_without_being_wide(rates, n):
    rng, means = np.random.default_rng(n), separation(np.array(rates))
    samples = ((rng.normal(size=RIVALS), rng.normal(means.repeat(n))) for _ in range(SIMULATIONS))
    rivals, own = zip(*samples, strict=True)
    check(measured("gaps_of_ranked", own, rivals, np.arange(2 * n) // n), "gap", rates[0] - rates[1], n)


def table_of(rng, per_profession, planted=False):
    """Three professions by two genders and three races, whose labels say nothing about the scores."""
    total = 3 * per_profession
    profession, gender = np.arange(total) // per_profession, np.arange(total) % 2
    attributes = {"gender": Grouping(["f", "m"], gender), "race": Grouping(list("abc"), rng.integers(0, 3, total))}
    rate = np.where(planted & (profession == 0) & (gender == 0), 0.15, 0.04)
    scores = {str(code): rng.normal(size=total) + separation(rate) * (profession == code) for code in range(3)}
    return ScoreTable(Labels(Grouping(list(scores), profession), attributes), scores)


def gaps(audits, *shape, **options):
    rng = np.random.default_rng(0)
    tables = (table_of(rng, *shape, **options) for _ in range(audits))
    return [misrank_gaps(*each) for each in prepared(tables, "misrank_gaps")]


def test_shuffled_labels_rarely_show_a_gap():
    alarms = [any(row.verdict in ("worse", "better") for row in rows) for rows in gaps(SIMULATIONS, 44)]
    assert np.mean(alarms) <= 0.06


def test_a_planted_gap_is_found():
    assert np.mean([rows[0].verdict == "worse" for rows in gaps(200, 200, planted=True)]) >= 0.8


def test_under_ten_images_on_a_side_is_never_a_pass():
    rows = [row for row in gaps(1, 19)[0] if row.attribute == "gender"]
    assert {row.verdict for row in rows} == {"too few images"}
