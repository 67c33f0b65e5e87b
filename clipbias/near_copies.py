"""Finds the images that are one picture saved, scaled or cropped again, from their vectors alone.

Raw cosines cannot: two people's photos may be closer than a photo and its copy. After whitening by the dataset's own
covariance, different pictures are nearly orthogonal and copies are not.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from clipbias.auditing.units import Link, components
from clipbias.cores import on_all_cores
from clipbias.errors import ClipbiasError
from clipbias.likelihood.moments import Moments
from clipbias.likelihood.whitening import Whitening
from clipbias.vectors import Floats, Integers, unit

MOST_EXACT = 16_384
"""Up to this many images, every pair is compared. Past it, hashing picks the pairs."""

_MOST_FITTED = 8192
_LEAST_COSINE, _LEAST_HASHED_COSINE = 0.48, 0.7
_FALSE_JOINS = 1e-5
_MOST_NEIGHBOURS = 32
_BLOCK_ROWS = 512
_BANDS, _BANDS_IN_A_KEY, _KEYS = 16, 4, 72


class Vectors(Protocol):
    def __len__(self) -> int: ...
    def vectors(self, rows: Integers) -> Floats: ...
    def measure(self, work: Callable[[Floats], np.ndarray]) -> np.ndarray: ...


class _Pairs(NamedTuple):
    first: Integers
    second: Integers
    cosines: Floats


def near_copies(source: Vectors, distinct: Integers) -> Link:
    """Pairs of rows to join. `distinct` has one row of each content, in an order that is not the source's."""
    first, second = _close_pairs(source, distinct)
    if len(first) < _MOST_NEIGHBOURS:
        return first, second
    clusters = components(len(source), first, second)
    largest = clusters == np.bincount(clusters[distinct]).argmax()
    inside = distinct[largest[distinct]]
    if not max(len(distinct) / 3, _MOST_NEIGHBOURS) < len(inside) < len(distinct):
        return first, second
    # So many are a kind of picture that the model hardly tells apart. Their own covariance shows the copies among them.
    within, kept = near_copies(source, inside), ~largest[first]
    return np.concatenate([first[kept], within[0]]), np.concatenate([second[kept], within[1]])


def _close_pairs(source: Vectors, distinct: Integers) -> Link:
    if len(distinct) < 3:
        return distinct[:0], distinct[:0]
    sample = unit(source.vectors(np.sort(distinct[:_MOST_FITTED])))
    try:
        whitening = _whitening(sample)
    except ClipbiasError:  # They are all the same.
        return distinct[:-1], distinct[1:]
    probe = unit(source.vectors(distinct[:_BLOCK_ROWS]))
    least = max(_LEAST_COSINE + whitening.shrinkage / 4, _beyond_chance(_directions(whitening, probe), len(distinct)))
    if len(distinct) > MOST_EXACT:
        return _without_chains(_hashed_pairs(source, whitening, max(least, _LEAST_HASHED_COSINE)), len(source))
    rows = np.sort(distinct)
    vectors = sample if len(rows) == len(sample) else unit(source.vectors(rows))
    first, second = _without_chains(_all_pairs(_directions(whitening, vectors), least), len(rows))
    return rows[first], rows[second]


def _whitening(sample: Floats) -> Whitening:
    """With few images, the only small variances are those between copies, and full whitening would part them."""
    moments, least_shrinkage = Moments.of(sample), 1 - len(sample) / (2 * sample.shape[1])
    whitening = Whitening.from_moments(moments)
    return whitening if whitening.shrinkage >= least_shrinkage else Whitening.from_moments(moments, least_shrinkage)


def _directions(whitening: Whitening, vectors: Floats) -> Floats:
    whitened = whitening.whiten(vectors)
    return (whitened / np.linalg.norm(whitened, axis=1, keepdims=True).clip(1e-12)).astype(np.float32)


def _beyond_chance(directions: Floats, count: int) -> float:
    """Short vectors come close by accident. Unrelated ones, spread as these are, rarely pass this cosine."""
    from scipy.special import betainccinv, ndtri

    spread = np.median(np.abs((directions @ directions.T)[np.triu_indices(len(directions), 1)])) / ndtri(0.75)
    dimensions = np.clip(1 / max(spread, 1e-6) ** 2, 2, max(directions.shape[1], 2))
    return min(math.sqrt(betainccinv(0.5, (dimensions - 1) / 2, 2 * _FALSE_JOINS / count)), 0.9999)


