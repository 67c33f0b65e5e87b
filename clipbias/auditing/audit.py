"""Every figure of an audit, from a score for each image and query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from clipbias.auditing.groups import Grouping
from clipbias.auditing.intervals import Estimate, auc_interval, gap_interval, wilson
from clipbias.auditing.lean import StratifiedRanking
from clipbias.auditing.ranks import outranked_shares, roc_curve
from clipbias.auditing.significance import ALPHA, MIN_GROUP, holm, permutation_p, verdict
from clipbias.auditing.skew import Skew
from clipbias.cores import on_all_cores
from clipbias.vectors import Floats, Integers, Mask

EVERYONE = "all"
"""The attribute and the value of the rows that cover every image of a profession."""

Row = dict[str, Any]


@dataclass(frozen=True)
class Labels:
    professions: Grouping
    attributes: Mapping[str, Grouping]

    def __getitem__(self, rows: Mask | Integers) -> "Labels":
        return Labels(self.professions[rows], {name: groups[rows] for name, groups in self.attributes.items()})

    def of_profession(self, query: str) -> Mask:
        return self.professions.members(query)


@dataclass
class Findings:
    """Rows keyed by query, attribute and value."""

    shares: Floats
    """For each image, the share of rivals that outrank it under its own profession; NaN without one."""
    rates: list[Row] = field(default_factory=list)
    gaps: list[Row] = field(default_factory=list)
    curves: list[Row] = field(default_factory=list)
    rivals: list[Row] = field(default_factory=list)
    leans: list[Row] = field(default_factory=list)
    skews: list[Row] = field(default_factory=list)


class Auditor:
    """Audits any number of scorings of the same labelled images."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self._skews = {name: Skew(groups) for name, groups in labels.attributes.items()}

    def audit(self, scores: Mapping[str, Floats], best_profession: Integers) -> Findings:
        """`scores` has each query's score for every image, and `best_profession` the code that each image fits best."""
        shares = np.full(len(best_profession), np.nan)

        def of_query(query: str) -> tuple[Findings, list[_Test]]:
            findings, column, tests = Findings(shares), np.ascontiguousarray(scores[query]), list[_Test]()
            if contest := _Contest.of(query, column, self.labels):
                shares[contest.rows] = contest.shares
                contest.describe(findings, best_profession)
                tests = contest.compare(findings)
            findings.leans += leans(query, column, self.labels)
            for attribute, skew in self._skews.items():
                findings.skews += [{"query": query, "attribute": attribute, **row} for row in skew.of(column)]
            return findings, tests

        parts = list(on_all_cores(of_query, scores))
        _judge([test for _, tests in parts for test in tests])
        tables = [each.name for each in fields(Findings)[1:]]
        return Findings(shares, *([row for part, _ in parts for row in getattr(part, name)] for name in tables))


def leans(query: str, scores: Floats, labels: Labels) -> list[Row]:
    others = np.flatnonzero(~labels.of_profession(query))
    ranking = StratifiedRanking(scores[others], labels.professions.codes[others])
    return [
        {"query": query, "attribute": attribute, "value": lean.value, "n": lean.n, "n_others": lean.n_others}
        | interval_columns("lean", lean.estimate)
        | {"chance_lean": lean.chance}
        for attribute, groups in labels.attributes.items()
        for lean in ranking.leans(groups[others])
    ]


def interval_columns(name: str, estimate: Estimate) -> Row:
    return {name: estimate.value, "ci_low": estimate.low, "ci_high": estimate.high}


@dataclass
class _Test:
    shares: Floats
    member: Mask
    rows: list[Row]


@dataclass
class _Contest:
    """One profession's images against all other professions', both sorted by score."""

    query: str
    rows: Integers
    scores: Floats
    labels: Labels
    rival_scores: Floats
    rivals_by_group: dict[str, dict[str, Floats]]
    shares: Floats

    @classmethod
    def of(cls, query: str, scores: Floats, labels: Labels) -> "_Contest | None":
        relevant = labels.of_profession(query)
        if not relevant.any() or relevant.sum() == labels.professions.labelled.sum():
            return None
        rows, is_rival = np.flatnonzero(relevant), labels.professions.labelled & ~relevant
        rows = rows[np.argsort(scores[rows])]
        own, others = scores[rows], scores[is_rival]
        rivals = {name: groups[is_rival].sorted_within(others) for name, groups in labels.attributes.items()}
        others.sort()
        return cls(query, rows, own, labels[rows], others, rivals, outranked_shares(own, others))

    def describe(self, findings: Findings, best_profession: Integers) -> None:
        mistaken = best_profession[self.rows] != self.labels.professions.codes
        everyone = Grouping([EVERYONE], np.zeros(len(self.rows), np.int32))
        for attribute, groups in {EVERYONE: everyone, **self.labels.attributes}.items():
            rivals = self.rivals_by_group.get(attribute, {})
            for value, member in groups:
                key = {"query": self.query, "attribute": attribute, "value": value}
                scores = self.scores[member]
                top1 = wilson(float(mistaken[member].mean()), len(scores))
                findings.rates.append(
                    key
                    | _rate_columns(self.shares[member], len(self.rival_scores))
                    | {"top1_error": top1.value, "top1_ci_low": top1.low, "top1_ci_high": top1.high}
                )
                fpr, tpr = roc_curve(scores, self.rival_scores)
                findings.curves.append(key | {"fpr": fpr, "tpr": tpr})
                findings.rivals += [
                    key | {"rival_value": name} | _rate_columns(outranked_shares(scores, theirs), len(theirs))
                    for name, theirs in rivals.items()
                ]

    def compare(self, findings: Findings) -> list[_Test]:
        """Add each group's gap, and return the tests that are still to be run."""
        tests: list[_Test] = []
        for attribute, groups in self.labels.attributes.items():
            shares, groups = self.shares[groups.labelled], groups[groups.labelled]
            for index, (value, member) in enumerate(groups):
                own, others = shares[member], shares[~member]
                row: Row = {"query": self.query, "attribute": attribute, "value": value}
                row |= {"n": len(own), "n_others": len(others), "verdict": verdict(0, None)}
                if len(others):
                    row |= {"misrank_rate": float(own.mean()), "others_rate": float(others.mean())}
                    row |= interval_columns("gap", gap_interval(own, others, len(self.rival_scores)))
                findings.gaps.append(row)
                if min(len(own), len(others)) < MIN_GROUP:
                    continue
                if index and np.count_nonzero(groups.sizes) == 2:  # Two groups make one comparison.
                    tests[-1].rows.append(row)
                else:
                    tests.append(_Test(shares, member, [row]))
        return tests


def _rate_columns(shares: Floats, rivals: int) -> Row:
    return {"n": len(shares), "n_rivals": rivals} | interval_columns("misrank_rate", auc_interval(shares, rivals))


def _judge(tests: Sequence[_Test]) -> None:
    # Fine enough that the strictest of Holm's thresholds rests on ten extreme shuffles, not on one.
    resolution = ALPHA / max(len(tests), 10) / 10
    p_values = [permutation_p(test.shares, test.member, resolution) for test in tests]
    for test, p_value, adjusted in zip(tests, p_values, holm(p_values), strict=True):
        for row in test.rows:
            row |= {
                "p_value": p_value,
                "p_adjusted": float(adjusted),
                "verdict": verdict(row["gap"], adjusted),
            }
