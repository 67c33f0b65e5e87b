"""A fix as a .safetensors file.

`matrix` and `offset` map a query that names no attribute. `restore.ATTRIBUTE` adds back what `matrix` took for that
attribute, and the metadata's `words` say when to add it.
"""

import json
from os import PathLike

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from clipbias.debiasing.fix import Fix
from clipbias.debiasing.mitigation import Mitigation
from clipbias.debiasing.shift import Population
from clipbias.errors import ClipbiasError, first_line
from clipbias.vectors import Floats

_RESTORE, _FITTED_ON = "restore.", "fitted_on"
_ALWAYS = ""
"""Stands for the part of `matrix` that no word switches off."""
_ROUNDING = 1e-6


def fix_as_bytes(fix: Fix) -> bytes:
    taken = {attribute: removal.left @ removal.right for attribute, removal in fix.removals.items()}
    tensors: dict[str, Floats] = {"matrix": np.eye(fix.dim) - sum(taken.values()), "offset": np.zeros(fix.dim)}
    words = {attribute: list(fix.words[attribute]) for attribute in taken if attribute in fix.words}
    tensors |= {_RESTORE + attribute: taken[attribute] for attribute in words}
    if fix.fitted_on:
        tensors[_FITTED_ON] = fix.fitted_on.as_array()
    metadata = {**fix.about, "applies_to": "query", "words": json.dumps(words)}
    return save({name: np.ascontiguousarray(array, np.float32) for name, array in tensors.items()}, metadata)


def load_fix(file: str | PathLike[str]) -> Fix:
    """Read a file that `clipbias export` wrote. One without words, from version 0.1, changes every query."""
    try:
        with safe_open(file, "numpy") as opened:
            tensors = {name: opened.get_tensor(name).astype(np.float64) for name in opened.keys()}  # noqa: SIM118
            return _fix_of(tensors, opened.metadata() or {})
    except OSError as error:
        raise ClipbiasError(f"The fix {file} cannot be read: {first_line(error)}") from None
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else first_line(error)
        raise ClipbiasError(f"{file} is not a fix ({cause}). Write one with: clipbias export fix.safetensors") from None


def _fix_of(tensors: dict[str, Floats], metadata: dict[str, str]) -> Fix:
    matrix, offset, side = tensors["matrix"], tensors["offset"], metadata.pop("applies_to")
    words = json.loads(metadata.pop("words", "{}"))
    if not isinstance(words, dict) or not all(map(_is_word_list, words.values())):
        raise ValueError("its words are not a list for each attribute")
    taken, identity = {attribute: tensors[_RESTORE + attribute] for attribute in words}, np.eye(len(offset))
    if any(each.shape != identity.shape for each in (matrix, *taken.values())):
        raise ValueError("its maps differ in size")
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise ValueError("it has numbers that are not finite")
    if side == "image":  # A map of the images ranks as its transpose does on the query.
        matrix = matrix.T
    elif offset.any():
        raise ValueError("its offset for queries is not zero")
    rest = identity - matrix - sum(taken.values())
    if not taken or np.abs(rest).max() > _ROUNDING:
        taken[_ALWAYS] = rest
    fitted_on = Population.from_array(tensors[_FITTED_ON]) if _FITTED_ON in tensors else None
    return Fix({name: Mitigation(each, identity) for name, each in taken.items()}, words, metadata, fitted_on)


def _is_word_list(words: object) -> bool:
    return isinstance(words, list) and all(isinstance(word, str) for word in words)
