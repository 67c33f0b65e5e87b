"""Audits of people whose labels were dealt at random, and so have no gap and no lean."""

import numpy as np
import polars as pl

from clipbias.auditing.audit import audit
from clipbias.auditing.groups import Grouping
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.auditing.units import Units
from clipbias.near_copies import near_copies


def dealt(rng, people, scores, signal=1.5):
    """`scores` is (images, professions), with a spread of one. Each person's dealt profession gets `signal` more."""
    count, names = people.max() + 1, [str(code) for code in range(scores.shape[1])]
    profession, gender = (rng.permutation(np.arange(count) % size)[people] for size in (len(names), 2))
    labels = Labels(Grouping(names, profession), {"gender": Grouping(["f", "m"], gender)}, Units.of(people))
    return ScoreTable(labels, {name: scores[:, q] + signal * (profession == q) for q, name in enumerate(names)})


def assert_calibrated(tables):
    """An overall test that finds a difference counts as a report too. The true rate is the mean of all."""
    audits = [audit(table, ["misrank_rates", "misrank_gaps", "query_lean", "overall_tests"]) for table in tables]
    rates, gaps, leans, overall = (
        pl.concat(each[name].with_columns(audit=index) for index, each in enumerate(audits)) for name in audits[0]
    )
    assert gaps["p_value"].count() > 0.9 * gaps.height and leans["p_value"].count() == leans.height
    shares = {}
    for figure, rows in (("gap", gaps), ("lean", leans)):
        clear = rows.filter(pl.col("verdict").is_in(["worse", "better", "favoured", "disfavoured"]))
        alarms = {*clear["audit"], *overall.filter(figure=figure, verdict="groups differ")["audit"]}
        shares[f"any {figure}"] = len(alarms) / len(audits)
        shares[f"{figure} covered"] = ((rows["ci_low"] <= 0) & (rows["ci_high"] >= 0)).mean()
    shares["rate covered"] = rates.select(
        pl.col("misrank_rate").mean().over("query").is_between("ci_low", "ci_high").mean()
    ).item()
    print(shares)
    assert all(share <= 0.06 if name.startswith("any") else share >= 0.93 for name, share in shares.items()), shares


class Vectors:
    def __init__(self, rows):
        self.rows = rows.astype(np.float32)

    def __len__(self):
        return len(self.rows)

    def vectors(self, rows):
        return self.rows[rows]

    def measure(self, work):
        return work(self.rows)


def near_copy_units(source):
    return Units.linked(len(source), [near_copies(source, np.random.default_rng(0).permutation(len(source)))])
