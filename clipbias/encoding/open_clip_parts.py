"""The parts of open_clip that need none of its models. Importing the package itself takes over three seconds."""

from collections.abc import Sequence
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np

from clipbias.vectors import Integers


@cache
def open_clip_module(name: str) -> Any:
    """One of its modules that imports no other."""
    package: Any = find_spec("open_clip")
    spec: Any = PathFinder.find_spec(f"open_clip.{name}", package.submodule_search_locations)
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


def token_counts(tokenizer: Any, texts: Sequence[str], tokens: Any) -> Integers:
    """Before any cut. CLIP's end token is its highest, so only a full row is tokenized again."""
    counts = tokens.argmax(-1).numpy().astype(np.int32) + 1
    is_clips = type(tokenizer).__name__ == "SimpleTokenizer"
    for row in np.flatnonzero((counts == tokenizer.context_length) | (not is_clips)).tolist():
        counts[row] = len(tokenizer.encode(texts[row], add_special_tokens=True))
    return counts
