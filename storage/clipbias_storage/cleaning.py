"""From a source's cells to its labels: relabelled, and spelt one way."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import polars as pl

from clipbias.errors import ClipbiasError
from clipbias_storage.labels import PLAIN, SEVERAL, UNLABELLED, label, parse_relabels, spelling, spellings
from clipbias_storage.schemas import LABELS
from clipbias_storage.sources.record import LISTED, Records
from clipbias_storage.sources.roles import listed
from clipbias_storage.spellings import spellings_frame

CLEANED = (*LABELS, "person")
OWN_COLUMNS = (*CLEANED, "parent", "parent_id", "attributes")
"""The last has every other column as JSON, and `person` as it was written."""
DISPUTED = ""
"""Stands for a value that an item's rows or people disagree on."""

_MAY_BE_SEVERAL = ("profession", "person")
_LONGEST_MISSING_WORD = max(map(len, UNLABELLED))
_MOST_NAMED = 8

# A list that was saved in a CSV file, as JSON, Python or NumPy print it.
_ENTRY = r"""'([^']*)'|"([^"]*)"|([0-9.]+)"""
_PRINTED_LIST = re.compile(rf"\[(?:\s*(?>{_ENTRY})\s*+,?)+\]")
# No word has three of Windows-1252's special characters in a row, or a sign such as ³ among its letters.
_GARBLED = re.compile(r"[¡-ÿŒœŠšŸŽžƒˆ˜†‡‰™\u201a-\u201e]{3}|[À-ÿ][¡-©¯±-³µ¶¸¹¼-¿]|[a-z][³¹¿¼¾][a-zà-ÿ]")  # noqa: RUF001
_JSON_ESCAPES = {character: json.dumps(character)[1:-1] for character in (*map(chr, range(32)), '"', "\\")}


class Cleaner:
    """Cleans the rows of one source, and keeps count of what it did."""

    def __init__(self, rules: Sequence[str] = ()) -> None:
        self.relabels = parse_relabels(rules)
        self._rules, self._names = rules, set[str]()
        self._met: dict[str, dict[str, None]] = {name: {} for name in self.relabels}
        self._missing = Counter[tuple[str, str]]()
        self._disputed = Counter[str]()
        self._written: dict[str, set[str]] = {name: set() for name in LABELS}

    def clean(self, records: Records) -> pl.DataFrame:
        """Their rows, with `OWN_COLUMNS`."""
        own, others = {}, {}
        for name, cells in records.columns.items():
            self._names.add(name)
            if name == "person":
                own[name], others[name] = self._people(cells), cells.str.replace_all(LISTED, SEVERAL, literal=True)
            elif name in LABELS:
                own[name] = _each_value(cells, partial(self._label, name))
            else:
                (own if name in ("parent", "parent_id") else others)[name] = self._other(name, cells)
        columns = dict.fromkeys(OWN_COLUMNS, pl.lit(None, pl.String)) | own
        return records.rows.with_columns(**columns | ({"attributes": _as_json(others)} if others else {}))

    def count_disputes(self, items: pl.DataFrame) -> None:
        self._disputed += Counter({name: int((items[name] == DISPUTED).sum()) for name in LABELS})

    def notes(self) -> list[str]:
        notes = []
        if self._missing:
            words = sorted(self._missing, key=lambda key: (key[0] not in CLEANED, -self._missing[key], key))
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

    def _people(self, cells: pl.Series) -> pl.Series:
        """There may be as many as rows, and most are ids that need only their spelling."""
        spelt = spellings(cells)
        plain = cells.str.contains(PLAIN) & ~spelt.is_in(UNLABELLED) & ("person" not in self.relabels)
        rest = _each_value(cells.set(plain.fill_null(False), None), partial(self._label, "person"))
        return spelt.zip_with(plain.fill_null(False), rest)

    def _label(self, name: str, text: str, count: int) -> str | None:
        groups = {self._group(name, entry, count) for entry in self._entries(name, text)} - {""}
        if not groups:
            return None
        return joined(groups) if name in _MAY_BE_SEVERAL else groups.pop() if len(groups) == 1 else DISPUTED

    def _other(self, name: str, cells: pl.Series) -> pl.Series:
        def value(text: str, count: int) -> str | None:
            if self._is_mapped(name, text):
                # Other columns are cleaned when they are used, so a word such as NA needs quotes to stay a group.
                new = self.relabels[name][spelling(text)]
                return new if not new or label(new) else f'"{new}"'
            if text.lower() in UNLABELLED:
                self._missing[name, text] += count
            return text

        cells = cells.str.replace_all(LISTED, ", ", literal=True)
        if name in self.relabels:
            return _each_value(cells, value)
        short = cells.filter(cells.str.len_chars() <= _LONGEST_MISSING_WORD)
        _each_value(short.filter(short.str.to_lowercase().is_in(UNLABELLED)), value)
        return cells

    def _entries(self, name: str, text: str) -> list[str]:
        if spelling(text) in self.relabels.get(name, ()):
            return [text]
        if text.startswith("[") and _PRINTED_LIST.fullmatch(text):
            return ["".join(entry) for entry in re.findall(_ENTRY, text)]
        return (text.replace(SEVERAL, LISTED) if name in _MAY_BE_SEVERAL else text).split(LISTED)

    def _group(self, name: str, text: str, count: int) -> str:
        if self._is_mapped(name, text):
            return self.relabels[name][spelling(text)] or ""
        if name != "person" and _GARBLED.search(text):
            raise ClipbiasError(
                f"The {name} {text!r} looks like text that was read in the wrong encoding. Save the file as CSV UTF-8, "
                "or map the label to itself if it is right."
            )
        if (group := label(text)) is None and spelling(text):
            self._missing[name, text.strip()] += count
        elif name != "person":
            self._written[name].add(text)
        return group or ""

    def _is_mapped(self, name: str, text: str) -> bool:
        if name not in self.relabels:
            return False
        self._met[name][spelling(text)] = None
        return spelling(text) in self.relabels[name]


def joined(values: Iterable[str]) -> str:
    return SEVERAL.join(sorted({entry.strip() for value in values for entry in value.split(SEVERAL)} - {""}))


def _each_value(cells: pl.Series, work: Callable[[str, int], str | None]) -> pl.Series:
    """`work` is given each different text once, in order, and the number of cells that have it."""
    counts = cells.drop_nulls().to_frame("text").group_by("text", maintain_order=True).len()
    results = pl.Series([work(text, count) for text, count in counts.iter_rows()], dtype=pl.String)
    return cells.replace(counts["text"], results)


def _as_json(columns: dict[str, pl.Series]) -> pl.Expr:
    """Just as `json.dumps` writes each row's cells that have a value, as the hashes of forgotten rows rest on that."""
    fields = (
        pl.lit(f'{json.dumps(name, ensure_ascii=False)}: "') + pl.lit(cells).str.replace_many(_JSON_ESCAPES) + '"'
        for name, cells in sorted(columns.items())
    )
    return "{" + pl.concat_str(fields, separator=", ", ignore_nulls=True).replace("", None) + "}"
