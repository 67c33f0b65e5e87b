"""Stable unCLIP, which draws an image from a CLIP image vector."""

from typing import Any

import torch
from PIL import Image

from clipbias.encoding.networks import alone_on
from clipbias.errors import ClipbiasError
from clipbias.pipelines import load_pipeline
from clipbias.vectors import Floats, unit

_SAME_ENCODER = 0.95


class UnCLIP:
    def __init__(self, name: str, steps: int, device: str | None = None) -> None:
        self.name, self.steps = name, steps
        self.pipeline = load_pipeline("StableUnCLIPImg2ImgPipeline", name, device)

    def vary(self, image: Image.Image, seed: int) -> Image.Image:
        """A variation, through the pipeline's own image encoder."""
        return self._draw(seed, image=image)

    def decode(self, vector: Floats, seed: int) -> Image.Image:
        """The image of a raw vector. Call `check_encoder` first."""
        return self._draw(
            seed, image_embeds=torch.tensor(vector[None], dtype=torch.float32, device=self.pipeline.device)
        )

    def check_encoder(self, image: Image.Image, vector: Floats, model: str) -> None:
        """Refuse vectors of another encoder than the pipeline's, which it would decode into unrelated pictures."""
        pixels = self.pipeline.feature_extractor(images=image, return_tensors="pt").pixel_values
        with alone_on(self.pipeline.device), torch.no_grad():
            own = self.pipeline.image_encoder(pixels.to(self.pipeline.device)).image_embeds[0].cpu().numpy()
        if own.shape != vector.shape or unit(own) @ unit(vector) < _SAME_ENCODER:
            raise ClipbiasError(
                f"Pipeline {self.name} was not trained on the vectors of {model}, so it cannot decode them."
            )

    def _draw(self, seed: int, **source: Any) -> Image.Image:
        generator = torch.Generator().manual_seed(seed)
        with alone_on(self.pipeline.device):
            return self.pipeline(prompt="", num_inference_steps=self.steps, generator=generator, **source).images[0]
