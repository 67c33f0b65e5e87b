"""Labels and names that only the forgotten had. They are handled as hashes, as a plan is written to the lake."""

import re
from collections.abc import Collection

import polars as pl

from clipbias.auditing.table import AND, INTERSECTION
from clipbias_storage.datasets import attribute_values, other_columns
from clipbias_storage.items import digest
from clipbias_storage.labels import SEVERAL, tidy
from clipbias_storage.schemas import LABELS

_LONGEST_PHRASE = 8
_WORDS = re.compile(r"\w+")


def group_hash(dataset: str, attribute: str, value: str) -> str:
    return digest(dataset, attribute, value)


def only_theirs(going: pl.DataFrame, survivors: pl.DataFrame) -> set[str]:
    """The `group_hash` of each group that is left with no member, and hashes that `is_mentioned` looks for."""
    hashes = set()
    for (dataset,), theirs in going.group_by("dataset"):
        others = survivors.filter(dataset=dataset)
        for name in dict.fromkeys([*LABELS, INTERSECTION, "person", "path", "caption", *other_columns(theirs)]):
            values = _values(theirs, name).drop_nulls().unique()
            if values.len():
                for value in values.filter(~values.is_in(_values(others, name).implode())):
                    hashes |= {group_hash(dataset, name, value), *_phrase_hashes(dataset, value)}
    return hashes


def is_mentioned(text: str, datasets: Collection[str], hashes: Collection[str]) -> bool:
    words = _WORDS.findall(tidy(text))
    spans = ((start, start + length) for start in range(len(words)) for length in range(1, _LONGEST_PHRASE + 1))
    phrases = {" ".join(words), *(" ".join(words[start:end]) for start, end in spans)}
    return any(digest(dataset, phrase) in hashes for dataset in datasets for phrase in phrases)


def _values(rows: pl.DataFrame, name: str) -> pl.Series:
    if name == INTERSECTION:
        return rows["gender"] + AND + rows["race"]
    if name in ("profession", "person"):
        whole = rows[name].unique()
        return pl.concat([whole, whole.str.split(SEVERAL).explode()])
    if name == "path":
        return rows["path"].str.extract(r"([^/]+?)(?:\.[^./]*)?$")
    return rows[name] if name in (*LABELS, "caption") else attribute_values(rows, name)


def _phrase_hashes(dataset: str, value: str) -> list[str]:
    """A bare number or an initial in a query is not about her."""
    phrase = " ".join(_WORDS.findall(tidy(value)))
    telling = not phrase.replace(" ", "").isdigit() and (len(phrase) > 2 or not phrase.isascii())
    return [digest(dataset, phrase)] * telling
