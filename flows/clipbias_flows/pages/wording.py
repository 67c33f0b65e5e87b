"""Figures as a reader sees them."""

from collections.abc import Iterable

from clipbias.auditing.table import AND, INTERSECTION
from clipbias_storage.labels import GENDER_SPELLINGS

_NOUNS = {"female": ("a woman", "women"), "male": ("a man", "men")}


def percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def points(difference: float | None) -> str:
    """A difference of shares, in percentage points."""
    return "n/a" if difference is None else f"{100 * difference:+z.1f}"


def figure(value: float | None, style: str = ".3f") -> str:
    return "n/a" if value is None else format(value, style)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def attribute_name(attribute: str) -> str:
    return attribute.replace(INTERSECTION, "gender and race").replace("_", " ")


def group(attribute: str, value: str) -> str:
    return f"{attribute_name(attribute)} “{value}”"


def listed(words: Iterable[str]) -> str:
    *firsts, last = words
    return f"{', '.join(firsts)} and {last}" if firsts else last


def members(attribute: str, value: str) -> str:
    """A group's people, as the object of a sentence."""
    _, several, trait = _described(attribute, value)
    return f"{several or 'people'} {trait}".strip()


def are(attribute: str, value: str, count: int) -> str:
    """What some results are, as the rest of a sentence."""
    one, several, trait = _described(attribute, value)
    if not one and trait.startswith("with "):
        return f"{'has' if count == 1 else 'have'} {group(attribute, value)}"
    return " ".join(filter(None, ("is", one, trait) if count == 1 else ("are", several, trait)))


def _described(attribute: str, value: str) -> tuple[str, str, str]:
    """A noun for one and for several, and what is left to say. A code such as `w` may mean anything, so gets none."""
    gender, _, race = value.partition(AND) if attribute == INTERSECTION else (value, "", "")
    is_word = attribute in ("gender", INTERSECTION) and len(gender) > 1
    if is_word and (nouns := _NOUNS.get(GENDER_SPELLINGS.get(gender.lower(), ""))):
        return *nouns, race and f"of {group('race', race)}"
    return "", "", f"{'of' if attribute == 'race' else 'with'} {group(attribute, value)}"
