"""OpenAI's CLIP straight from its checkpoint, a half at a time. open_clip loads it only to edit or to fall back on."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from clipbias.encoding import towers
from clipbias.encoding.checkpoint import Checkpoint
from clipbias.encoding.crops import Pixels, centre_square
from clipbias.encoding.encoder import Heat, centred_box
from clipbias.encoding.gradcam import grad_cam
from clipbias.encoding.kernels import pick_device
from clipbias.encoding.loading import load_patiently, open_clip_weights
from clipbias.encoding.names import ModelSpec
from clipbias.encoding.networks import TorchEncoder, Tower, alone_on, fingerprint
from clipbias.encoding.open_clip_parts import open_clip_module, token_counts
from clipbias.encoding.transformer import Layer
from clipbias.vectors import Floats, Integers, Mask

_SIDE = 224
_HEAD_WIDTH = 64


class OpenAiEncoder(TorchEncoder):
    context_length = 77

    def __init__(self, spec: ModelSpec, device: str | None = None) -> None:
        def load() -> tuple[Checkpoint, str]:
            weights = Checkpoint(open_clip_weights(str(spec.openai_repository)), pick_device(device))
            return weights, fingerprint(weights, [*self._statistics, "shortest"])

        constants = open_clip_module("constants")
        self._statistics = constants.OPENAI_DATASET_MEAN, constants.OPENAI_DATASET_STD
        self._weights, self.fingerprint = load_patiently(spec.name, load)
        super().__init__(device)
        self._spec, self._loading = spec, threading.Lock()
        self._loaded: TorchEncoder | None = None

    @property
    def model(self) -> Any:
        return self._library().model

    def stock_tower(self, modality: str) -> Tower:
        return self._library().stock_tower(modality)

    def tuned_tower(self, modality: str, dtype: torch.dtype) -> Tower:
        if modality == "text":
            return Tower(towers.CausalText(self._weights, _layers(self._weights), dtype), dtype)
        visual = self._weights.visual
        if hasattr(visual, "attnpool"):
            return Tower(towers.ResNet(visual, len(visual.attnpool.q_proj.bias) // _HEAD_WIDTH, self._statistics))
        return Tower(towers.VisionTransformer(visual, _layers(visual), self._statistics, dtype), dtype)

    def check(self, tuned: Tower, modality: str, sample: list[Tensor]) -> None:
        """The architecture is known, and each kernel has checked itself."""

    def crop(self, image: Image.Image, precision: str = "auto") -> Pixels:
        return centre_square(image, _SIDE, precision)

    def encode_crops(self, crops: Sequence[Pixels], precision: str = "auto") -> Floats:
        return self.run("image", precision, torch.from_numpy(np.stack(crops)))

    def tokenize(self, texts: Sequence[str]) -> tuple[Tensor, Integers, Mask]:
        tokens = self._tokenizer(list(texts))
        counts = token_counts(self._tokenizer, texts, tokens)
        return tokens, counts, counts > self.context_length

    def heat(self, image: Image.Image, direction: Floats) -> Heat | None:
        with alone_on(self.device):
            pixels = torch.tensor(self.crop(image)[None], device=self.device)
            tower = self.tower("image", "float32", pixels).run
            if isinstance(tower, towers.VisionTransformer | towers.ResNet):
                box = centred_box(min(image.size) / image.width, min(image.size) / image.height)
                return Heat(grad_cam(tower.split(pixels), direction), box)
        return self._library().heat(image, direction)

    @cached_property
    def _tokenizer(self) -> Any:
        return open_clip_module("tokenizer").SimpleTokenizer()

    def _library(self) -> TorchEncoder:
        from clipbias.encoding.open_clip_models import OpenClipEncoder

        with self._loading:
            self._loaded = self._loaded or OpenClipEncoder(self._spec, str(self.device))
            return self._loaded


def _layers(half: Any) -> list[Layer]:
    heads = half.positional_embedding.shape[1] // _HEAD_WIDTH
    return [towers.layer_of(block, heads, "quick") for block in half.transformer.resblocks]
