"""What `embed` says that it did."""

import polars as pl

from clipbias_storage.runs import Run
from clipbias_storage.schemas import LABELS

_NAMED = 6


def counts(run: Run) -> list[str]:
    counted = run.details
    findings = [
        f"Dataset {run.dataset} has {counted['items']:,} items under {run.model.name}: "
        f"{counted['encoded']:,} encoded, {counted['reused']:,} reused."
    ]
    if counted["rejected"]:
        findings.append(f"Inputs left out: {counted['rejected']:,}. The `rejects` view says why.")
    if counted["truncated"]:
        findings.append(f"Captions cut to the model's length: {counted['truncated']:,}. See `truncated` in `items`.")
    return findings


def held_back(count: int) -> str:
    return (
        f"New pictures held back, as each stands where a forgotten one did: {count:,}. "
        "If one shows someone else, let it in with: clipbias embed SOURCE --admit PATH"
    )


def left(items: pl.DataFrame) -> str:
    """Losses that fall on one group change its figures."""
    images = items.filter(modality="image")
    counted, groups = images if images.height else items, []
    for name in (name for name in LABELS if counted[name].count()):
        sizes = counted[name].fill_null("unlabelled").value_counts().sort(["count", name], descending=[True, False])
        named = [f"{count:,} {value}" for value, count in sizes.head(_NAMED).iter_rows()]
        groups.append(f" By {name}: {', '.join(named)}{' and others' * (sizes.height > _NAMED)}.")
    kinds = {"images": images.height, "captions": items.height - images.height}
    numbers = " and ".join(f"{count:,} of its {kind}" for kind, count in kinds.items() if count)
    return f"Items that left the dataset: {numbers}.{''.join(groups)}"


def conflicts(items: pl.DataFrame) -> list[str]:
    copies = items.filter(pl.col("modality") == "image", pl.col("content_key").hash().is_duplicated())
    copies = copies.drop_nulls("content_key")
    findings = []
    for name in ("gender", "race", "profession"):
        disputed = copies.drop_nulls(name).filter(pl.col(name).n_unique().over("content_key") > 1)
        if disputed.height:
            first = disputed.filter(content_key=disputed["content_key"][0]).unique(name, maintain_order=True)
            files = " and ".join(f"{path} ({value})" for path, value in first.select("path", name).head(2).iter_rows())
            findings.append(
                f"Pictures that are listed under conflicting {name} labels: {disputed['content_key'].n_unique():,}. "
                f"For example, {files} are one photo."
            )
    return findings
