"""Query vectors, cached in the lake so that auditing stored images needs no model."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from clipbias.encoding import prompts
from clipbias.encoding.names import ModelSpec
from clipbias.encoding.prompts import AS_TYPED, IMAGENET, check_prompt
from clipbias.errors import ClipbiasError, UsageError
from clipbias.vectors import Floats, unit
from clipbias_storage.lake import Lake
from clipbias_storage.schemas import TABLES
from clipbias_storage.tables import conform

_TEXTS_PER_COMMIT = 5000
_SCHEMA = TABLES["query_vectors"]


def query_vectors(
    lake: Lake,
    model: ModelSpec,
    queries: Sequence[str],
    device: str | None = None,
    *,
    prompt: str = AS_TYPED,
    cut: bool = False,
) -> Floats:
    """Unit vectors (queries, d). They are always made in float32, so no figure depends on the cache.

    A query that is longer than the model reads is refused, or else `cut` as a search engine would cut it.
    """
    vectors = known_vectors(lake, model, queries, prompt)
    if missing := sorted(set(queries) - set(vectors)):
        if model.is_external:
            others = f" and {len(missing) - 1:,} more" * (len(missing) > 1)
            raise ClipbiasError(
                f"{model.name} has no vector for the query {missing[0]!r}{others}. "
                "Give each one in a table with `query` and `vector`: clipbias audit --queries FILE"
            )
        step = _TEXTS_PER_COMMIT // len(prompts.templates_of(prompt))
        for part in (missing[start : start + step] for start in range(0, len(missing), step)):
            fresh = _encode(lake, model, part, device, prompt, cut)
            with suppress(OSError):  # Someone who may only read the lake can still search it.
                lake.append("query_vectors", [_rows(model, prompt, part, fresh)])
            vectors |= dict(zip(part, fresh, strict=True))
    return unit(np.array([vectors[query] for query in queries]))


def known_vectors(lake: Lake, model: ModelSpec, queries: Sequence[str], prompt: str = AS_TYPED) -> dict[str, Floats]:
    """The vectors that the lake already has of these queries."""
    check_prompt(prompt)
    if model.is_external and prompt != AS_TYPED:
        raise UsageError(
            f"This puts words into templates, which needs the model itself. {model.name} has only the vectors "
            "that you bring, and uses those as they are."
        )
    wanted, vectors = pl.Series(list(queries), dtype=pl.String).implode(), dict[str, Floats]()
    only = {"query": queries[0]} if len(queries) == 1 else {}  # A search need not read a whole log's vectors.
    for stored in lake.scan("query_vectors", ["query", "vector"], encoder=_key(model, prompt), **only):
        if (found := stored.filter(pl.col("query").is_in(wanted))).height:
            rows = found["vector"].explode().to_numpy().reshape(found.height, -1)
            vectors.update(zip(found["query"].to_list(), rows, strict=True))
    return vectors


def bring_vectors(lake: Lake, model: ModelSpec, queries: Sequence[str], vectors: Floats) -> None:
    """Keep an external model's query vectors, so that later searches, fixes and SQL find them by their text."""
    known, vectors = known_vectors(lake, model, queries), np.asarray(vectors, np.float32)
    new = [row for row, query in enumerate(queries) if not np.array_equal(known.get(query, ()), vectors[row])]
    if new:
        rows = _rows(model, AS_TYPED, [queries[row] for row in new], vectors[new]).unique("query", keep="last")
        with lake.outside_runs("query_vectors"):
            merge = lake.ensure_table("query_vectors", _SCHEMA).merge_insert(["encoder", "query"])
            merge.when_matched_update_all().when_not_matched_insert_all().execute(conform(rows, _SCHEMA))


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


def _key(model: ModelSpec, prompt: str) -> str:
    return model.key + {IMAGENET: "", AS_TYPED: " bare"}.get(prompt, f" {prompt}")


def _rows(model: ModelSpec, prompt: str, queries: Sequence[str], vectors: Floats) -> pl.DataFrame:
    return pl.DataFrame({"encoder": _key(model, prompt), "query": queries, "vector": pl.Series(vectors).arr.to_list()})


def _encode(lake: Lake, model: ModelSpec, queries: list[str], device: str | None, prompt: str, cut: bool) -> Floats:
    from clipbias.encoding.pool import EncoderPool

    pool = EncoderPool(model, "float32", device)
    check_weights(lake, model, pool.encoder.fingerprint)

    def encode(texts: list[str]) -> Floats:
        encoded = pool.texts(texts)
        if encoded.truncated.any() and not cut:
            query = queries[int(encoded.truncated.argmax()) * len(queries) // len(texts)]
            raise ClipbiasError(
                f"The query {query[:40]!r}... is over {pool.encoder.context_length} tokens long"
                f"{' with its template' * (prompt != AS_TYPED)}, the most that {model.name} reads. Shorten it."
            )
        return encoded.vectors

    with np.errstate(invalid="ignore"):
        vectors = prompts.query_vectors(queries, encode, prompt)
    if not np.isfinite(vectors).all():
        raise ClipbiasError(f"{model.name} gave a query a vector that is not finite. Check its weights.")
    return vectors
