"""Sets of words that differ in one attribute only."""

import json
import re
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from clipbias.errors import ClipbiasError

_NAME_PAIRS = 250


@dataclass(frozen=True)
class WordSets:
    sets: tuple[tuple[str, ...], ...]
    components: int
    """How many principal components are removed."""

    @property
    def words(self) -> list[str]:
        return [word for words in self.sets for word in words]


def _sets(text: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(words.split("/")) for words in text.split())


# Bolukbasi et al. (2016) and Manzini et al. (2019).
DEFAULT_WORDS = {
    "gender": WordSets(
        _sets(
            "woman/man girl/boy she/he mother/father daughter/son gal/guy female/male her/his herself/himself mary/john"
        ),
        components=1,
    ),
    "race": WordSets(
        _sets(
            "black/caucasian/asian african/caucasian/asian black/white/asian "
            "africa/america/asia africa/america/china africa/europe/asia"
        ),
        components=2,
    ),
}


def with_names(race: WordSets, path: Path) -> WordSets:
    """Add seeded pairs of names from two different groups of BOLD's `race_prompt.json` (Dhamala et al., 2021)."""
    try:
        groups = [sorted(names.keys()) for _, names in sorted(json.loads(path.read_bytes()).items()) if names]
    except (ValueError, AttributeError):
        groups = []
    if len(groups) < 2:
        raise ClipbiasError(
            f"{path.name} is not like BOLD's race_prompt.json: two or more groups, each keyed by names."
        )
    rng = np.random.default_rng(0)
    pairs = [
        tuple(str(rng.choice(groups[group])).replace("_", " ").lower() for group in rng.choice(len(groups), 2, False))
        for _ in range(_NAME_PAIRS)
    ]
    return replace(race, sets=(*race.sets, *pairs))


def read_word_sets(path: Path) -> dict[str, WordSets]:
    """A TOML file with a table for each attribute: `words`, a list of pairs or larger sets, and `components`."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ClipbiasError(f"{path.name} is not TOML in UTF-8: {error}.") from None
    if not document:
        raise ClipbiasError(f"{path.name} is empty. It needs a table such as [age], with `words`.")
    return {
        re.sub(r"\W+", "_", name.strip().lower()): _word_sets(f"[{name}] in {path.name}", table)
        for name, table in document.items()
    }


def _word_sets(where: str, table: object) -> WordSets:
    sets = table.get("words") if isinstance(table, dict) else None
    if not (isinstance(table, dict) and isinstance(sets, list) and sets and all(map(_is_set, sets))):
        raise ClipbiasError(f'{where} needs sets of two or more different words, like words = [["young", "old"]].')
    if unknown := set(table) - {"words", "components"}:
        raise ClipbiasError(f"{where} has the unknown key {min(unknown)!r}. Use words and components.")
    components, most = table.get("components", 1), sum(len(words) - 1 for words in sets)
    if type(components) is not int or not 1 <= components <= most:
        raise ClipbiasError(f"{where} has components = {components!r}, and its words allow 1 to {most}.")
    return WordSets(tuple(tuple(" ".join(word.lower().split()) for word in words) for words in sets), components)


def _is_set(words: object) -> bool:
    texts = isinstance(words, list) and all(isinstance(word, str) and word.strip() for word in words)
    return texts and isinstance(words, list) and len({word.strip().lower() for word in words}) == len(words) > 1
