"""Keeps every core busy: each worker thread decodes and encodes whole batches on one core.

That beats splitting each matrix product over the cores, which leaves all but one idle while images
are decoded and while torch steps from one operation to the next.
"""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module

import numpy as np
from threadpoolctl import ThreadpoolController

from clipbias.cores import CORES
from clipbias.encoding.encoder import Encoder
from clipbias.encoding.images import UnreadableImageError, decode
from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError
from clipbias.memory import without_cycle_collection
from clipbias.vectors import Floats, Integers, Mask

WORKERS = min(CORES, 32)
_BATCH_IMAGES = 16
_BATCH_TOKENS = 1024
_OPENERS = {
    "openai": "openai_models:OpenAiEncoder",
    "open_clip": "open_clip_models:OpenClipEncoder",
    "transformers": "transformers_models:TransformersEncoder",
    "python": "own:offered",
}

_threads = ThreadPoolExecutor(WORKERS, thread_name_prefix="encode")
_fetching = ThreadPoolExecutor(4 * _BATCH_IMAGES, thread_name_prefix="fetch")
_loading = threading.Lock()
_this_thread = threading.local()


def shared_encoder(spec: ModelSpec, device: str | None = None) -> Encoder:
    """Load a model once per process. Importing torch waits until then, as it takes seconds."""
    with _loading:
        return _load(spec, device)


@lru_cache(maxsize=2)
def _load(spec: ModelSpec, device: str | None) -> Encoder:
    if spec.is_external:
        raise ClipbiasError(
            f"This needs the model itself, and {spec.name} is known only by the vectors that you bring. "
            "Give every image a vector, in a `vector` column or with --vectors."
        )
    module, _, opener = _OPENERS["openai" if spec.openai_repository else spec.library].partition(":")
    with without_cycle_collection():
        return getattr(import_module(f"clipbias.encoding.{module}"), opener)(spec, device)


@dataclass(frozen=True)
class EncodedTexts:
    vectors: Floats
    token_counts: Integers
    truncated: Mask


@dataclass(frozen=True)
class EncoderPool:
    """The model is loaded when the first input needs it, which may be never."""

    spec: ModelSpec
    precision: str = "auto"
    device: str | None = None
    on_progress: Callable[[int], None] = lambda count: None

    @property
    def encoder(self) -> Encoder:
        return shared_encoder(self.spec, self.device)

    def images(self, readers: Sequence[Callable[[], bytes]]) -> list[Floats | str]:
        """For each file, its vector or the reason why it has none."""
        size = min(_BATCH_IMAGES, math.ceil(len(readers) / WORKERS)) or 1
        batches = [readers[start : start + size] for start in range(0, len(readers), size)]
        return [result for batch in _threads.map(self._image_batch, batches) for result in batch]

    def texts(self, texts: Sequence[str]) -> EncodedTexts:
        tokens, counts, truncated = self.encoder.tokenize(texts)
        # Texts of like length share a batch, which is cut to its longest.
        order = np.argsort(counts, kind="stable")
        filled = np.cumsum(np.clip(counts[order], 1, min(self.encoder.context_length, _BATCH_TOKENS)))
        filled //= min(_BATCH_TOKENS, filled[-1] // WORKERS + 1)
        batches = np.split(order, np.flatnonzero(np.diff(filled)) + 1)

        def encode(rows: Integers) -> Floats:
            vectors = self._on_one_core().encode_tokens(tokens[rows], self.precision)
            self.on_progress(len(rows))
            return vectors

        vectors = np.concatenate(list(_threads.map(encode, batches)))
        return EncodedTexts(vectors[np.argsort(order)], counts, truncated)

    def _image_batch(self, readers: Sequence[Callable[[], bytes]]) -> list[Floats | str]:
        results: dict[int, Floats | str] = {}
        crops = {}
        # Asked for together, files that are far away cost one wait and not sixteen.
        for index, file in enumerate([_fetching.submit(read) for read in readers]):
            try:
                image = decode(file.result())
            except UnreadableImageError as error:
                results[index] = str(error)
            else:
                crops[index] = self._on_one_core().crop(image, self.precision)
        if crops:
            results.update(zip(crops, self.encoder.encode_crops(list(crops.values()), self.precision), strict=True))
        self.on_progress(len(readers))
        return [results[index] for index in range(len(readers))]

    def _on_one_core(self) -> Encoder:
        encoder = self.encoder
        if not hasattr(_this_thread, "limited") and self.spec.library != "python":
            import torch

            # torch sets a thread's OpenMP count on first use. Its own setter would reach the caller's threads too.
            torch.get_num_threads()
            _this_thread.limited = _openmp().limit(limits=1)
        return encoder


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
