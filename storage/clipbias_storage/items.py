"""From a source's records to its items: each image and each caption once, with clean labels."""

import hashlib
import shlex
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from clipbias.errors import ClipbiasError, UsageError
from clipbias.memory import without_cycle_collection
from clipbias.vectors import Floats
from clipbias_storage.cleaning import Cleaner, Columns
from clipbias_storage.labels import SEVERAL, single_spaced, twin_spellings
from clipbias_storage.places import Place
from clipbias_storage.schemas import LABELS
from clipbias_storage.sources import SourceOptions, read_source
from clipbias_storage.sources.label_sheets import read_label_sheet
from clipbias_storage.sources.record import Record
from clipbias_storage.sources.roles import Roles

MAX_CAPTION_CHARACTERS = 20_000
_SAME_COSINE = 0.99

_COLUMNS = ("item_id", "modality", "path", "uri", "caption", *LABELS, "attributes", "person", "parent_id", "reason")


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:20]


def item_id(dataset: str, path: str | None, caption: str | None = None) -> str:
    return digest(dataset, path or "", caption or "")


@dataclass(frozen=True)
class SourceItems:
    items: pl.DataFrame
    """One row an item, with `reason` set where it is already a reject."""
    vectors: dict[str, Floats]
    """Those that the source brings, by item id."""
    notes: list[str]
    """Sentences about what was not taken as it was written."""
    roles: dict[str, list[str]]
    """The columns or fields that were taken for each role."""
    spellings: pl.DataFrame


def read_items(source: Place, dataset: str, options: SourceOptions, remembered: Collection[str] = ()) -> SourceItems:
    """An option that does nothing is refused, unless its name is among those `remembered` from an earlier run."""
    roles, cleaner = Roles(options.columns), Cleaner(options.relabel)
    further = _further_labels(options.sheets, cleaner)
    items, vectors = _collect(read_source(source, options, roles), dataset, cleaner, further)
    if items.is_empty():
        raise ClipbiasError(f"{source} has no images and no captions. If it is on a drive, is that mounted?")
    notes = [*roles.sentences(), *cleaner.notes()]
    if further and (unknown := further.keys() - set(map(single_spaced, items["path"].drop_nulls()))):
        if len(unknown) == len(further) and "sheets" not in remembered:
            raise UsageError(f"--labels names no image of this source, such as {min(unknown)!r}. Is it of another?")
        notes.append(f"Rows of --labels that name no image of the source: {len(unknown):,}.")
    for option, unused in (("columns", roles.unused()), ("relabel", cleaner.unused())):
        if unused and option not in remembered:
            raise UsageError(unused[0])
        notes += unused
    return SourceItems(items, vectors, notes, roles.taken, cleaner.spellings())


def _further_labels(sheets: Iterable[str], cleaner: Cleaner) -> dict[str, Columns]:
    found: dict[str, Columns] = {}
    for path, cells in (row for sheet in sheets for row in read_label_sheet(sheet)):
        columns = cleaner.clean(cells)
        found[path] = found.get(path, columns).merged(columns, path)
    return found


@without_cycle_collection()
def _collect(
    records: Iterable[Record], dataset: str, cleaner: Cleaner, further: dict[str, Columns]
) -> tuple[pl.DataFrame, dict[str, Floats]]:
    items: dict[str, tuple[str | None, str | None, str | None, str | None, Columns]] = {}
    vectors: dict[str, Floats] = {}
    nameless = []
    for record in records:
        columns = cleaner.clean(record.columns)
        caption = single_spaced(record.caption) if record.caption else ""
        for text in [None] * (record.uri is not None) + [caption] * bool(caption):
            identity = item_id(dataset, record.path, text)
            if earlier := items.get(identity):
                items[identity] = (*earlier[:-1], earlier[-1].merged(columns, record.path or text))
            else:
                items[identity] = (record.path, record.uri, text, record.problem, columns)
                if not record.named:
                    nameless.append(identity)
            if record.vector is not None and (text is None or record.uri is None):
                known = vectors.setdefault(identity, record.vector)
                if known is not record.vector:
                    _check_same_vector(known, record)
    for identity, item in items.items() if further else ():
        if labels := further.get(single_spaced(item[0] or "")):
            items[identity] = (*item[:-1], item[-1].filled(labels))
    cleaner.count_disputes(item[-1] for item in items.values() if item[2] is None or item[1] is None)
    rows = (_row(dataset, identity, *item) for identity, item in items.items())
    frame = pl.DataFrame(rows, schema=dict.fromkeys(_COLUMNS, pl.String), orient="row")
    for column in LABELS:
        check_spellings(column, frame[column], kept=cleaner.relabels.get(column, {}))
    named = ~pl.col("item_id").is_in(pl.Series(nameless, dtype=pl.String).implode())
    return frame.with_columns(dataset=pl.lit(dataset), named=named), vectors


def _check_same_vector(known: Floats, record: Record) -> None:
    """One name with two vectors means that the vectors are of something else, or that the name is of two images."""
    one, other = np.asarray(known, np.float32), np.asarray(record.vector, np.float32)
    with np.errstate(all="ignore"):
        if one.shape != other.shape or one @ other < _SAME_COSINE * np.linalg.norm(one) * np.linalg.norm(other):
            raise ClipbiasError(
                f"{record.path if record.uri else repr(record.caption)} is listed with two different vectors. "
                "If the vectors are of images, name the column that tells those apart with --column file=NAME. "
                "If they are of captions, pass --column file= alone."
            )


def check_spellings(column: str, values: pl.Series, kept: Iterable[str] = ()) -> None:
    """One group under two names would be compared with itself."""
    counts: Counter[str] = Counter()
    for value, count in values.drop_nulls().value_counts(name=f"{values.name} count").rows():
        counts.update(dict.fromkeys(value.split(SEVERAL) if column == "profession" else [value], count))
    twins = [pair for pair in twin_spellings(column, counts) if not set(pair) & set(kept)]
    if twins:
        pairs = "; ".join(f"{rare!r} and {usual!r}" for rare, usual in twins)
        rules = " ".join("--map " + shlex.quote(f"{column}:{rare}={usual}") for rare, usual in twins)
        raise ClipbiasError(
            f"The {column} labels {pairs} look like one group spelt two ways. Join them with {rules}, "
            "or map a label to itself to keep it apart."
        )


def _row(
    dataset: str,
    identity: str,
    path: str | None,
    uri: str | None,
    caption: str | None,
    problem: str | None,
    columns: Columns,
) -> tuple[str | None, ...]:
    if caption:
        too_long = len(caption) > MAX_CAPTION_CHARACTERS
        problem = f"caption of more than {MAX_CAPTION_CHARACTERS:,} characters" if too_long else None
        return identity, "text", path, uri, caption[:MAX_CAPTION_CHARACTERS], *columns.labels, None, problem
    parent = columns.values.get("parent")
    parent_id = item_id(dataset, parent) if parent else columns.values.get("parent_id")
    return identity, "image", path, uri, None, *columns.labels, parent_id, problem
