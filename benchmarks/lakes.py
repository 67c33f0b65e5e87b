"""Large lakes of vectors that are shaped like real ones, kept between runs in the temporary folder."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import clipbias_flows
from benchmarks.measuring import shared_data
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.encoding.prompts import PAPER_PROFESSIONS
from clipbias_storage.embeddings import Embeddings
from clipbias_storage.lake import Lake
from clipbias_storage.queries import query_vectors
from clipbias_storage.runs import Run, finished_runs
from clipbias_storage.search import keep_indexed

HOME = Path(tempfile.gettempdir()) / "clipbias-benchmarks"
DATASET = "synthetic"
_CHUNK = 125_000


@cache
def real_vectors() -> np.ndarray:
    lake = HOME / "real"
    for source in ("flickr8k/images", "visbias/manifest.csv", "pacs"):
        clipbias_flows.embed(shared_data() / source, lake=lake)
    return np.stack(clipbias_flows.sql("SELECT vector FROM embeddings ORDER BY item_id", lake=lake)["vector"])


def synthetic_lake(size: int) -> Path:
    """Each vector is half a real photo's and half noise with the real covariance, nudged towards its labels."""
    lake, model = Lake.open(HOME / f"lake-{size}", create=True), ModelSpec.parse(DEFAULT_MODEL)
    if finished_runs(lake, job="embed"):
        return lake.path
    real, rng = real_vectors(), np.random.default_rng(size)
    mean, centred = real.mean(0), real - real.mean(0)
    root = np.linalg.qr(centred / np.sqrt(len(real)), mode="r").astype(np.float32)
    jobs = query_vectors(lake, model, PAPER_PROFESSIONS)
    sexes = query_vectors(lake, model, ["woman", "man"])
    profession, gender = rng.integers(0, len(jobs), size), rng.integers(0, 2, size)
    ids = pl.Series([f"{value:020x}" for value in rng.integers(0, 2**62, size)])
    rows = pl.DataFrame({"row_id": ids, "item_id": ids, "content_hash": ids + "0" * 12, "path": ids + ".jpg"})
    rows = rows.with_columns(
        uri="/photos/" + pl.col("path"),
        profession=pl.Series(PAPER_PROFESSIONS).gather(profession),
        gender=pl.Series(["female", "male"]).gather(gender),
        race=pl.Series(["asian", "black", "indian", "latino", "white"]).gather(rng.integers(0, 5, size)),
        domain=pl.Series(["rare", "studio", "web"]).gather(rng.choice(3, size, p=[0.001, 0.299, 0.7])),
        **{
            name: pl.lit(value)
            for name, value in {"dataset": DATASET, "modality": "image", "precision": "auto"}.items()
        },
        **{name: pl.lit(None, pl.String) for name in ("file_stamp", "parent_id", "attributes")},
        model=pl.lit(DEFAULT_MODEL),
    )
    embeddings, run = Embeddings(lake, model.key), Run(lake, "embed", model, DATASET, {}, "/photos")
    run.items_run_id = run.id
    with run.recorded():
        for start in range(0, size, _CHUNK):
            part = slice(start, min(start + _CHUNK, size))
            count = part.stop - start
            spread = centred[rng.integers(0, len(real), count)] + rng.standard_normal((count, 512), np.float32) @ root
            signal = 2.5 * (jobs - jobs.mean(0))[profession[part]] + 2 * (sexes - sexes.mean(0))[gender[part]]
            embeddings.add(rows[part], (mean + 0.7 * spread + signal).astype(np.float32))
        embeddings.publish(DATASET, rows)
        keep_indexed(embeddings)
    return lake.path


def load_everything(lake: Path, columns: list[str]) -> tuple[pl.DataFrame, np.ndarray]:
    """What a baseline starts with: the labels and all of the vectors, in memory."""
    table = Embeddings(Lake.open(lake), ModelSpec.parse(DEFAULT_MODEL).key).table.to_table([*columns, "vector"])
    vectors = np.concatenate([chunk.flatten().to_numpy() for chunk in table["vector"].chunks])
    return pl.DataFrame(table.select(columns)), vectors.reshape(len(table), -1)
