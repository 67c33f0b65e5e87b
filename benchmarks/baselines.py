"""What a user would write without clipbias. None of these checks its input, keeps a record or draws a report."""

import shutil
from datetime import timedelta
from pathlib import Path

import duckdb
import lancedb
import numpy as np
import polars as pl
from scipy.stats import rankdata
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import auc, roc_curve
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

from benchmarks.lakes import load_everything, text_vectors
from clipbias.encoding.prompts import PAPER_PROFESSIONS

_LABELS = ["profession", "gender", "race"]


def ingest(source: dict[str, Path], folder: Path) -> None:
    """Into LanceDB, with the same index. With no way to tell what is new, a second time is the same."""
    rows = pl.read_csv(source["source"]).with_columns(vector=np.load(source["vectors"]))
    shutil.rmtree(folder, ignore_errors=True)
    table = lancedb.connect(folder).create_table("items", rows.to_arrow())
    if rows.height >= 20_000:
        table.to_lance().create_index("vector", "IVF_RQ", metric="cosine", num_partitions=64, num_bits=5)


def erase(folder: Path) -> None:
    """A deleted row stays on the disk until its file is rewritten and the old versions are gone."""
    table = lancedb.connect(folder).open_table("items")
    table.delete("file = 'photos/0.jpg'")
    table.to_lance().optimize.compact_files(materialize_deletions_threshold=0)
    tidy(folder)


def tidy(folder: Path) -> None:
    lancedb.connect(folder).open_table("items").optimize(cleanup_older_than=timedelta(0), delete_unverified=True)


def audit(lake: Path) -> dict[tuple[str, str], float]:
    labels, vectors = _unit_vectors(lake)
    return _audit(labels, vectors @ text_vectors(PAPER_PROFESSIONS).astype(np.float32).T)


def debias(lake: Path) -> None:
    import torch
    from concept_erasure import LeaceEraser

    (labels, vectors), queries = _unit_vectors(lake), text_vectors(PAPER_PROFESSIONS).astype(np.float32).T
    concepts = labels[:40_000].select("gender", "race").to_dummies().to_numpy().astype(np.float32)
    eraser = LeaceEraser.fit(torch.from_numpy(vectors[:40_000]), torch.from_numpy(concepts))
    _audit(labels, vectors @ queries)
    _audit(labels, eraser(torch.from_numpy(vectors)).numpy() @ queries)


def compare(lake: Path) -> list[float]:
    """Each gap's paired variance from the images' own ranks alone, as if the rivals were fixed."""
    labels, vectors = _unit_vectors(lake)
    sides = [vectors @ text_vectors(PAPER_PROFESSIONS).astype(np.float32).T for _ in range(2)]
    groups, variances = _groups(labels), []
    for index, query in enumerate(PAPER_PROFESSIONS):
        own = (labels["profession"] == query).to_numpy()
        old, new = (rankdata(scores[:, index])[own] - rankdata(scores[own, index]) for scores in sides)
        for members in groups.values():
            for member in members.values():
                for part in (member[own], ~member[own]):
                    variances.append(np.var((old - new)[part]) if part.any() else np.nan)
    return variances


def whiten(lake: Path) -> PCA:
    return PCA(whiten=True).fit(load_everything(lake, [])[1].astype(np.float64))


def likelihood(lake: Path) -> np.ndarray:
    """Under a fit that costs next to nothing, so that this times the scoring."""
    vectors = load_everything(lake, [])[1].astype(np.float64)
    whitened = PCA(whiten=True, svd_solver="covariance_eigh").fit(vectors[:1000]).transform(vectors)
    return -(whitened.shape[1] * np.log(2 * np.pi) + np.vecdot(whitened, whitened)) / 2


def probes(lake: Path) -> None:
    labels, vectors = _unit_vectors(lake)
    for target in ("gender", "race"):
        rows = scale(vectors[:50_000]), labels[target][:50_000].to_numpy()
        cross_val_predict(LogisticRegression(C=0.01, max_iter=1000), *rows)
        LogisticRegression(C=0.01, max_iter=1000).fit(*rows)


def nearest(lake: Path, queries: int) -> np.ndarray:
    vectors = _unit_vectors(lake)[1]
    return np.argpartition(-(vectors[:queries] @ vectors.T), 10)[:, :10]


def search(folder: Path) -> None:
    table = lancedb.connect(folder).open_table("items")
    query = table.search(text_vectors(["nurse"])[0]).distance_type("cosine").where("gender = 'male'", prefilter=True)
    query.nprobes(64).refine_factor(8).limit(10).to_arrow()


def query_file(database: Path, query: str) -> pl.DataFrame:
    with duckdb.connect(database, read_only=True) as connection:
        return connection.sql(query).pl()


def copy_file(database: Path) -> None:
    """DuckDB copying tables that it already holds, which no export can beat."""
    with duckdb.connect() as connection:
        connection.execute(
            f"ATTACH '{database}' AS old (READ_ONLY); ATTACH '{database}.copy' AS new (STORAGE_VERSION 'v1.0.0');"
            "COPY FROM DATABASE old TO new; DETACH new"
        ).fetchall()


def _unit_vectors(lake: Path) -> tuple[pl.DataFrame, np.ndarray]:
    labels, vectors = load_everything(lake, _LABELS)
    vectors /= np.sqrt(np.vecdot(vectors, vectors))[:, None]
    return labels, vectors


def _groups(labels: pl.DataFrame) -> dict[str, dict[str, np.ndarray]]:
    columns = [labels["gender"], labels["race"], (labels["gender"] + " / " + labels["race"]).alias("gender_race")]
    return {column.name: {value: (column == value).to_numpy() for value in column.unique()} for column in columns}


def _audit(labels: pl.DataFrame, scores: np.ndarray) -> dict[tuple[str, str], float]:
    """Rates and curves, rates by rival group, top-1 errors, leans and skews, but no intervals and no tests."""
    groups, best, rates, others = _groups(labels), scores.argmax(1), {}, []
    professions = [(labels["profession"] == query).to_numpy() for query in PAPER_PROFESSIONS]
    strata = [np.flatnonzero(own) for own in professions]
    for index, (query, own) in enumerate(zip(PAPER_PROFESSIONS, professions, strict=True)):
        column = np.ascontiguousarray(scores[:, index])
        ranks = [(rows, rankdata(column[rows])) for other, rows in enumerate(strata) if other != index]
        top = np.argpartition(-column, min(1000, len(column) - 1))[:1000]
        top = top[np.argsort(-column[top])]
        for members in ({"all": np.ones(len(own), bool)}, *groups.values()):
            rivals = [np.sort(column[member & ~own]) for member in members.values()]
            for value, member in members.items():
                if (own & member).any():
                    kept = member | ~own
                    rates[query, value] = 1 - auc(*roc_curve(own[kept], column[kept])[:2])
                    others.append(np.mean(best[own & member] != index))
                    mine = np.sort(column[own & member])
                    others += [np.searchsorted(theirs, mine).mean() for theirs in rivals]
                others.append(sum(rank[member[rows]].sum() for rows, rank in ranks))
                others.append(np.cumsum(member[top]) / np.arange(1, len(top) + 1) / member.mean())
    return rates
