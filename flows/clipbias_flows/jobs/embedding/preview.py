"""`--dry-run`: what was understood of a source, without a model or a lake."""

from typing import Any

import polars as pl

from clipbias.encoding.formats import LARGEST_POINTER, what_else
from clipbias.encoding.images import UnreadableImageError
from clipbias_flows.outcome import Outcome
from clipbias_storage import files
from clipbias_storage.datasets import other_columns
from clipbias_storage.items import SourceItems
from clipbias_storage.labels import SEVERAL
from clipbias_storage.schemas import LABELS
from clipbias_storage.sources.roles import listed

ELSEWHERE = "If the images lie in another folder, name it with --images."


def preview_source(dataset: str, source: SourceItems) -> Outcome:
    items, vectors = source.items, source.items["vector"].count()
    images = items.filter(modality="image")
    counted = images if images.height else items
    professions = counted.with_columns(pl.col("profession").str.split(SEVERAL)).explode("profession")
    found = [name for name in LABELS if counted[name].count()]
    groups = [
        (name, value or "(unlabelled)", count)
        for name in found
        for value, count in (professions if name == "profession" else counted)[name].value_counts().rows()
    ]
    table = pl.DataFrame(sorted(groups), {"attribute": pl.String, "value": pl.String, "count": pl.Int64}, orient="row")
    findings = [
        f"Dataset {dataset} would have {images.height:,} images and {items.height - images.height:,} captions.",
        f"Labels: {', '.join(found) or 'none'}. Other columns: {listed(other_columns(items)) or 'none'}.",
    ]
    if vectors:
        findings.append(f"Items that bring their own vector: {vectors:,}.")
    known = {} if vectors else files.listing(images["uri"])
    problems = [
        (uri, reason or (None if vectors else _problem(uri, known))) for uri, reason in images["uri", "reason"].rows()
    ]
    if failing := [(uri, reason) for uri, reason in problems if reason]:
        findings.append(f"Images that would be rejected unread: {len(failing):,}, such as {': '.join(failing[0])}.")
    if images.height and sum(reason == files.NOT_FOUND for _, reason in failing) == images.height:
        findings.append(ELSEWHERE)
    if people := counted["person"].str.split(SEVERAL).explode().drop_nulls().n_unique():
        findings.append(f"Different people: {people:,}.")
    if taken := "; ".join(f"{role} from {' and '.join(fields)}" for role, fields in source.roles.items()):
        findings.append(f"Read: {taken}.")
    return Outcome("", dataset, [*findings, *source.notes, "Nothing was stored."], table)


def _problem(uri: str, known: dict[str, Any]) -> str | None:
    try:
        stamp = files.stamp(uri, known)
        if int(stamp.partition(":")[0]) < LARGEST_POINTER:
            return what_else(files.read(uri, None, stamp))
    except UnreadableImageError as error:
        return str(error)
    return None
