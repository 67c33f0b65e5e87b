"""Whether whitened vectors are as white and as normal as the likelihood assumes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from clipbias.cores import side_by_side
from clipbias.likelihood.moments import Moments
from clipbias.likelihood.whitening import Whitening
from clipbias.vectors import Floats

PICTURE_SIDE = 64
_BLOCK = 250
_SMALLEST_BLOCK = 20
_MOST_BLOCKS = 8
_ANDERSON_CRITICAL = 0.752  # At 5%, with the mean and the variance estimated.
_DAGOSTINO_CRITICAL = 5.9915  # At 5%: chi-square with two degrees of freedom.
_LENGTH_BINS = 40

Row = dict[str, Any]


@dataclass(frozen=True)
class Diagnostics:
    summary: Row
    covariances: dict[str, Floats]
    """The top-left corner of the correlation matrix: raw, whitened, and whitened on held-out rows."""
    lengths: list[Row]


def diagnose(whitening: Whitening, moments: Moments, rest: Whitening, held_out: Floats, lengths: Floats) -> Diagnostics:
    """`moments` and `whitening` are of all the rows, and `rest` was fitted without the `held_out` vectors.

    `lengths` are those of whitened held-out rows. Such rows never look white: their covariance has its own sampling
    noise, and so has the fit. So their diagonal score stands beside what Gaussian data of the same size scores.
    """

    def measured() -> tuple[Floats, tuple[float | None, float | None]]:
        covariance = rest.matrix.T @ Moments.of(held_out).covariance @ rest.matrix
        return covariance, normality_pass_rates(rest.whiten(held_out[: _BLOCK * _MOST_BLOCKS]))

    whitened = whitening.matrix.T @ moments.covariance @ whitening.matrix
    (fresh, (anderson, dagostino)), gaussian = side_by_side(
        measured, lambda: _gaussian_covariance(whitening, whitened.diagonal(), rest)
    )
    covariances = {"raw": moments.covariance, "whitened": whitened, "held_out": fresh}
    summary = {f"diagonal_{name}": diagonal_score(covariance) for name, covariance in covariances.items()} | {
        "diagonal_gaussian": diagonal_score(gaussian),
        "held_out_rows": len(held_out),
        "anderson_pass_rate": anderson,
        "dagostino_pass_rate": dagostino,
        "length_mean": float(lengths.mean()),
        "length_deviation": float(lengths.std()),
        "theory_length_mean": (mean := _chi_mean(whitening.dim)),
        "theory_length_deviation": float(np.sqrt(whitening.dim - mean**2)),
    }
    corners = {name: _correlation(covariance[:PICTURE_SIDE, :PICTURE_SIDE]) for name, covariance in covariances.items()}
    return Diagnostics(summary, corners, _length_histogram(lengths, whitening.dim))


def diagonal_score(covariance: Floats) -> float:
    """The diagonal's share of a covariance's absolute sum: 1 for uncorrelated features."""
    return float(np.abs(covariance.diagonal()).sum() / max(np.abs(covariance).sum(), 1e-300))


def normality_pass_rates(whitened: Floats) -> tuple[float | None, float | None]:
    """The shares of Anderson-Darling and D'Agostino-Pearson tests passed at 5%; Gaussian data passes 95%.

    Each feature is tested in blocks of 250 rows, as any real data fails a large enough test.
    """
    size = min(len(whitened), _BLOCK)
    if size < _SMALLEST_BLOCK:
        return None, None
    count = min(len(whitened) // size, _MOST_BLOCKS)
    # Taking every count-th row keeps neighbours, such as one image's captions, in different blocks.
    blocks = np.ascontiguousarray(whitened[: count * size].reshape(size, -1).T)
    passes = anderson_darling(blocks) < _ANDERSON_CRITICAL / (1 + 0.75 / size + 2.25 / size**2)
    return float(passes.mean()), float((dagostino_pearson(blocks) < _DAGOSTINO_CRITICAL).mean())


def anderson_darling(samples: Floats) -> Floats:
    """The statistic of each row. SciPy's takes one sample at a time."""
    size = samples.shape[1]
    z = np.sort((samples - samples.mean(1, keepdims=True)) / samples.std(1, ddof=1, keepdims=True))
    weights = (2 * np.arange(size) + 1) / size
    # The smaller tail is exact, and gives the larger one in half the time.
    tail = special.ndtr(-np.abs(z)).clip(1e-300)
    small, large = np.log(tail), np.log1p(-tail)
    return -size - np.where(z < 0, small, large) @ weights - np.where(z < 0, large, small) @ weights[::-1]


