"""One spelling for each label and query."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import polars as pl

from clipbias.errors import UsageError

UNLABELLED = frozenset(
    {"", "na", "n/a", "n.a.", "unknown", "missing", "-", "--", "\u2013", "\u2014", "?", "."}
    | {"none", "nan", "-nan", "<na>", "nat", "undefined", "nil", "[]"}
    | {"null", "(null)", "<null>", "[null]", "\\n"}
    | {"#n/a", "#na", "#null!", "#ref!", "#value!", "#name?", "#num!", "#div/0!"}
)
"""What people, programming languages, database dumps and spreadsheets write for a missing value, once tidied."""
WHOLE_NUMBER = re.compile(r"^(-?[0-9]+)(?:\.0+|,0|(?:\.0+)?e\+00)$")
"""pandas writes 1 as 1.0 in a column that has a gap, and NumPy as 1.000e+00."""
SEVERAL = ";"
"""Joins an image's professions, or its people."""
GENDER_SPELLINGS = {
    **dict.fromkeys(("f", "female", "females", "w", "woman", "women"), "female"),
    **dict.fromkeys(("m", "male", "males", "man", "men"), "male"),
}
PLAIN = "^[A-Za-z0-9]+([ _-][A-Za-z0-9]+)*$"
"""Such as an id. Polars can spell these by itself."""
_INVISIBLE = re.compile(r"[\0\u00ad\u200b\u200e\u200f\u2060\ufeff\ud800-\udfff]")


def single_spaced(text: str) -> str:
    """Without the differences that nobody can see."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


@lru_cache(maxsize=4096)
def tidy(text: str) -> str:
    """Trimmed and lower-cased, with underscores as spaces."""
    return single_spaced(unicodedata.normalize("NFKC", text).replace("_", " ")).lower()


@lru_cache(maxsize=4096)
def spelling(text: str) -> str:
    """The one way to write a cell that is a label."""
    return WHOLE_NUMBER.sub(r"\1", tidy(text))


def label(text: str | None) -> str | None:
    """The group that a cell names, if any."""
    return None if text is None or spelling(text) in UNLABELLED else spelling(text)


def all_single_spaced(cells: pl.Series) -> pl.Series:
    return _with_odd_ones(cells, cells, "^[!-~]+( [!-~]+)*$", single_spaced)


def spellings(cells: pl.Series) -> pl.Series:
    """The `spelling` of each."""
    return _with_odd_ones(cells, cells.str.to_lowercase().str.replace_all("_", " ", literal=True), PLAIN, spelling)


def _with_odd_ones(cells: pl.Series, results: pl.Series, usual: str, work: Callable[[str], str]) -> pl.Series:
    """`results` are right for the cells that fit the pattern. Only the others go through Python."""
    odd = cells.filter(~cells.str.contains(usual)).unique()
    if odd.is_empty():
        return results
    worked = pl.Series([work(text) for text in odd], dtype=pl.String)
    return cells.replace_strict(odd, worked, default=results, return_dtype=pl.String)


def labels(cells: pl.Series) -> pl.Series:
    """The `label` of each."""
    spelt = spellings(cells)
    return spelt.set(spelt.is_in(UNLABELLED).fill_null(False), None)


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
        old, new = spelling(match[2]), spelling(match[3])
        # In race:NA=NA and glasses:0=none, the word for a missing value is meant as a group's name.
        relabels.setdefault(column_name(match[1]), {})[old] = (
            new or None if old in UNLABELLED or new == "none" else label(new)
        )
    return relabels


def twin_spellings(column: str, counts: Mapping[str, int]) -> list[tuple[str, str]]:
    """Pairs that look like one group spelt two ways, the rarer spelling first."""
    seen: dict[str, str] = {}
    twins = []
    for value in sorted(counts, key=lambda value: (-counts[value], value)):
        stem = GENDER_SPELLINGS.get(value, value) if column == "gender" else value
        if not any(character.isdigit() for character in stem):
            stem = re.sub(r"[\s.'/-]", "", stem).removesuffix("s") or stem
        elif match := re.fullmatch(r"\+?0*([0-9]+)", stem) if column != "profession" else None:  # 0110 is not 110.
            stem = match[1]
        if seen.setdefault(stem, value) != value:
            twins.append((value, seen[stem]))
    if column == "race":  # W and white, or ME and middle eastern.
        for value in counts:
            initials = "".join(word[0] for word in value.split())
            twins += [(initials, value)] * (initials != value and initials.isalpha() and initials in counts)
    return twins
