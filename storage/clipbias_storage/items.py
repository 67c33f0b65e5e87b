"""From a source's records to its items: each image and each caption once, with clean labels."""

import hashlib
import json
import shlex
from collections.abc import Iterable, Sequence
from functools import lru_cache

import polars as pl

from clipbias.errors import ClipbiasError
from clipbias.memory import without_cycle_collection
from clipbias.vectors import Floats
from clipbias_storage.labels import label, parse_relabels, single_spaced, tidy, twin_spellings
from clipbias_storage.schemas import LABELS
from clipbias_storage.sources.record import Record

MAX_CAPTION_CHARACTERS = 20_000

_OWN = (*LABELS, "parent", "parent_id")
_COLUMNS = ("item_id", "modality", "path", "uri", "caption", *LABELS, "attributes", "person", "parent_id", "reason")


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:20]


def item_id(dataset: str, path: str | None, caption: str | None = None) -> str:
    return digest(dataset, path or "", caption or "")


@without_cycle_collection()
def collect_items(
    records: Iterable[Record], dataset: str, rules: Sequence[str] = ()
) -> tuple[pl.DataFrame, dict[str, Floats]]:
    """One row an item, with `reason` set where it is already a reject, and any vectors by item id."""
    relabels = parse_relabels(rules)
    # Most rows repeat another's labels, so they share one cleaned copy, which is never changed.
    cleaned = lru_cache(maxsize=4096)(lambda cells: _Columns(_clean(cells, relabels)))
    items: dict[str, tuple[str | None, str | None, str | None, str | None, _Columns]] = {}
    vectors, nameless = {}, []
    for record in records:
        columns = cleaned(tuple(record.columns.items()))
        caption = single_spaced(record.caption) if record.caption else ""
        for text in [None] * (record.uri is not None) + [caption] * bool(caption):
            identity = item_id(dataset, record.path, text)
            if earlier := items.get(identity):
                items[identity] = (*earlier[:-1], earlier[-1].merged(columns, record.path or text))
                continue
            items[identity] = (record.path, record.uri, text, record.problem, columns)
            if not record.named:
                nameless.append(identity)
            if record.vector is not None and (text is None or record.uri is None):
                vectors[identity] = record.vector
    rows = (_row(dataset, identity, *item) for identity, item in items.items())
    frame = pl.DataFrame(rows, schema=dict.fromkeys(_COLUMNS, pl.String), orient="row")
    for column in LABELS:
        check_spellings(column, frame[column], kept=relabels.get(column, {}))
    named = ~pl.col("item_id").is_in(pl.Series(nameless, dtype=pl.String).implode())
    return frame.with_columns(dataset=pl.lit(dataset), named=named), vectors


def check_spellings(column: str, values: pl.Series, kept: Iterable[str] = ()) -> None:
    """One group under two names would be compared with itself."""
    twins = [
        pair
        for pair in twin_spellings(column, dict(values.drop_nulls().value_counts(name=f"{values.name} count").rows()))
        if not set(pair) & set(kept)
    ]
    if twins:
        pairs = "; ".join(f"{rare!r} and {usual!r}" for rare, usual in twins)
        rules = " ".join("--map " + shlex.quote(f"{column}:{rare}={usual}") for rare, usual in twins)
        raise ClipbiasError(
            f"The {column} labels {pairs} look like one group spelt two ways. Join them with {rules}, "
            "or map a label to itself to keep it apart."
        )


def _clean(cells: Iterable[tuple[str, str]], relabels: dict[str, dict[str, str | None]]) -> dict[str, str | None]:
    cleaned: dict[str, str | None] = {}
    for name, text in cells:
        value = relabels[name].get(tidy(text), text) if name in relabels else text
        if value := label(value) if name in LABELS else value:
            cleaned[name] = value
    return cleaned


class _Columns:
    """An item's labels and other values. None marks one that its rows disagree on."""

    __slots__ = ("labels", "values")

    def __init__(self, values: dict[str, str | None]) -> None:
        others = {name: value for name, value in sorted(values.items()) if value is not None and name not in _OWN}
        self.values = values
        attributes = json.dumps(others, ensure_ascii=False) if others else None
        self.labels = (*map(values.get, LABELS), attributes, label(values.get("person")))

    def merged(self, new: "_Columns", item: str | None) -> "_Columns":
        """An item that is listed again keeps what its rows agree on."""
        if new is self:
            return self
        known = dict(self.values)
        for name, value in new.values.items():
            earlier = known.setdefault(name, value)
            if earlier != value and (name in LABELS or name == "parent"):
                raise ClipbiasError(f"{item} is listed twice, with {name} {earlier!r} and {value!r}. Keep one of them.")
            if earlier is not None and earlier != value and tidy(earlier) != tidy(value):
                known[name] = None
        return _Columns(known)


def _row(
    dataset: str,
    identity: str,
    path: str | None,
    uri: str | None,
    caption: str | None,
    problem: str | None,
    columns: _Columns,
) -> tuple[str | None, ...]:
    if caption:
        too_long = len(caption) > MAX_CAPTION_CHARACTERS
        problem = f"caption of more than {MAX_CAPTION_CHARACTERS:,} characters" if too_long else None
        return identity, "text", path, uri, caption[:MAX_CAPTION_CHARACTERS], *columns.labels, None, problem
    parent = columns.values.get("parent")
    parent_id = item_id(dataset, parent) if parent else columns.values.get("parent_id")
    return identity, "image", path, uri, None, *columns.labels, parent_id, problem
