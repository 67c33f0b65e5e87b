"""A log of 10,000 embedded queries against 100,000 images, beside a loop of NumPy and scikit-learn."""

import shutil

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import clipbias_flows
from benchmarks.lakes import HOME
from benchmarks.measuring import command, header, row, seconds
from clipbias.encoding.prompts import PAPER_PROFESSIONS
from clipbias.queries.controls import CONTROL_QUERIES

IMAGES, QUERIES, LOOPED, MODEL = 100_000, 10_000, 25, "external:random"
GROUPS = {"gender": ["female", "male"], "race": ["asian", "black", "indian", "latino", "white"]}


def main() -> None:
    folder, rng = HOME / "screening", np.random.default_rng(0)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    columns = GROUPS | {"profession": PAPER_PROFESSIONS}
    labels = pl.DataFrame({name: rng.choice(values, IMAGES) for name, values in columns.items()})
    labels.with_columns(file=pl.format("{}.jpg", pl.int_range(IMAGES))).write_csv(folder / "labels.csv")
    images, queries = (
        rng.standard_normal((count, 512), np.float32) for count in (IMAGES, QUERIES + len(CONTROL_QUERIES))
    )
    images[:, 0] += 4 * (labels["gender"] == "female").to_numpy()
    np.save(folder / "images.npy", images)
    texts = [*(f"query {index}" for index in range(QUERIES)), *CONTROL_QUERIES]
    pl.DataFrame({"query": texts, "vector": queries}).write_parquet(folder / "log.parquet")
    clipbias_flows.embed(folder / "labels.csv", vectors=folder / "images.npy", model=MODEL, lake=folder / "lake")

    ours = command("audit", "--model", MODEL, "--queries", folder / "log.parquet", "--lake", folder / "lake")
    images /= np.linalg.norm(images, axis=1, keepdims=True)
    members = [(labels[name] == value).to_numpy() for name, values in GROUPS.items() for value in values][1:]
    loop = seconds(lambda: [_one_query(images @ query, members) for query in queries[:LOOPED]]) * QUERIES / LOOPED
    header("queries", "images", "seconds", "peak GB", "loop, seconds", "share of the loop's time")
    row(f"{QUERIES:,}", f"{IMAGES:,}", ours.seconds, ours.gigabytes, loop, f"{ours.seconds / loop:.1%}")
    print(f"\nThe loop is timed on {LOOPED} queries. It has no intersections, professions, controls or intervals.")


def _one_query(scores: np.ndarray, members: list[np.ndarray]) -> list[tuple[float, float]]:
    top = np.argpartition(-scores, 20)[:20]
    return [(roc_auc_score(member, scores) - 0.5, member[top].mean()) for member in members]
