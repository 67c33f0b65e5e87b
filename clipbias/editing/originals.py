"""Which faces a run edits."""

from collections.abc import Callable, Iterable
from itertools import chain, islice, zip_longest
from typing import TypeVar

from PIL import Image

from clipbias.editing.judging import Judge

Candidate = TypeVar("Candidate")

ADULT_YEARS = 22
"""Older than the law has it, because the judge's age is some years off."""
_CLEAR = 0.99
_CANDIDATES_EACH, _SPARE_CANDIDATES = 20, 40


def balanced_adults(
    candidates: Iterable[Candidate],
    picture: Callable[[Candidate], Image.Image],
    judge: Judge,
    count: int,
    advance: Callable[[int], None],
) -> list[Candidate]:
    """The first adults whom the judge reads clearly as one gender or another, in turns, so that any head is balanced.

    A face on the judge's border would cross it at any touch. Such faces only make up the numbers, as do those of
    another gender where one runs out.
    """
    clear: dict[str, list[Candidate]] = {}
    unclear: dict[str, list[Candidate]] = {}
    each = -(-count // 2)
    for candidate in islice(candidates, _CANDIDATES_EACH * count + _SPARE_CANDIDATES):
        image = picture(candidate)
        if (face := judge.finder.find(image)) is None:
            continue
        seen = judge.read(image, face, judge.look(image, face, whole=False))
        if seen.years < ADULT_YEARS:
            continue
        is_clear = seen.probabilities["gender"].max() >= _CLEAR
        own = (clear if is_clear else unclear).setdefault(seen.groups["gender"], [])
        own.append(candidate)
        advance(int(is_clear and len(own) <= each))
        if sum(min(len(own), each) for own in clear.values()) >= count:
            break
    by_gender = [clear.get(gender, []) + unclear.get(gender, []) for gender in clear | unclear]
    return [candidate for candidate in chain(*zip_longest(*by_gender)) if candidate is not None][:count]
