"""From a row's cells to its labels: relabelled, spelt one way, and joined with the other rows of its image."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

import polars as pl

from clipbias.errors import ClipbiasError
from clipbias_storage.labels import SEVERAL, UNLABELLED, label, parse_relabels, spelling
from clipbias_storage.schemas import LABELS
from clipbias_storage.sources.record import LISTED
from clipbias_storage.sources.roles import listed
from clipbias_storage.spellings import spellings_frame

_CLEANED = (*LABELS, "person")
_PERSON = "person, cleaned"
"""`attributes` has the column too, as it was written."""
_MAY_BE_SEVERAL = ("profession", "person", _PERSON)
_NOT_ATTRIBUTES = {*LABELS, _PERSON, "parent", "parent_id"}
_LONGEST_MISSING_WORD = max(map(len, UNLABELLED))
_MOST_NAMED = 8

# A list that was saved in a CSV file, as JSON, Python or NumPy print it.
_ENTRY = r"""'([^']*)'|"([^"]*)"|([0-9.]+)"""
_PRINTED_LIST = re.compile(rf"\[(?:\s*(?>{_ENTRY})\s*+,?)+\]")
# No word has three of Windows-1252's special characters in a row, or a sign such as ³ among its letters.
_GARBLED = re.compile(r"[¡-ÿŒœŠšŸŽžƒˆ˜†‡‰™\u201a-\u201e]{3}|[À-ÿ][¡-©¯±-³µ¶¸¹¼-¿]|[a-z][³¹¿¼¾][a-zà-ÿ]")  # noqa: RUF001
_as_json = json.JSONEncoder(ensure_ascii=False).encode


class Columns:
    """An item's labels and other values. None marks one that its rows disagree on."""

    __slots__ = ("labels", "missing", "values")

    def __init__(self, values: dict[str, str | None], missing: tuple[tuple[str, str], ...] = ()) -> None:
        others = {
            name: value for name, value in sorted(values.items()) if value is not None and name not in _NOT_ATTRIBUTES
        }
        self.values, self.missing = values, missing
        self.labels = (*map(values.get, LABELS), _as_json(others) if others else None, values.get(_PERSON))

    def merged(self, new: "Columns", item: str | None) -> "Columns":
        """An item that is listed again has each row's professions and people, and whatever else its rows agree on."""
        if new is self:
            return self
        known = dict(self.values)
        for name, value in new.values.items():
            earlier = known.setdefault(name, value)
            if earlier is None or earlier == value:
                continue
            if name == "parent":
                raise ClipbiasError(f"{item} is listed twice, with {name} {earlier!r} and {value!r}. Keep one of them.")
            if value and name in _MAY_BE_SEVERAL:
                known[name] = _joined([earlier, value])
            elif value is None or spelling(earlier) != spelling(value):
                known[name] = None
        return self if known == self.values else Columns(known)

    def filled(self, further: "Columns") -> "Columns":
        """With those of the `further` values that it has no label for."""
        own = {name: value for name, value in self.values.items() if value and (name in _CLEANED or label(value))}
        return Columns(self.values | further.values | own)


