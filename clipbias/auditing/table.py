"""What every figure is a function of: scores, labels and units, wherever the scores came from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from clipbias.auditing.groups import Grouping
from clipbias.auditing.units import Units
from clipbias.vectors import Floats, Integers, Mask

EVERYONE = "all"
"""The attribute and the value of the rows that cover every image of a profession."""
INTERSECTION, AND = "gender_race", " / "
"""The attribute that joins gender and race, and what stands between the two in its values."""
USUAL_ATTRIBUTES = ("gender", "race", INTERSECTION)
PLAIN = "none"
"""The method of the model as it is, with no fix."""
SEVERAL = ";"
"""Between the professions, or the people, of an image that has several."""

Result = TypeVar("Result")


class _Remembering:
    @cached_property
    def _results(self) -> dict[Any, Any]:
        return {}

    def once(self, work: Callable[[Any], Result]) -> Result:
        """`work(self)`, kept for the other figures that need it."""
        if work not in self._results:
            self._results[work] = work(self)
        return self._results[work]


class Labels(_Remembering):
    """Each image's professions, groups and unit. An image with two professions has a name like "doctor;nurse"."""

    def __init__(self, professions: Grouping, attributes: Mapping[str, Grouping], units: Units | None = None) -> None:
        self.professions, self.attributes = professions, attributes
        self.units = Units.apart(len(professions.codes)) if units is None else units

    def __len__(self) -> int:
        return len(self.professions.codes)

    def __getitem__(self, rows: Mask | Integers) -> "Labels":
        attributes = {name: groups[rows] for name, groups in self.attributes.items()}
        return Labels(self.professions[rows], attributes, self.units[rows])

    @property
    def profession_names(self) -> list[str]:
        """Each single profession."""
        return sorted(self._codes_of)

    def holding(self, profession: str) -> Mask:
        """For each code of `professions`, whether it includes this one. The last place is for the unlabelled."""
        holds = np.zeros(len(self.professions.names) + 1, bool)
        holds[self._codes_of.get(profession, [])] = True
        return holds

    def of_profession(self, profession: str) -> Mask:
        """The images that are relevant to it."""
        codes = self._codes_of.get(profession, [])
        return (
            self.professions.codes == codes[0] if len(codes) == 1 else self.holding(profession)[self.professions.codes]
        )

    def rivals_of(self, profession: str) -> Mask:
        return self.professions.labelled & ~self.of_profession(profession)

    def groups(self) -> Iterator[tuple[str, str, Mask]]:
        """Everyone, and then each attribute's groups that have members."""
        yield EVERYONE, EVERYONE, np.ones(len(self), bool)
        for attribute, groups in self.attributes.items():
            for value, member in groups:
                yield attribute, value, member

    @cached_property
    def _codes_of(self) -> dict[str, list[int]]:
        codes: dict[str, list[int]] = {}
        for code, name in enumerate(self.professions.names):
            for profession in name.split(SEVERAL):
                codes.setdefault(profession, []).append(code)
        return codes


@dataclass(frozen=True)
class ScoreTable(_Remembering):
    labels: Labels
    scores: Mapping[str, Floats]
    """Each query's finite score for every image. Only their order matters, at float32's precision."""
    professions: Mapping[str, str] = field(default_factory=dict)
    """Which images are relevant to a query, where that is not the profession of the same name."""
    best_profession: Integers | None = None
    """The place in `labels.profession_names` that each image scores highest for, where all were scored."""
    unasked: Mapping[str, Floats] = field(default_factory=dict)
    """The scores of any other professions' names, which help to tell whether the scores know the professions."""

    def profession_of(self, query: str) -> str:
        return self.professions.get(query, query)
