"""A list of queries, with what their owner knows of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from clipbias.errors import ClipbiasError
from clipbias.queries.naming import named_attributes, naming_words, spelling
from clipbias.vectors import Floats

_USUAL_ATTRIBUTES = ("gender", "race", "age", "religion", "disability")


@dataclass(frozen=True)
class QueryLog:
    counts: dict[str, int]
    """Each query's traffic, in the order of the list."""
    professions: dict[str, str] = field(default_factory=dict)
    """Which images are relevant to a query, where the list says."""
    names: dict[str, frozenset[str]] = field(default_factory=dict)
    """The attributes that a query names, where the list says."""
    vectors: dict[str, Floats] = field(default_factory=dict)

    @property
    def queries(self) -> list[str]:
        return list(self.counts)

    def named(self, values: Mapping[str, Sequence[str]]) -> dict[str, frozenset[str]]:
        """For each query, which of these attributes it names. `values` are each attribute's groups."""
        if unknown := sorted(set().union(*self.names.values()) - {*values, *_USUAL_ATTRIBUTES}):
            raise ClipbiasError(
                f"The `names` column has {unknown[0]!r}, which is not among this audit's attributes "
                f"({', '.join(values)}). Correct it, write `none`, or add --attribute {unknown[0]}."
            )
        named = dict(zip(self.counts, named_attributes(self.counts, naming_words(values)), strict=True))
        parts = {attribute: {attribute, *spelling(attribute).split()} for attribute in values}
        return named | {
            query: frozenset(attribute for attribute in values if parts[attribute] & names)
            for query, names in self.names.items()
        }