def dagostino_pearson(samples: Floats) -> Floats:
    """The statistic of each row. Importing SciPy's takes longer than a small fit does."""
    n = samples.shape[1]
    z = (samples - samples.mean(1, keepdims=True)) / samples.std(1, keepdims=True)
    squares = z * z
    skew = (squares * z).mean(1) * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    shape = np.sqrt(6 * (n**2 + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9)) - 2) - 1
    skew_score = np.arcsinh(skew * np.sqrt((shape - 1) / 2)) / np.sqrt(np.log(shape) / 2)
    spread = np.sqrt(24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5)))
    kurtosis = ((squares * squares).mean(1) - 3 * (n - 1) / (n + 1)) / spread
    tilt = 6 * (n**2 - 5 * n + 2) / ((n + 7) * (n + 9)) * np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    a = 6 + 8 / tilt * (2 / tilt + np.sqrt(1 + 4 / tilt**2))
    kurtosis_score = (1 - 2 / (9 * a) - np.cbrt((1 - 2 / a) / (1 + kurtosis * np.sqrt(2 / (a - 4))))) * np.sqrt(4.5 * a)
    return skew_score**2 + kurtosis_score**2


def _gaussian_covariance(whitening: Whitening, variances: Floats, rest: Whitening) -> Floats:
    """Repeat the trial fit and its check on Gaussian rows that have, all together, the very scatter of the real ones.

    Given that scatter, Gaussian rows are distributed alike whatever their true covariance, so it need not be guessed.
    `variances` are those of the real rows under `whitening`.
    """
    rng, rank = np.random.default_rng(0), min(whitening.dim, whitening.count - 1)
    axes = whitening.matrix / np.square(whitening.matrix).sum(0)
    root = (axes * np.sqrt(whitening.count * variances.clip(0)))[:, :rank]
    # The scatter has three parts: within the fitted rows, within the held-out ones, and between their means.
    held_out = whitening.count - rest.count
    parts = [_scatter_root(rng, rank, freedom) for freedom in (rest.count - 1, held_out - 1, 1)]
    to_real = np.linalg.solve(np.linalg.cholesky(sum(part @ part.T for part in parts), upper=True), root.T).T
    fitted, moments = to_real @ parts[0], Moments(len(root))
    moments.count, moments.scatter = rest.count, fitted @ fitted.T
    fresh = Whitening.from_moments(moments, rest.shrinkage).matrix.T @ (to_real @ parts[1])
    return fresh @ fresh.T / held_out


def _scatter_root(rng: np.random.Generator, dim: int, rows: int) -> Floats:
    """R, where R R' is the scatter of so many standard normal rows. Bartlett's decomposition draws any number."""
    if rows < dim:
        return rng.normal(size=(dim, rows))
    return np.tril(rng.normal(size=(dim, dim)), -1) + np.diag(np.sqrt(rng.chisquare(rows - np.arange(dim))))


def _correlation(covariance: Floats) -> Floats:
    deviations = np.sqrt(covariance.diagonal().clip(1e-12 * covariance.diagonal().max() + 1e-300))
    return covariance / np.outer(deviations, deviations)


def _chi_mean(dim: int) -> float:
    return float(np.sqrt(2) * np.exp(special.gammaln((dim + 1) / 2) - special.gammaln(dim / 2)))


def _length_histogram(lengths: Floats, dim: int) -> list[Row]:
    low, high = np.quantile(lengths, [0.002, 0.998])
    edges = np.linspace(max(min(low, np.sqrt(dim) - 3), 0), max(high, np.sqrt(dim) + 3), _LENGTH_BINS + 1)
    seen = np.histogram(lengths.clip(edges[0], edges[-1]), edges)[0] / len(lengths)
    theory = np.diff(special.chdtr(dim, edges**2))
    return [
        {"bin_low": low, "bin_high": high, "share": share, "theory_share": expected}
        for low, high, share, expected in zip(edges[:-1], edges[1:], seen, theory, strict=True)
    ]
