"""How leans changed, from each run's own intervals, as the scores of a log's queries are not kept.

The part of the noise that comes from images of both runs cancels, if those images kept their scores.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from clipbias.auditing.figures.lean import WORDING
from clipbias.auditing.formulas import Z
from clipbias.auditing.groups import Grouping
from clipbias.auditing.intervals import student
from clipbias.auditing.significance import MIN_GROUP, as_tests
from clipbias.changes.paired import Change, judged
from clipbias.vectors import Integers

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Leaning:
    """One run's leans and its images. Equal `contents`, here or in the other run, are one picture of one profession."""

    leans: Iterable[Row]
    attributes: Mapping[str, Grouping]
    contents: Integers

    def unshared(self, other: "Leaning", attribute: str) -> Counter[str]:
        """By group, the images that the other run does not have in that group."""
        theirs = other.attributes[attribute]
        return Counter(
            {
                value: int(np.isin(self.contents[member], other.contents[theirs.members(value)], invert=True).sum())
                for value, member in self.attributes[attribute]
            }
        )


def lean_changes(before: Leaning, after: Leaning, *, rescored: bool, looks: int = 1) -> list[Change]:
    earlier = {(row["query"], row["attribute"], row["value"]): row for row in before.leans}
    paired = [name for name in after.attributes if name in before.attributes]
    unshared = {name: (before.unshared(after, name), after.unshared(before, name)) for name in paired}
    tests: dict[tuple[str, str], list[Change]] = {}
    for new in after.leans:
        if old := earlier.get((new["query"], new["attribute"], new["value"])):
            tests.setdefault((new["query"], new["attribute"]), []).append(
                _change(old, new, unshared[new["attribute"]], rescored)
            )
    return judged((test for rows in tests.values() for test in as_tests(rows)), WORDING.least, looks)


def _change(old: Row, new: Row, unshared: tuple[Counter[str], Counter[str]], rescored: bool) -> Change:
    row = Change("lean", new["query"], new["attribute"], new["value"], old["n"], new["n"])
    row.n_units_before, row.n_units_after = old["n_units"] or 0, new["n_units"]
    row.figure_before, row.figure_after, row.change = old["lean"], new["lean"], new["lean"] - old["lean"]
    row.n_shared = round(new["n_units"] * max(1 - unshared[1][row.value] / new["n"], 0))
    fewest = min(side[count] or 0 for side in (old, new) for count in ("n_units", "n_other_units"))
    if fewest < MIN_GROUP:
        return row
    first, second = (((side["ci_high"] - side["ci_low"]) / (2 * Z)) ** 2 for side in (old, new))
    covariance = 0 if rescored else min(first * _kept(new, old, unshared[1]), second * _kept(old, new, unshared[0]))
    variance = max(first + second - 2 * covariance, 0.0)
    (_, row.ci_low, row.ci_high), row.p_value = student(new["lean"] - old["lean"], variance, fewest - 1)
    return row


def _kept(own: Row, other: Row, unshared: Counter[str]) -> float:
    """The share of this run's images that the other has too, on whichever side of the lean that is less."""
    group = unshared[own["value"]]
    sides = (("n", group), ("n_others", unshared.total() - group))
    return max(min(min(own[count] - lost, other[count]) / own[count] for count, lost in sides), 0.0)
