"""From a source's records to its items: each image and each caption once, with clean labels."""

import hashlib
import json
import shlex
from collections.abc import Iterable, Sequence

import polars as pl

from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats
from clipbias_storage.labels import label, parse_relabels, single_spaced, tidy, twin_spellings
from clipbias_storage.schemas import LABELS
from clipbias_storage.sources.record import Record

MAX_CAPTION_CHARACTERS = 20_000

_COLUMNS = ("item_id", "modality", "path", "uri", "caption", *LABELS, "attributes", "parent_id", "reason")


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:20]


def item_id(dataset: str, path: str | None, caption: str | None = None) -> str:
    return digest(dataset, path or "", caption or "")


def collect_items(
    records: Iterable[Record], dataset: str, rules: Sequence[str] = ()
) -> tuple[pl.DataFrame, dict[str, Floats]]:
    """One row an item, with `reason` set where it is already a reject, and any vectors by item id."""
    relabels = parse_relabels(rules)
    items: dict[tuple[str | None, str | None], tuple[Record, dict[str, str | None]]] = {}
    for record in records:
        columns = _clean(record.columns, relabels)
        caption = single_spaced(record.caption or "")
        keys = [(record.path, None)] * (record.uri is not None) + [(record.path, caption)] * bool(caption)
        key: tuple[str | None, str | None]
        for key in keys:
            _merge(items.setdefault(key, (record, {}))[1], columns, key)
    rows = [_row(dataset, record, caption, columns) for (_, caption), (record, columns) in items.items()]
    frame = pl.DataFrame(rows, schema=dict.fromkeys(_COLUMNS, pl.String), orient="row")
    for column in LABELS:
        check_spellings(column, frame[column], kept=relabels.get(column, {}))
    vectors = {
        row[0] or "": record.vector
        for row, ((_, caption), (record, _)) in zip(rows, items.items(), strict=True)
        if record.vector is not None and (caption is None or record.uri is None)
    }
    return frame.with_columns(dataset=pl.lit(dataset)), vectors


def check_spellings(column: str, values: pl.Series, kept: Iterable[str] = ()) -> None:
    """One group under two names would be compared with itself."""
    twins = [pair for pair in twin_spellings(column, values.drop_nulls()) if not set(pair) & set(kept)]
    if twins:
        pairs = "; ".join(f"{rare!r} and {usual!r}" for rare, usual in twins)
        rules = " ".join("--map " + shlex.quote(f"{column}:{rare}={usual}") for rare, usual in twins)
        raise ClipbiasError(
            f"The {column} labels {pairs} look like one group spelt two ways. Join them with {rules}, "
            "or map a label to itself to keep it apart."
        )


def _clean(columns: dict[str, str], relabels: dict[str, dict[str, str | None]]) -> dict[str, str]:
    cleaned = {}
    for name, text in columns.items():
        value = relabels[name].get(tidy(text), text) if name in relabels else text
        if value := label(value) if name in LABELS else value:
            cleaned[name] = value
    return cleaned


def _merge(known: dict[str, str | None], new: dict[str, str], key: tuple[str | None, str | None]) -> None:
    """An item that is listed again keeps what its rows agree on."""
    for name, value in new.items():
        earlier = known.setdefault(name, value)
        if earlier != value and (name in LABELS or name == "parent"):
            raise ClipbiasError(
                f"{key[0] or key[1]} is listed twice, with {name} {earlier!r} and {value!r}. Keep one of them."
            )
        if earlier is not None and earlier != value and tidy(earlier) != tidy(value):
            known[name] = None


def _row(dataset: str, record: Record, caption: str | None, columns: dict[str, str | None]) -> tuple[str | None, ...]:
    identity = item_id(dataset, record.path, caption)
    labels = [columns.pop(name, None) for name in LABELS]
    parent, parent_id = columns.pop("parent", None), columns.pop("parent_id", None)
    problem = record.problem
    if caption:
        parent = parent_id = None
        too_long = len(caption) > MAX_CAPTION_CHARACTERS
        problem = f"caption of more than {MAX_CAPTION_CHARACTERS:,} characters" if too_long else None
        caption = caption[:MAX_CAPTION_CHARACTERS]
    others = {name: value for name, value in sorted(columns.items()) if value is not None}
    return (
        identity,
        "text" if caption else "image",
        record.path,
        record.uri,
        caption,
        *labels,
        json.dumps(others, ensure_ascii=False) if others else None,
        item_id(dataset, parent) if parent else parent_id,
        problem,
    )
