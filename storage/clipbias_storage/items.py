"""From a source's records to its items: each image and each caption once, with clean labels."""

import hashlib
import shlex
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage import merging
from clipbias_storage.cleaning import DISPUTED, Cleaner
from clipbias_storage.files import sha256_of_each
from clipbias_storage.labels import SEVERAL, all_single_spaced, twin_spellings
from clipbias_storage.places import Place
from clipbias_storage.schemas import LABELS
from clipbias_storage.sources import SourceOptions, read_source
from clipbias_storage.sources.label_sheets import read_label_sheet
from clipbias_storage.sources.record import Record, Records, gathered
from clipbias_storage.sources.roles import Roles
from clipbias_storage.sources.vectors import BroughtVectors

MAX_CAPTION_CHARACTERS = 20_000
_ID_LENGTH = 20
_SAME_COSINE = 0.99
_COMPARED_ROWS = 4096

_IMAGE = pl.col("caption").is_null()


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:_ID_LENGTH]


def item_id(dataset: str, path: str | None, caption: str | None = None) -> str:
    return digest(dataset, path or "", caption or "")


def item_ids(dataset: str, paths: pl.Series, captions: pl.Series | None = None) -> pl.Series:
    """The `item_id` of each."""
    texts = f"{dataset}\0" + paths.fill_null("") + "\0" + ("" if captions is None else captions.fill_null(""))
    return sha256_of_each(texts, _ID_LENGTH).alias("item_id")


@dataclass(frozen=True)
class SourceItems:
    items: pl.DataFrame
    """One row an item, with `reason` set where it is already a reject, and `vector` where the source brings one."""
    vectors: BroughtVectors
    notes: list[str]
    """Sentences about what was not taken as it was written."""
    roles: dict[str, list[str]]
    """The columns or fields that were taken for each role."""
    spellings: pl.DataFrame


def read_items(source: Place, dataset: str, options: SourceOptions, remembered: Collection[str] = ()) -> SourceItems:
    """An option that does nothing is refused, unless its name is among those `remembered` from an earlier run."""
    roles, cleaner = Roles(options.columns), Cleaner(options.relabel)
    further = _further_labels(options.sheets, cleaner)
    vectors = BroughtVectors()
    parts = [_listed(records, dataset, cleaner, vectors) for records in read_source(source, options, roles)]
    if not any(part.height for part in parts):
        raise ClipbiasError(f"{source} has no images and no captions. If it is on a drive, is that mounted?")
    items = _each_once(pl.concat(parts, how="diagonal"), vectors)
    items = merging.fill_in(items, further) if further else items
    cleaner.count_disputes(items.select(*LABELS, counted=_IMAGE | pl.col("uri").is_null()).filter("counted"))
    items = _finished(items, dataset)
    for column in LABELS:
        check_spellings(column, items[column], kept=cleaner.relabels.get(column, {}))
    notes = [*roles.sentences(), *cleaner.notes()]
    if further and (unknown := further.keys() - set(all_single_spaced(items["path"]))):
        if len(unknown) == len(further) and "sheets" not in remembered:
            raise UsageError(f"--labels names no image of this source, such as {min(unknown)!r}. Is it of another?")
        notes.append(f"Rows of --labels that name no image of the source: {len(unknown):,}.")
    for option, unused in (("columns", roles.unused()), ("relabel", cleaner.unused())):
        if unused and option not in remembered:
            raise UsageError(unused[0])
        notes += unused
    return SourceItems(items, vectors, notes, roles.taken, cleaner.spellings())


def _further_labels(sheets: Iterable[str], cleaner: Cleaner) -> dict[str, merging.Values]:
    records = (Record(path, columns=cells) for sheet in sheets for path, cells in read_label_sheet(sheet))
    parts = map(cleaner.clean, gathered(records))
    return merging.merged_by(
        row for part in parts for row in zip(part["path"], part["path"], merging.values_of(part), strict=True)
    )


def _listed(records: Records, dataset: str, cleaner: Cleaner, vectors: BroughtVectors) -> pl.DataFrame:
    """A row for each record's image, and then one for each of its captions."""
    rows = cleaner.clean(records).with_row_index("row")
    if records.vectors:
        rows = rows.with_columns(pl.col("vector") + vectors.add(records.vectors))
    images = rows.drop("captions").drop_nulls("uri").with_columns(caption=pl.lit(None, pl.String))
    texts = rows.filter(pl.col("captions").list.len() > 0).explode("captions").rename({"captions": "caption"})
    texts = texts.with_columns(all_single_spaced(texts["caption"]), pl.when(pl.col("uri").is_null()).then("vector"))
    texts = texts.filter(pl.col("caption") != "").select(images.columns)
    rows = pl.concat([images, texts]).sort("row", maintain_order=True) if texts.height else images
    return rows.drop("row").with_columns(item_ids(dataset, rows["path"], rows["caption"]))


def _each_once(rows: pl.DataFrame, vectors: BroughtVectors) -> pl.DataFrame:
    if rows["item_id"].hash().n_unique() == rows.height:
        return rows
    rows = rows.with_columns(other="vector", vector=pl.col("vector").first(ignore_nulls=True).over("item_id"))
    for part in rows.filter(pl.col("other") != pl.col("vector")).iter_slices(_COMPARED_ROWS):
        _check_same_vectors(part, vectors)
    return merging.merge_repeats(rows.drop("other"))


def _check_same_vectors(rows: pl.DataFrame, vectors: BroughtVectors) -> None:
    """One name with two vectors means that the vectors are of something else, or that the name is of two images."""
    one, other = (vectors.take(rows[name].to_numpy()) for name in ("vector", "other"))
    with np.errstate(all="ignore"):
        differ = np.vecdot(one, other) < _SAME_COSINE * np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    if differ.any():
        path, uri, caption = rows.select("path", "uri", "caption").row(int(differ.argmax()))
        raise ClipbiasError(
            f"{path if uri else repr(caption)} is listed with two different vectors. "
            "If the vectors are of images, name the column that tells those apart with --column file=NAME. "
            "If they are of captions, pass --column file= alone."
        )


def _finished(items: pl.DataFrame, dataset: str) -> pl.DataFrame:
    """Columns that need no change are not copied."""
    disputed = [name for name in (*LABELS, "parent_id") if (items[name] == DISPUTED).any()]
    items = items.with_columns(pl.col(disputed).replace(DISPUTED, None), modality=pl.lit("image"), reason="problem")
    if items["parent"].count():
        made = items["parent"].is_not_null().arg_true()
        items = items.with_columns(items["parent_id"].clone().scatter(made, item_ids(dataset, items["parent"][made])))
    if items["caption"].count():
        too_long = pl.col("caption").str.len_chars() > MAX_CAPTION_CHARACTERS
        problem = pl.lit(f"caption of more than {MAX_CAPTION_CHARACTERS:,} characters")
        items = items.with_columns(
            pl.col("caption").str.head(MAX_CAPTION_CHARACTERS),
            pl.when(_IMAGE).then("parent_id"),
            modality=pl.when(_IMAGE).then("modality").otherwise(pl.lit("text")),
            reason=pl.when(_IMAGE).then("reason").when(too_long).then(problem),
        )
    return items.drop("parent", "problem").with_columns(dataset=pl.lit(dataset))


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
