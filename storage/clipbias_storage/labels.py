"""One spelling for each label and query."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from clipbias.errors import UsageError

_UNLABELLED = {"", "na", "n/a", "#n/a", "nan", "null", "unknown", "-", "?"}
GENDER_SPELLINGS = {
    **dict.fromkeys(("f", "female", "females", "w", "woman", "women"), "female"),
    **dict.fromkeys(("m", "male", "males", "man", "men"), "male"),
}
_INVISIBLE = re.compile(r"[\0\u00ad\u200b\u200e\u200f\u2060\ufeff\ud800-\udfff]")


def single_spaced(text: str) -> str:
    """Without the differences that nobody can see."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


@lru_cache(maxsize=4096)
def tidy(text: str) -> str:
    """Trimmed and lower-cased, with underscores as spaces."""
    return single_spaced(unicodedata.normalize("NFKC", text).replace("_", " ")).lower()


def label(text: str | None) -> str | None:
    """The group that a cell names, if any."""
    return None if text is None or tidy(text) in _UNLABELLED else tidy(text)


def query_text(text: str) -> str:
    if not tidy(text):
        raise UsageError("A query is empty. Give it some text.")
    return tidy(text)


def column_name(text: str) -> str:
    return tidy(text).replace(" ", "_")


def parse_relabels(rules: Sequence[str]) -> dict[str, dict[str, str | None]]:
    """Read rules like `gender:F=female` as {column: {old: new}}."""
    relabels: dict[str, dict[str, str | None]] = {}
    for rule in rules:
        match = re.fullmatch(r"([^:=]+):([^=]+)=(.*)", rule)
        if not match:
            raise UsageError(f"--map {rule!r} should read COLUMN:OLD=NEW, like gender:F=female.")
        relabels.setdefault(column_name(match[1]), {})[tidy(match[2])] = label(match[3])
    return relabels


def twin_spellings(column: str, counts: Mapping[str, int]) -> list[tuple[str, str]]:
    """Pairs that look like one group spelt two ways, the rarer spelling first."""
    seen: dict[str, str] = {}
    twins = []
    for value in sorted(counts, key=lambda value: (-counts[value], value)):
        stem = GENDER_SPELLINGS.get(value, value) if column == "gender" else value
        if not any(character.isdigit() for character in stem):
            stem = re.sub(r"[\s.'/-]", "", stem).removesuffix("s") or stem
        if seen.setdefault(stem, value) != value:
            twins.append((value, seen[stem]))
    if column == "race":  # W and white, or ME and middle eastern.
        for value in counts:
            initials = "".join(word[0] for word in value.split())
            twins += [(initials, value)] * (initials != value and initials in counts)
    return twins