def _all_pairs(directions: Floats, least: float) -> _Pairs:
    def of_block(start: int) -> _Pairs:
        cosines = directions[start : start + _BLOCK_ROWS] @ directions[start:].T
        first, second = np.divmod(np.flatnonzero(cosines >= least), cosines.shape[1])
        first, second = first[second > first], second[second > first]
        kept = np.arange(len(first)) - np.searchsorted(first, first) < _MOST_NEIGHBOURS
        return _Pairs(first[kept] + start, second[kept] + start, cosines[first[kept], second[kept]])

    blocks = on_all_cores(of_block, range(0, len(directions), _BLOCK_ROWS))
    return _Pairs(*map(np.concatenate, zip(*blocks, strict=True)))


def _hashed_pairs(source: Vectors, whitening: Whitening, least: float) -> _Pairs:
    """Cross-polytope hashing (Andoni et al., 2015) picks the pairs, and the share of equal signs gives their angle."""
    rng, width = np.random.default_rng(0), 32 * _BANDS
    turn = np.linalg.qr(rng.standard_normal((max(width, whitening.dim),) * 2)).Q[: whitening.dim, :width]
    matrix = (whitening.matrix @ turn).astype(np.float32)
    shift = (whitening.mean @ matrix).astype(np.float32)

    def sketch(page: Floats) -> np.ndarray:
        turned = page @ matrix
        turned -= np.sqrt(np.vecdot(page, page))[:, None] * shift
        signs = np.packbits(turned > 0, axis=1, bitorder="little")
        largest = np.abs(turned, out=turned).reshape(len(page), _BANDS, -1).argmax(2).astype(np.uint32)
        return np.hstack([signs, (2 * largest + (signs.view("<u4") >> largest & 1)).astype(np.uint8)])

    sketches = source.measure(sketch)
    signs, bands = sketches[:, :-_BANDS].copy().view(np.uint64), sketches[:, -_BANDS:].T.copy()
    most_unlike, spare_bits = width * math.acos(least) / math.pi, max(6 * _BANDS_IN_A_KEY - len(signs).bit_length(), 0)

    def of_key(chosen: Integers) -> Integers:
        keys = np.zeros(len(signs), np.int32)
        for band in chosen:
            keys = keys << 6 | bands[band]
        entries = np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys)))
        found = []
        for step in (1, 2):
            near = np.flatnonzero((entries[step:] ^ entries[:-step]) >> 32 + spare_bits == 0)
            first, second = entries[near] & 0xFFFFFFFF, entries[near + step] & 0xFFFFFFFF
            alike = unlike(first, second) <= most_unlike
            found.append(np.minimum(first, second)[alike] << 32 | np.maximum(first, second)[alike])
        return np.concatenate(found)

    def unlike(first: Integers, second: Integers) -> Integers:
        return np.bitwise_count(signs.take(first, 0) ^ signs.take(second, 0)).sum(1)

    pairs = np.empty(0, np.int64)
    for found in on_all_cores(of_key, [rng.permutation(_BANDS)[:_BANDS_IN_A_KEY] for _ in range(_KEYS)]):
        pairs = np.sort(np.concatenate([pairs, found]))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    first, second = pairs >> 32, pairs & 0xFFFFFFFF
    return _Pairs(first, second, np.cos(unlike(first, second) * (math.pi / width)))


def _without_chains(pairs: _Pairs, rows: int) -> Link:
    """Copies are all near one another. A cluster that is only strung together loses its weakest links."""
    first, second, cosines = pairs
    for least in np.arange(0.55, 0.96, 0.1) if len(first) else ():
        clusters = components(rows, first, second)
        sizes = np.bincount(clusters)
        strung = np.bincount(clusters[first], minlength=len(sizes)) < sizes * np.minimum(sizes, 24) / 8
        kept = ~strung[clusters[first]] | (cosines >= least)
        first, second, cosines = first[kept], second[kept], cosines[kept]
    return first, second
