"""The unit of embedding work: encode some rows and store them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from clipbias.encoding.names import ModelSpec
from clipbias.encoding.pool import EncoderPool
from clipbias.vectors import Floats, vector_problem
from clipbias_storage import files
from clipbias_storage.embeddings import Embeddings
from clipbias_storage.lake import Lake
from clipbias_storage.queries import check_weights

# Some ten seconds of work, which is the most that an interrupted run loses.
_SHARD_ROWS = {"image": 512, "text": 4096}


@dataclass(frozen=True)
class Shard:
    lake: Lake
    model: ModelSpec
    precision: str
    device: str | None
    rows: pl.DataFrame
    """All of one modality."""


@dataclass(frozen=True)
class ShardReport:
    reasons: dict[str, str]
    """Why a content hash got no vector."""
    setting: dict[str, str] = field(default_factory=dict)


def plan_shards(whole: Shard) -> list[Shard]:
    if whole.rows.is_empty():
        return []
    return [replace(whole, rows=rows) for rows in whole.rows.iter_slices(_SHARD_ROWS[whole.rows["modality"][0]])]


def embed_shard(shard: Shard, on_progress: Callable[[int], None]) -> ShardReport:
    pool = EncoderPool(shard.model, shard.precision, shard.device, on_progress)
    rows, modality = shard.rows, shard.rows["modality"][0]
    results: list[Floats | str]
    if modality == "image":
        results = pool.images([partial(files.read, *file) for file in rows.select("uri", "content_hash").iter_rows()])
    else:
        texts = pool.texts(rows["caption"].to_list())
        rows = rows.with_columns(token_count=texts.token_counts, truncated=texts.truncated)
        results = list(texts.vectors)
    problems = [result if isinstance(result, str) else vector_problem(result) for result in results]
    reasons = {content: problem for content, problem in zip(rows["content_hash"], problems, strict=True) if problem}
    good = [index for index, problem in enumerate(problems) if problem is None]
    if not good:
        return ShardReport(reasons)
    check_weights(shard.lake, pool)
    Embeddings(shard.lake, shard.model.key).add(rows[good], np.stack([results[index] for index in good]))
    arithmetic = pool.encoder.tower(modality, shard.precision).arithmetic
    return ShardReport(reasons, {"device": str(pool.encoder.device), f"{modality}_arithmetic": arithmetic})
