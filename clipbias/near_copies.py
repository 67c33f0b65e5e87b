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
_SIGNS, _ORDERS = 512, 128
_CACHED_ROWS = 32_768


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
    """The share of equal signs, after a random turn, gives two vectors' angle (Charikar, 2002).

    So copies are often neighbours when the rows are sorted by a random choice of their signs.
    """
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.standard_normal((max(_SIGNS, whitening.dim),) * 2)).Q[: whitening.dim, :_SIGNS]
    matrix = (whitening.matrix @ turn).astype(np.float32)
    shift = (whitening.mean @ matrix).astype(np.float32)

    def signs_of(page: Floats) -> np.ndarray:
        return np.packbits(page @ matrix > np.sqrt(np.vecdot(page, page))[:, None] * shift, axis=1)

    signs = source.measure(signs_of).view(np.uint64)
    words, share = signs.T.copy(), math.acos(least) / math.pi
    # A sorted entry is as many signs as fit above its row's number.
    row_bits = len(signs).bit_length()
    numbers, low = np.arange(len(signs), dtype=np.uint64), np.uint64(2**row_bits - 1)
    # Neighbours share about `row_bits` signs anyway. The rest rule out most pairs, without a look at the others.
    most_in_entry = math.ceil(share * (64 - 2 * row_bits))

    def of_order(choice: tuple[Integers, Integers, np.uint64]) -> Integers:
        entries = np.empty_like(numbers)
        for part in (slice(start, start + _CACHED_ROWS) for start in range(0, len(signs), _CACHED_ROWS)):
            entries[part] = _chosen_signs(words[:, part], *choice) & ~low | numbers[part]
        entries.sort()
        found = []
        for start in range(0, len(signs), _CACHED_ROWS):
            block = entries[start : start + _CACHED_ROWS + 2]
            for step in (1, 2):
                near = np.flatnonzero(np.bitwise_count((block[step:] ^ block[:-step]) & ~low) <= most_in_entry)
                first, second = ((block[rows] & low).view(np.int64) for rows in (near, near + step))
                alike = unlike(first, second) <= share * _SIGNS
                found.append(np.minimum(first[alike], second[alike]) << 32 | np.maximum(first[alike], second[alike]))
        return np.concatenate(found)

    def unlike(first: Integers, second: Integers) -> Integers:
        counts = np.bitwise_count(signs.take(first, 0) ^ signs.take(second, 0))
        return np.einsum("ij->i", counts, dtype=np.int16)

    choices = [
        (rng.permutation(len(words))[:2], rng.integers(1, 64, 2, np.uint64), rng.integers(2**64, dtype=np.uint64))
        for _ in range(_ORDERS)
    ]
    pairs = np.empty(0, np.int64)
    for found in on_all_cores(of_order, choices):
        pairs = np.sort(np.concatenate([pairs, found]))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    first, second = pairs >> 32, pairs & 0xFFFFFFFF
    return _Pairs(first, second, np.cos(unlike(first, second) * (math.pi / _SIGNS)))


def _chosen_signs(words: np.ndarray, pair: Integers, turns: Integers, mask: np.uint64) -> np.ndarray:
    """64 for each row: two of its words are rotated, and the mask picks each bit from one or the other."""
    one, other = (words[index] << turn | words[index] >> 64 - turn for index, turn in zip(pair, turns, strict=True))
    return one & mask | other & ~mask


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
