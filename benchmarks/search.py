"""Filtered text search through the Python call, against exact search over vectors that are already in memory."""

import statistics
import time

import numpy as np

import clipbias_flows
from benchmarks.lakes import DATASET, load_everything, synthetic_lake
from benchmarks.measuring import header, row, seconds
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.encoding.prompts import AS_TYPED
from clipbias_storage.lake import Lake
from clipbias_storage.queries import query_vectors

TEXTS = ["dog", "a child on a swing", "guitar", "snow", "nurse", "carpenter", "ceo", "giraffe", "surfer", "red car"]
FILTERS = ["true", "gender = 'female'", "profession = 'nurse' AND race = 'black'", "domain = 'rare'"]


def main() -> None:
    lake = synthetic_lake(1_000_000)
    queries = query_vectors(Lake.open(lake), ModelSpec.parse(DEFAULT_MODEL), TEXTS, prompt=AS_TYPED).astype(np.float32)
    labels, vectors = load_everything(lake, ["item_id", "gender", "profession", "race", "domain"])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    header("filter", "rows kept", "first ms", "warm ms", "slowest ms", "recall@10", "NumPy ms", "x NumPy")
    for condition in FILTERS:
        kept = labels.with_row_index().sql(f"SELECT index FROM self WHERE {condition}")["index"].to_numpy()
        first = seconds(lambda c=condition: clipbias_flows.search(text=TEXTS[0], where=c, dataset=DATASET, lake=lake))
        ours, theirs, recall = [], [], []
        for text in TEXTS:
            start = time.perf_counter()
            found = clipbias_flows.search(text=text, where=condition, dataset=DATASET, lake=lake)
            ours.append(time.perf_counter() - start)
            recall.append(set(found["item_id"]))
        for index, query in enumerate(queries):
            start = time.perf_counter()
            scores = vectors[kept] @ query if len(kept) < len(vectors) / 8 else (vectors @ query)[kept]
            exact = kept[np.argpartition(-scores, 10)[:10]]
            theirs.append(time.perf_counter() - start)
            recall[index] = len(recall[index] & set(labels["item_id"].gather(exact))) / 10
        warm, baseline = statistics.median(ours), statistics.median(theirs)
        times = (1000 * value for value in (first, warm, max(ours)))
        row(
            f"`{condition}`",
            f"{len(kept) / len(vectors):.1%}",
            *times,
            statistics.mean(recall),
            1000 * baseline,
            baseline / warm,
        )
    fresh = [seconds(lambda: clipbias_flows.search(text=f"tram {time.time_ns() % 997}", lake=lake)) for _ in range(4)]
    print(
        f"\nA text that the lake has not seen takes {1000 * statistics.median(fresh[1:]):.0f} ms with the model loaded."
    )
