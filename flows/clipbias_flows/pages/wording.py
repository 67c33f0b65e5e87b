"""Figures as a reader sees them."""

from collections.abc import Iterable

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
    return attribute.replace("gender_race", "gender and race").replace("_", " ")


def group(attribute: str, value: str) -> str:
    return f"{attribute_name(attribute)} “{value}”"


def listed(words: Iterable[str]) -> str:
    *firsts, last = words
    return f"{', '.join(firsts)} and {last}" if firsts else last


def members(attribute: str, value: str) -> str:
    """A group's people, as the object of a sentence."""
    return nouns[1] if (nouns := _nouns(attribute, value)) else f"people of {group(attribute, value)}"


def are(attribute: str, value: str, count: int) -> str:
    """What some results are, as the rest of a sentence."""
    nouns = _nouns(attribute, value) or (f"of {group(attribute, value)}",) * 2
    return f"is {nouns[0]}" if count == 1 else f"are {nouns[1]}"


def _nouns(attribute: str, value: str) -> tuple[str, str] | None:
    """Only for whole words: a code such as `w` may mean anything."""
    is_word = attribute == "gender" and len(value) > 1
    return _NOUNS.get(GENDER_SPELLINGS.get(value.lower(), "")) if is_word else None
