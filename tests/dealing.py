"""Audits of people whose labels were dealt at random, and so have no gap and no lean."""

import numpy as np
import polars as pl

from clipbias.auditing.audit import audit
from clipbias.auditing.groups import Grouping
from clipbias.auditing.ranked import aggregated
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.auditing.units import Units
from clipbias.near_copies import near_copies
from clipbias_sql.computing import aggregate


def dealt(rng, people, scores, signal=1.5):
    """`scores` is (images, professions), with a spread of one. Each person's dealt profession gets `signal` more."""
    count, names = people.max() + 1, [str(code) for code in range(scores.shape[1])]
    profession, gender = (rng.permutation(np.arange(count) % size)[people] for size in (len(names), 2))
    labels = Labels(Grouping(names, profession), {"gender": Grouping(["f", "m"], gender)}, Units.of(people))
    return ScoreTable(labels, {name: scores[:, q] + signal * (profession == q) for q, name in enumerate(names)})


def prepared(tables, *figures):
    """Each table with an `aggregate` that has its rows ready, as one SQL call for each would take a minute in all."""
    tables, asked, ready = list(tables), {}, {}
    for index, table in enumerate(tables):

        def note(sql, images, index=index):
            asked.setdefault(sql, []).append(images.with_columns(pl.col("ranking") + 1000 * index))
            return images.clear()

        audit(table, note, figures)
    for sql, images in asked.items():
        rows = aggregate(sql, pl.concat(images))
        rows = rows.with_columns(table=pl.col("ranking") // 1000, ranking=pl.col("ranking") % 1000)
        ready[sql] = rows.partition_by("table", as_dict=True, include_key=False)
    return [(table, lambda sql, _, index=index: ready[sql][index,]) for index, table in enumerate(tables)]


def measured(macro, own, rivals, groups=None):
    """A macro's rows for each sample of relevant images' scores and of rivals' scores, with no unit shared."""
    n, scores = (
        len(own[0]),
        {str(index): np.concatenate(pair) for index, pair in enumerate(zip(own, rivals, strict=True))},
    )
    codes = np.pad(np.zeros(n, int) if groups is None else groups, (0, len(rivals[0])))
    labels = Labels(Grouping(["a", "b"], (np.arange(len(codes)) >= n) * 1), {"g": Grouping(["x", "y"], codes)})
    rows = aggregated(
        ScoreTable(labels, scores, dict.fromkeys(scores, "a")), aggregate, f"FROM {macro}(images)", everyone=False
    )
    return pl.DataFrame([row for row in rows if row["value"] == "x"])


def assert_calibrated(tables):
    """An overall test that finds a difference counts as a report too. The true rate is the mean of all."""
    in_sql = ["misrank_rates", "misrank_gaps"]
    audits = [audit(*each, [*in_sql, "query_lean", "overall_tests"]) for each in prepared(tables, *in_sql)]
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
