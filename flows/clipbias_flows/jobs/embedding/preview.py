"""`--dry-run`: what was understood of a source, without a model or a lake."""

from typing import Any

import polars as pl

from clipbias.encoding.images import UnreadableImageError
from clipbias_flows.outcome import Outcome
from clipbias_storage import files
from clipbias_storage.coverage import count_coverage
from clipbias_storage.datasets import other_columns
from clipbias_storage.items import SourceItems
from clipbias_storage.schemas import LABELS


def preview_source(dataset: str, source: SourceItems) -> Outcome:
    outcome = preview(dataset, source.items, len(source.vectors))
    taken = "; ".join(f"{role} from {' and '.join(fields[:5])}" for role, fields in source.roles.items())
    outcome.findings[-1:-1] = [f"Read: {taken}."] * bool(taken) + source.notes
    return outcome


def preview(dataset: str, items: pl.DataFrame, vectors: int) -> Outcome:
    images = items.filter(modality="image")
    counted = images if images.height else items
    found = [name for name in LABELS if counted[name].count()]
    groups = count_coverage(counted, counted.clear()).filter(pl.col("attribute").is_in(found))
    table = groups.select("attribute", pl.col("value").fill_null("(unlabelled)"), count="embedded").sort(
        "attribute", "value"
    )
    findings = [
        f"Dataset {dataset} would have {images.height:,} images and {items.height - images.height:,} captions.",
        f"Labels: {', '.join(found) or 'none'}. Other columns: {', '.join(other_columns(items)) or 'none'}.",
    ]
    if vectors:
        findings.append(f"Items that bring their own vector: {vectors:,}.")
    listed = {} if vectors else files.listing(images["uri"])
    problems = [
        (uri, reason or (None if vectors else _problem(uri, listed))) for uri, reason in images["uri", "reason"].rows()
    ]
    if failing := [(uri, reason) for uri, reason in problems if reason]:
        findings.append(f"Images that would be rejected unread: {len(failing):,}, such as {': '.join(failing[0])}.")
    return Outcome("", dataset, [*findings, "Nothing was stored."], table)


def _problem(uri: str, listed: dict[str, Any]) -> str | None:
    try:
        files.stamp(uri, listed)
    except UnreadableImageError as error:
        return str(error)
    return None
