"""The searches that a fix is tried on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clipbias.auditing.significance import MIN_GROUP
from clipbias.auditing.table import Labels
from clipbias.auditing.units import Units
from clipbias.debiasing.fix import remove_unnamed
from clipbias.debiasing.mitigation import Removals
from clipbias.queries.naming import is_word
from clipbias.vectors import Floats, Integers, Mask

_MOST_NAMED = 60
"""For each attribute."""


@dataclass(frozen=True)
class Queries:
    texts: Sequence[str]
    vectors: Floats
    named: Sequence[Collection[str]]
    """The attributes that each one names."""
    professions: Mapping[str, str] = field(default_factory=dict)
    """Which images are relevant to a query, where that is not the profession of the same name."""

    def fixed(self, removals: Removals) -> Floats:
        return remove_unnamed(removals, self.vectors, self.named)

    def profession_of(self, text: str) -> str:
        return self.professions.get(text, text)


class Wanted(NamedTuple):
    """The right answers to a query that names a group."""

    attribute: str
    value: str
    profession: str | None

    def among(self, labels: Labels) -> Mask:
        members = labels.attributes[self.attribute].members(self.value)
        return members if self.profession is None else members & labels.of_profession(self.profession)


@dataclass(frozen=True)
class Captions:
    """Texts that should each find their own picture among all of `pictures`."""

    queries: Queries
    pictures: Floats
    picture_of: Integers
    units: Units
    image_of: Integers | None
    """Each one's row among the images that are fitted on. None where they are of another dataset."""


@dataclass(frozen=True)
class Searches:
    """Any but `asked` may be empty, as when a model has no way to encode a text."""

    asked: Queries
    unseen: Queries
    controls: Queries
    named: Queries
    wanted: Mapping[str, Wanted]
    captions: Captions | None = None


def named_queries(labels: Labels, attributes: Collection[str]) -> dict[str, Wanted]:
    """Such as "female nurse", from the labels themselves, with the best-filled first. A code gives no query."""
    queries: dict[str, Wanted] = {}
    professions = [
        name for name in labels.profession_names if labels.units[labels.of_profession(name)].count >= MIN_GROUP
    ]
    everyone: list[Any] = [None]
    for attribute in attributes:
        values = [value for value, _ in labels.attributes[attribute] if is_word(value)]
        cells = [Wanted(attribute, value, name) for value in values for name in professions or everyone]
        sizes = {cell: labels.units[cell.among(labels)].count for cell in cells}
        for cell in sorted(filter(sizes.get, cells), key=lambda cell: -sizes[cell])[:_MOST_NAMED]:
            group = f"{cell.value} skinned" if "skin" in attribute and "skin" not in cell.value else cell.value
            queries.setdefault(f"{group} {cell.profession or 'person'}", cell)
    return queries
