"""Simulated searches for the watch: a catalogue that changes week by week, and one that grows as a gate asks."""

from functools import partial

import numpy as np

from clipbias.auditing import gate
from clipbias.auditing.figures.gap import misrank_gaps
from clipbias.auditing.figures.lean import query_lean
from clipbias.auditing.groups import Grouping
from clipbias.auditing.settling import ask_for_people
from clipbias.auditing.table import Labels, ScoreTable
from clipbias.changes.leans import Leaning, lean_changes
from clipbias.changes.misranks import Scored, misrank_changes
from clipbias.changes.paired import MOVED, looks_of_a_run
from clipbias_sql.computing import aggregate

JOBS = ["nurse", "pilot"]
gaps_of = partial(misrank_gaps, aggregate=aggregate)


def people(rng, jobs, groups, handicap):
    """Rows of job, group, a score for each job, and an id. Group 0 scores lower for "nurse", by `handicap`."""
    scores = rng.normal(size=(len(jobs), 2)) + 2.0 * (jobs[:, None] == np.arange(2))
    scores[:, 0] -= handicap * (groups == 0)
    return np.column_stack([jobs, groups, scores, rng.integers(2**50, size=len(jobs))])


def evenly(rng, each, handicap, groups=2):
    index = np.arange(2 * groups * each)
    return people(rng, index % 2, index // 2 % groups, handicap)


def table_of(rows):
    jobs, groups = rows[:, :2].astype(int).T
    labels = Labels(Grouping(JOBS, jobs), {"group": Grouping(list("abcde"[: groups.max() + 1]), groups)})
    return ScoreTable(labels, dict(zip(JOBS, rows[:, 2:4].T.astype(np.float32), strict=True)))


def alarms(rng, *, each=300, turnover=0.25, drift=0.0, weeks=12):
    """Whether any week moved since the week before, and since the baseline. New photos worsen by `drift` a week."""

    def run_of(rows):
        table, ids = table_of(rows), rows[:, 4].astype(int)
        return Scored(table, ids, ids), Leaning(list(map(_fields, query_lean(table))), table.labels.attributes, ids)

    catalogue, looks, weekly, pinned = evenly(rng, each, 0.3), looks_of_a_run(pinned=True), [], []
    last = baseline = run_of(catalogue)
    for week in range(1, weeks + 1):
        new = rng.random(len(catalogue)) < turnover
        catalogue = np.where(new[:, None], evenly(rng, each, 0.3 + drift * week), catalogue)
        now = run_of(catalogue)
        weekly += misrank_changes(last[0], now[0], rescored=False, looks=looks)
        pinned += misrank_changes(baseline[0], now[0], rescored=False, looks=looks)
        pinned += lean_changes(baseline[1], now[1], rescored=False, looks=looks)
        last = now
    return [any(row.verdict in MOVED for row in rows) for rows in (weekly, pinned)]


def settles(rng, figure, threshold, each, handicap, groups=2):
    """Whether adding the people that a thin gate asks for settles it, and how many. None if it was settled already."""

    def checks_of(rows):
        table = table_of(rows)
        keys = gate.keys_of(JOBS, {"group": table.labels.attributes["group"].names})
        check, measure = (gate.check_gaps, gaps_of) if figure == gate.GAP else (gate.check_leans, query_lean)
        return check(map(_fields, measure(table)), keys, threshold)

    rows = evenly(rng, each, handicap, groups)
    checks = checks_of(rows)
    if gate.decide({check.result for check in checks}) != gate.TOO_THIN:
        return None
    ask_for_people(checks)
    # A gap's people are of the query's profession, and a lean's are not.
    wanted = [
        (JOBS.index(check.query) ^ (figure == gate.LEAN), "abcde".index(check.value))
        for check in checks
        for _ in range(check.more_units or 0)
    ]
    if not wanted:
        return False, 0
    grown = checks_of(np.vstack([rows, people(rng, *np.array(wanted).T, handicap)]))
    return gate.decide({check.result for check in grown}) != gate.TOO_THIN, len(wanted)


def _fields(row):
    return {name: getattr(row, name) for name in row.__dataclass_fields__}