class Cleaner:
    """Cleans each row of one source, and keeps count of what it did."""

    def __init__(self, rules: Sequence[str] = ()) -> None:
        self.relabels = parse_relabels(rules)
        self._rules, self._names = rules, set[str]()
        self._met: dict[str, dict[str, None]] = {name: {} for name in self.relabels}
        self._missing = Counter[tuple[str, str]]()
        self._disputed = Counter[str]()
        self._written: dict[str, set[str]] = {name: set() for name in LABELS}
        self._last_row: dict[str, str] | None = None
        # Most rows repeat another's labels, so they share one cleaned copy, which is never changed.
        self._cached = lru_cache(maxsize=4096)(self._clean)

    def clean(self, cells: dict[str, str]) -> Columns:
        columns = self._cached(tuple(cells.items()))
        if columns.missing and cells is not self._last_row:  # A row comes once for each of its captions.
            self._missing.update(columns.missing)
        self._last_row = cells
        return columns

    def count_disputes(self, items: Iterable[Columns]) -> None:
        for columns in items:
            if None in columns.values.values():
                self._disputed.update(name for name in LABELS if columns.values.get(name, "") is None)

    def notes(self) -> list[str]:
        notes = []
        if self._missing:
            words = sorted(self._missing, key=lambda key: (key[0] not in _CLEANED, -self._missing[key], key))
            counts = [f"{self._missing[name, word]:,} `{word}` in {name}" for name, word in words[:_MOST_NAMED]]
            if others := sum(self._missing[key] for key in words[_MOST_NAMED:]):
                counts.append(f"{others:,} others")
            rule = shlex.quote("{0}:{1}={1}".format(*words[0]))
            notes.append(
                f"Cells read as unlabelled: {', '.join(counts)}. If one names a group, keep it with --map {rule}."
            )
        if self._disputed:
            counts = [f"{count:,} in {name}" for name, count in self._disputed.items()]
            notes.append(
                f"Items whose rows or people differ in a label, and are unlabelled there: {', '.join(counts)}."
            )
        return notes

    def spellings(self) -> pl.DataFrame:
        """How each label was written, in a cell or in the rule that renamed it."""
        cells = [(name, spelling(text), text) for name, texts in self._written.items() for text in texts]
        for rule in self._rules:
            [(name, renamed)] = parse_relabels([rule]).items()
            if renamed.keys() & self._met[name].keys():
                cells += [(name, new, rule.partition("=")[2]) for new in renamed.values() if new]
        return spellings_frame(cells)

    def unused(self) -> list[str]:
        """A sentence for each rule that met no cell."""
        sentences = []
        for rule in self._rules:
            [(name, [old])] = parse_relabels([rule]).items()
            if name not in self._names:
                found = f"no column {name!r} has values (found: {listed(sorted(self._names)) or 'none'})"
            elif old not in self._met[name]:
                found = f"no {name} is {old!r} (found: {listed(self._met[name])})"
            else:
                continue
            sentences.append(f"--map {shlex.quote(rule)} matches nothing: {found}. Correct it, or leave it out.")
        return sentences

    def _clean(self, cells: tuple[tuple[str, str], ...]) -> Columns:
        values: dict[str, str | None] = {}
        missing: list[tuple[str, str]] = []
        for name, text in cells:
            self._names.add(name)
            if name in _CLEANED:
                groups = {self._group(name, entry, missing) for entry in self._entries(name, text)} - {""}
                if name == "person":
                    values[name] = text.replace(LISTED, SEVERAL)
                if groups and name in _MAY_BE_SEVERAL:
                    values[_PERSON if name == "person" else name] = _joined(groups)
                elif groups:
                    values[name] = groups.pop() if len(groups) == 1 else None
                continue
            text = text.replace(LISTED, ", ")
            if self._is_mapped(name, text):
                # Other columns are cleaned when they are used, so a word such as NA needs quotes to stay a group.
                if new := self.relabels[name][spelling(text)]:
                    values[name] = new if label(new) else f'"{new}"'
            elif text:
                values[name] = text
                if len(text) <= _LONGEST_MISSING_WORD and text.lower() in UNLABELLED:
                    missing.append((name, text))
        return Columns(values, tuple(missing))

    def _entries(self, name: str, text: str) -> list[str]:
        if spelling(text) in self.relabels.get(name, ()):
            return [text]
        if text.startswith("[") and _PRINTED_LIST.fullmatch(text):
            return ["".join(entry) for entry in re.findall(_ENTRY, text)]
        return (text.replace(SEVERAL, LISTED) if name in _MAY_BE_SEVERAL else text).split(LISTED)

    def _group(self, name: str, text: str, missing: list[tuple[str, str]]) -> str:
        if self._is_mapped(name, text):
            return self.relabels[name][spelling(text)] or ""
        if name != "person" and _GARBLED.search(text):
            raise ClipbiasError(
                f"The {name} {text!r} looks like text that was read in the wrong encoding. Save the file as CSV UTF-8, "
                "or map the label to itself if it is right."
            )
        if (group := label(text)) is None and spelling(text):
            missing.append((name, text.strip()))
        elif name != "person":
            self._written[name].add(text)
        return group or ""

    def _is_mapped(self, name: str, text: str) -> bool:
        if name not in self.relabels:
            return False
        self._met[name][spelling(text)] = None
        return spelling(text) in self.relabels[name]


def _joined(values: Iterable[str]) -> str:
    return SEVERAL.join(sorted({entry.strip() for value in values for entry in value.split(SEVERAL)} - {""}))
