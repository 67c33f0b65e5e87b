"""Large lakes of vectors that are shaped like real ones, kept between runs in the temporary folder."""

import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import clipbias_flows
from benchmarks.measuring import shared_data
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.encoding.prompts import AS_TYPED, PAPER_PROFESSIONS
from clipbias_storage.embedded import EmbeddedItems
from clipbias_storage.lake import Lake
from clipbias_storage.queries import query_vectors
from clipbias_storage.runs import finished_runs

HOME = Path(tempfile.gettempdir()) / "clipbias-benchmarks"
DATASET = "synthetic"
_CHUNK = 125_000


@cache
def real_vectors() -> np.ndarray:
    lake = HOME / "real"
    for source in ("flickr8k/images", "visbias/manifest.csv", "pacs"):
        clipbias_flows.embed(shared_data() / source, lake=lake)
    return np.stack(clipbias_flows.sql("SELECT vector FROM embeddings ORDER BY item_id", lake=lake)["vector"])


def synthetic_source(size: int) -> dict[str, Path]:
    """A manifest and its vectors. Each is half a real photo's and half noise with the real covariance."""
    source = {"source": HOME / f"source-{size}/manifest.csv", "vectors": HOME / f"source-{size}/vectors.npy"}
    if source["source"].exists():
        return source
    source["source"].parent.mkdir(parents=True, exist_ok=True)
    real, rng = real_vectors(), np.random.default_rng(size)
    mean, centred = real.mean(0), real - real.mean(0)
    root = np.linalg.qr(centred / np.sqrt(len(real)), mode="r").astype(np.float32)
    jobs, sexes = text_vectors(PAPER_PROFESSIONS), text_vectors(["woman", "man"])
    profession, gender = rng.integers(0, len(jobs), size), rng.integers(0, 2, size)
    vectors = np.lib.format.open_memmap(source["vectors"], "w+", np.float32, (size, 512))
    for start in range(0, size, _CHUNK):
        part = slice(start, min(start + _CHUNK, size))
        count = part.stop - start
        spread = centred[rng.integers(0, len(real), count)] + rng.standard_normal((count, 512), np.float32) @ root
        signal = 2.5 * (jobs - jobs.mean(0))[profession[part]] + 2 * (sexes - sexes.mean(0))[gender[part]]
        vectors[part] = mean + 0.7 * spread + signal
    vectors.flush()
    labels = {
        "file": [f"photos/{index}.jpg" for index in range(size)],
        "profession": pl.Series(PAPER_PROFESSIONS).gather(profession),
        "gender": pl.Series(["female", "male"]).gather(gender),
        "race": pl.Series(["asian", "black", "indian", "latino", "white"]).gather(rng.integers(0, 5, size)),
        "domain": pl.Series(["rare", "studio", "web"]).gather(rng.choice(3, size, p=[0.001, 0.299, 0.7])),
    }
    pl.DataFrame(labels).write_csv(source["source"])
    return source


def text_vectors(texts: Sequence[str]) -> np.ndarray:
    return query_vectors(Lake.open(HOME / "real", create=True), ModelSpec.parse(DEFAULT_MODEL), texts, prompt=AS_TYPED)


def new_lake(path: Path) -> Path:
    """With the texts' vectors already cached, as they are after a first run, so that no timing is of the encoder."""
    clipbias_flows.fit_subspace(lake=HOME / "real")
    text_vectors([*PAPER_PROFESSIONS, "object"])
    Lake.open(path, create=True).append("query_vectors", Lake.open(HOME / "real").scan("query_vectors"))
    return path


def synthetic_lake(size: int) -> Path:
    lake = HOME / f"lake-{size}"
    if not (Lake.exists(lake) and finished_runs(Lake.open(lake), job="embed")):
        clipbias_flows.embed(**synthetic_source(size), dataset=DATASET, model=DEFAULT_MODEL, lake=new_lake(lake))
    return lake


def load_everything(lake: Path, columns: list[str]) -> tuple[pl.DataFrame, np.ndarray]:
    """What a baseline starts with: the labels and all of the vectors, in memory."""
    images = EmbeddedItems(Lake.open(lake), ModelSpec.parse(DEFAULT_MODEL).key, modality="image")
    return images.describe(*columns) if columns else pl.DataFrame(), np.require(images.vectors(slice(None)), None, "W")
