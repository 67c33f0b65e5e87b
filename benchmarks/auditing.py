"""The SQL macros on a million images, and the memory of an audit with many groups and queries."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import clipbias_flows
from benchmarks.measuring import header, isolated, row, seconds
from clipbias.auditing.units import Units
from clipbias.encoding.names import ModelSpec
from clipbias_storage.lake import Lake
from clipbias_storage.queries import bring_vectors
from clipbias_storage.runs import Run

_MODEL = "external:benchmark"
_SLICES = ("query = 'job 0'", "domain = 'studio'", "true")
_MACROS = ("misrank_rates_by", "misrank_gaps_by", "query_lean_by", "roc_curves_by")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        wide(Path(folder))
        macros(Path(folder) / "scores")


def wide(folder: Path, images: int = 10_000, queries: int = 140, groups: int = 100) -> None:
    rng, lake = np.random.default_rng(0), Lake.open(folder / "wide", create=True)
    texts, profession = rng.normal(size=(queries, 512)), rng.integers(0, queries, images)
    np.save(folder / "vectors.npy", (rng.normal(size=(images, 512)) + 0.1 * texts[profession]).astype(np.float32))
    labels = {"file": range(images), "profession": profession, "shop": rng.integers(0, groups, images)}
    named = pl.DataFrame(labels).with_columns(
        file=pl.format("{}.jpg", "file"), profession=pl.format("job {}", "profession")
    )
    named.write_csv(folder / "manifest.csv")
    common = {"model": _MODEL, "lake": lake.uri}
    clipbias_flows.embed(folder / "manifest.csv", vectors=folder / "vectors.npy", **common)
    bring_vectors(lake, ModelSpec.parse(_MODEL), [f"job {index}" for index in range(queries)], texts)
    cost = isolated(partial(clipbias_flows.audit, attributes=["shop"], explain=False, **common), keep=False)
    header("audit", "seconds", "peak GB")
    row(f"{groups} groups and {queries} queries on {images:,} images", cost.seconds, cost.gigabytes)


def macros(lake: Path, images: int = 1_000_000, queries: int = 14) -> None:
    """Beside reading the same slice's scores, which any query of it must do."""
    _store_scores(Lake.open(lake, create=True), images, queries)
    header("slice", "rows", "reading it", *(f"`{macro}`" for macro in _MACROS))
    with clipbias_flows.connect(lake, run=None) as connection:
        connection.execute("SET enable_progress_bar = false")
        for condition in _SLICES:
            reading = f"SELECT count(*), max(hash(score, relevant, unit, gender)) FROM roc_inputs WHERE {condition}"
            asked = [reading, *(f"FROM {macro}(gender, slice := {condition})" for macro in _MACROS)]
            times = [seconds(lambda query=query: connection.sql(query).pl()) for query in asked]
            row(f"`{condition}`", f"{connection.sql(reading).fetchall()[0][0]:,}", *times)


def _store_scores(lake: Lake, images: int, queries: int) -> None:
    """As an audit stores them. One image in ten shares its unit, and one in ten is of the studio."""
    rng, names = np.random.default_rng(0), pl.Series([f"job {index}" for index in range(queries)])
    profession = rng.integers(0, queries, images)
    scores = rng.standard_normal((images, queries), np.float32) + 2 * np.eye(queries, dtype=np.float32)[profession]
    rows = {
        "scores": pl.Series(scores, dtype=pl.Array(pl.Float32, queries)),
        "profession": names.gather(profession),
        "gender": pl.Series(["female", "male"]).gather(rng.integers(0, 2, images)),
        "domain": pl.Series(["studio", "web"]).gather(rng.integers(0, 10, images).clip(max=1)),
        "unit": Units.of(rng.integers(0, 10 * images, images)).keys,
    }
    with Run(lake, "audit", ModelSpec.parse(_MODEL), None, {}).recorded() as run:
        run.write("scores", pl.DataFrame(rows), method="none")
        run.write("audited_queries", names.to_frame("query").with_row_index("position"), method="none")
