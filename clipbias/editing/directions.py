"""Where a text moves a generator's latent, worked out from a sample of its faces and their CLIP vectors."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from scipy import linalg

from clipbias.editing.generator import Generator
from clipbias.editing.pixels import arithmetic, resized, squared, to_image
from clipbias.vectors import Floats, unit

_BATCH = 16
_SEEN_SIDE = 256


@dataclass(frozen=True)
class FaceSample:
    latents: Floats
    """(n, width): untruncated w, centred."""
    vectors: Floats
    """(n, d): their faces' unit vectors, centred."""

    @classmethod
    def draw(
        cls, generator: Generator, encode: Callable[[Sequence[Image.Image]], Floats], advance: Callable[[int], None]
    ) -> "FaceSample":
        latents = generator.many_w[: generator.sample_size]

        def vectors() -> Iterator[Floats]:
            for batch in latents.split(_BATCH):
                with arithmetic(generator.device):
                    drawn = [generator.synthesise(style[None], draft=True) for style in generator.styles(batch)]
                yield encode([to_image(resized(squared(pixels), _SEEN_SIDE)) for pixels in drawn])
                advance(len(batch))

        parts = latents.cpu().numpy(), unit(np.concatenate(list(vectors())))
        return cls(*(part - part.mean(0) for part in parts))

    @classmethod
    def load(cls, file: Path) -> "FaceSample":
        return cls(**load_file(file))

    def save(self, file: Path) -> None:
        with suppress(OSError, SafetensorError):  # A folder of models may be read-only.
            file.parent.mkdir(parents=True, exist_ok=True)
            draft = file.with_name(f".{os.getpid()}.{file.name}")
            save_file({"latents": self.latents, "vectors": self.vectors}, draft)
            draft.replace(file)

    def direction(self, change: Floats) -> Floats:
        """Where w lies when a face scores one standard deviation higher along a change of text."""
        return self._covariance @ change / (self.vectors @ change).std()

    def holding(self, change: Floats, contrasts: Floats) -> Floats:
        """The change, less the mix of contrasts (k, d) that keeps its direction from moving any of them.

        The fit is made to the part of each score that w explains, by ridge regression. The rest is noise that no
        direction can follow, and fitting it leaves some of the stereotype in.
        """
        moves = self._whitened @ contrasts.T
        return change - linalg.lstsq(moves, self._whitened @ change)[0] @ contrasts

    @cached_property
    def _covariance(self) -> Floats:
        return self.latents.T.astype(float) @ self.vectors / len(self.latents)

    @cached_property
    def _whitened(self) -> Floats:
        spread = np.cov(self.latents.T)
        root = linalg.cholesky(spread + spread.diagonal().mean() * np.eye(len(spread)), lower=True)
        return linalg.solve_triangular(root, self._covariance, lower=True)
