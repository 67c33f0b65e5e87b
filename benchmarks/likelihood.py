"""Fitting and scoring stored vectors, against loading them into scikit-learn's PCA whitening."""

import statistics
from pathlib import Path

import numpy as np

from benchmarks.lakes import DATASET, load_everything, synthetic_lake
from benchmarks.measuring import header, isolated, row

ROUNDS = 3


def main() -> None:
    header("vectors", "seconds", "peak GB", "scikit-learn seconds", "peak GB", "x scikit-learn")
    for size in (100_000, 1_000_000):
        lake = synthetic_lake(size)
        rounds = [(*isolated(_ours, lake), *isolated(_scikit_learn, lake)) for _ in range(ROUNDS)]
        figures = [statistics.median(column) for column in zip(*rounds, strict=True)]
        row(f"{size:,}", *figures, figures[2] / figures[0])


def _ours(lake: Path) -> None:
    """This also checks the fit, stores every value and writes two reports."""
    from clipbias_flows import fit_whitening, likelihood

    fit_whitening(dataset=DATASET, name="benchmark", lake=lake)
    likelihood(dataset=DATASET, fit="benchmark", lake=lake)


def _scikit_learn(lake: Path) -> np.ndarray:
    from sklearn.decomposition import PCA

    whitened = PCA(whiten=True).fit_transform(load_everything(lake, [])[1].astype(np.float64))
    return -(whitened.shape[1] * np.log(2 * np.pi) + np.vecdot(whitened, whitened)) / 2
