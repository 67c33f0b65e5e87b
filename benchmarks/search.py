"""Filtered search through the Python call, against exact search over vectors that are already in memory."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import clipbias_flows
from benchmarks.lakes import DATASET, load_everything, synthetic_lake
from benchmarks.measuring import Wait, header, row, seconds, shared_data
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias_storage.lake import Lake
from clipbias_storage.queries import query_vectors

TARGETS = {
    "": 5,
    "gender = 'female'": 1,
    "profession = 'nurse'": 1,
    "race = 'black' AND domain = 'studio' AND gender = 'male'": 1,
    "profession = 'nurse' AND race = 'black'": 1,
    "domain = 'rare'": 1,
}
_LEAST_RECALL = 0.95


def warm_search(size: int = 1_000_000) -> Iterator[Wait]:
    """The median over a query log. Each text has been searched for before, so both sides have its vector at hand."""
    lake, texts = synthetic_lake(size), pl.read_csv(shared_data() / "queries/log.csv")["query"].to_list()[::2]
    queries = query_vectors(Lake.open(lake), ModelSpec.parse(DEFAULT_MODEL), texts).astype(np.float32)
    labels, vectors = load_everything(lake, ["item_id", "gender", "profession", "race", "domain"])
    vectors /= np.sqrt(np.vecdot(vectors, vectors))[:, None]
    for condition, target in TARGETS.items():
        kept = labels.with_row_index().sql(f"SELECT index FROM self WHERE {condition or 'true'}")["index"].to_numpy()
        search = partial(_search, lake, condition or None)
        first = seconds(partial(search, texts[0]))
        remark = f"a filter's first search takes {first:.2f} s"
        if not condition:
            unmet = np.median(_timed(search, texts[1:])[0])
            remark = f"a process's first search takes {first:.2f} s, and its first for each text {1000 * unmet:.0f} ms"
        (ours, found), (theirs, exact) = _timed(search, texts), _timed(partial(_scan, vectors, kept), list(queries))
        pairs = zip(found, exact, strict=True)
        recall = np.mean([one["item_id"].is_in(labels["item_id"][rows].implode()).mean() for one, rows in pairs])
        assert recall >= _LEAST_RECALL, f"recall@10 is {recall:.3f} under {condition!r}"
        title = f"warm search of {size:,} vectors" + f", filtered to {len(kept) / size:.1%}" * bool(condition)
        remark = f"recall@10 {recall:.3f}; slowest {1000 * max(ours):.1f} ms; {remark}"
        yield Wait(title, float(np.median(ours)), "NumPy in memory", float(np.median(theirs)), target, remark)


def _search(lake: Path, condition: str | None, text: str) -> pl.DataFrame:
    return clipbias_flows.search(text=text, where=condition, dataset=DATASET, lake=lake)


def _scan(vectors: np.ndarray, kept: np.ndarray, query: np.ndarray) -> np.ndarray:
    scores = vectors[kept] @ query if len(kept) < len(vectors) / 8 else vectors @ query
    return kept[np.argpartition(-(scores if len(scores) == len(kept) else scores[kept]), 10)[:10]]


def _timed(work: Callable, queries: list) -> tuple[list[float], list]:
    time.sleep(0.3)  # BLAS's threads go on spinning for a while after the other side's turn.
    times, results = [], []
    for query in queries:
        times.append(seconds(lambda query=query: results.append(work(query))))
    return times, results


def main() -> None:
    header("search", "ms", "NumPy ms", "x NumPy", "")
    for wait in warm_search():
        row(wait.title, 1000 * wait.ours, 1000 * wait.theirs, wait.theirs / wait.ours, wait.remark)
