"""Query vectors, cached in the lake so that auditing stored images needs no model."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats, unit
from clipbias_storage.lake import Lake

MAX_QUERY_TOKENS = 64
"""Leaves room for the longest template within CLIP's 77 tokens."""
_QUERIES_PER_COMMIT = 64


def query_vectors(
    lake: Lake, model: ModelSpec, queries: Sequence[str], device: str | None = None, *, templates: bool = True
) -> Floats:
    """Unit vectors (queries, d). They are always made in float32, so no figure depends on the cache."""
    key = model.key if templates else f"{model.key} bare"
    stored = lake.read("query_vectors", encoder=key).filter(pl.col("query").is_in(queries))
    vectors = dict(stored.select("query", "vector").iter_rows())
    missing = sorted(set(queries) - set(vectors))
    for start in range(0, len(missing), _QUERIES_PER_COMMIT):
        part = missing[start : start + _QUERIES_PER_COMMIT]
        fresh = _encode(lake, model, part, device, templates)
        with suppress(OSError):  # Someone who may only read the lake can still search it.
            lake.append("query_vectors", [pl.DataFrame({"encoder": key, "query": part, "vector": fresh.tolist()})])
        vectors |= dict(zip(part, fresh, strict=True))
    return unit(np.array([vectors[query] for query in queries]))


def check_weights(lake: Lake, model: ModelSpec, fingerprint: str) -> None:
    """Refuse a model whose name has come to stand for other weights than those behind the stored vectors."""
    if (known := lake.read("encoders", encoder=model.key)).is_empty():
        lake.append("encoders", [pl.DataFrame({"encoder": [model.key], "fingerprint": fingerprint})])
        known = lake.read("encoders", encoder=model.key)
    if known["fingerprint"][0] != fingerprint:
        raise ClipbiasError(
            f"The weights of {model.name} have changed since this lake first used them, and their "
            "vectors cannot be mixed. Use a new lake, or name a local copy of the weights."
        )


def _encode(lake: Lake, model: ModelSpec, queries: list[str], device: str | None, templates: bool) -> Floats:
    from clipbias.encoding import prompts
    from clipbias.encoding.pool import EncoderPool

    pool = EncoderPool(model, "float32", device)
    _, lengths, _ = pool.encoder.tokenize(queries)
    if lengths.max() > MAX_QUERY_TOKENS:
        longest = queries[int(lengths.argmax())]
        raise ClipbiasError(f"The query {longest[:40]!r}... is over {MAX_QUERY_TOKENS} tokens long. Shorten it.")
    check_weights(lake, model, pool.encoder.fingerprint)
    if templates:
        vectors = prompts.query_vectors(queries, lambda texts: pool.texts(texts).vectors)
    else:
        vectors = pool.texts(queries).vectors
    if not np.isfinite(vectors).all():
        raise ClipbiasError(f"{model.name} gave a query a vector that is not finite. Check its weights.")
    return vectors
