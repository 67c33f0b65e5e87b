"""The unit of embedding work. A shard only encodes: its run stores the result, so a worker never writes to the lake."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from clipbias.encoding.images import UnreadableImageError
from clipbias.encoding.names import ModelSpec
from clipbias.encoding.pool import EncoderPool
from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats, vector_problem
from clipbias_flows.scheduler import Advance, do_shards
from clipbias_storage import files
from clipbias_storage.embeddings import Embeddings
from clipbias_storage.queries import check_weights
from clipbias_storage.runs import Run

# Some ten seconds of work, which is the most that an interrupted run loses.
_SHARD_ROWS = {"image": 512, "text": 4096}
_INPUTS = {"image": ("uri", "content_hash", "file_stamp"), "text": ("caption",)}


@dataclass(frozen=True)
class Encoded:
    problems: list[str | None]
    """For each input, why it got no vector."""
    vectors: Floats | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    fingerprint: str = ""
    setting: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Encoding:
    pool: tuple[ModelSpec, str, str | None]
    modality: str
    inputs: pl.DataFrame

    @property
    def size(self) -> int:
        return self.inputs.height

    def do(self, advance: Advance) -> Encoded:
        pool, columns = EncoderPool(*self.pool, advance), dict[str, np.ndarray]()
        results: list[Floats | str]
        if self.modality == "image":
            results = pool.images([partial(files.read, *file) for file in self.inputs.iter_rows()])
        else:
            texts = pool.texts(self.inputs["caption"].to_list())
            results, columns = list(texts.vectors), {"token_count": texts.token_counts, "truncated": texts.truncated}
        problems = [result if isinstance(result, str) else vector_problem(result) for result in results]
        good = [result for result, problem in zip(results, problems, strict=True) if problem is None]
        if not good:
            return Encoded(problems)
        arithmetic = pool.encoder.arithmetic(self.modality, pool.precision)
        setting = {"device": str(pool.encoder.device), f"{self.modality}_arithmetic": arithmetic}
        return Encoded(problems, np.stack(good), columns, pool.encoder.fingerprint, setting)


def encode_and_store(run: Run, rows: pl.DataFrame, precision: str, device: str | None) -> dict[str, str]:
    """Returns the reason for each content hash that got no vector."""
    reasons = {}
    for modality, what in (("image", "Embedding images"), ("text", "Embedding captions")):
        parts = list(rows.filter(modality=modality).iter_slices(_SHARD_ROWS[modality]))
        shards = [Encoding((run.model, precision, device), modality, part[list(_INPUTS[modality])]) for part in parts]
        for encoded, part in zip(do_shards(what, shards), parts, strict=True):
            part = part.with_columns(**encoded.columns, problem=pl.Series(encoded.problems, dtype=pl.String))
            for uri, content, problem in part.drop_nulls("problem").select("uri", "content_hash", "problem").rows():
                _check_unreadable_here_too(uri, content, problem)
                reasons[content] = problem
            if encoded.vectors is not None:
                check_weights(run.lake, run.model, encoded.fingerprint)
                Embeddings(run.lake, run.model.key).add(part.filter(pl.col("problem").is_null()), encoded.vectors)
                run.details |= encoded.setting
    return reasons


def _check_unreadable_here_too(uri: str, content_hash: str, problem: str) -> None:
    """A worker that lacks the drive would otherwise turn its share of the images into rejects."""
    if problem.startswith((files.NOT_FOUND, files.CANNOT_BE_READ, files.CHANGED)):
        try:
            files.read(uri, content_hash)
        except UnreadableImageError:
            return
        raise ClipbiasError(
            f"A worker could not use {uri} ({problem}), though it can be read here. "
            "Every worker needs the source at the same path, or on S3."
        )
