"""Models in open_clip's format."""

import json
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch
from huggingface_hub.errors import RemoteEntryNotFoundError
from open_clip.transform import PreprocessCfg, image_transform_v2
from PIL import Image
from torch import Tensor
from torch.overrides import TorchFunctionMode

from clipbias.encoding import gradcam
from clipbias.encoding.crops import Pixels, centre_square
from clipbias.encoding.encoder import WHOLE_IMAGE, Heat, centred_box
from clipbias.encoding.images import trim_thin
from clipbias.encoding.loading import load_patiently, open_clip_weights
from clipbias.encoding.names import OPENAI, ModelSpec, model_files
from clipbias.encoding.networks import TorchEncoder, Tower, alone_on, in_small_batches
from clipbias.encoding.open_clip_parts import token_counts
from clipbias.encoding.open_clip_towers import image_tower, text_tower
from clipbias.encoding.towers import standardise
from clipbias.errors import ClipbiasError, UsageError, require
from clipbias.vectors import Floats, Integers, Mask

_COPIES_OF_THE_WEIGHTS = {"open_clip_model", "open_clip_pytorch_model", "model", "pytorch_model"}
"""The hub's repositories hold one model under several of these names."""
_PREPROCESSING = ("mean", "std", "interpolation", "resize_mode")


class OpenClipEncoder(TorchEncoder):
    def __init__(self, spec: ModelSpec, device: str | None = None) -> None:
        model, self.tokenizer = load_patiently(spec.name, lambda: _load(spec))
        self._preprocess = config = PreprocessCfg(**model.visual.preprocess_cfg)
        self._statistics = tuple(config.mean), tuple(config.std)
        super().__init__(device)
        self.adopt(model, [*self._statistics, config.resize_mode])
        *self._geometry, _to_tensor, _normalise = image_transform_v2(config, False).transforms
        self.context_length = self.tokenizer.context_length
        self._tokenizing = threading.Lock()

    def stock_tower(self, modality: str) -> Tower:
        model = self.model
        if modality == "image":
            return Tower(lambda pixels: model.encode_image(standardise(pixels, self._statistics), normalize=False))
        return Tower(in_small_batches(lambda tokens: model.encode_text(tokens, normalize=False)))

    def tuned_tower(self, modality: str, dtype: torch.dtype) -> Tower | None:
        return (
            image_tower(self.model, self._statistics, dtype) if modality == "image" else text_tower(self.model, dtype)
        )

    def crop(self, image: Image.Image, precision: str = "auto") -> Pixels:
        config = self._preprocess
        _, height, width = config.input_size
        if config.resize_mode == "shortest":
            if config.interpolation == "bicubic" and height == width:
                return centre_square(image, height, precision)
            image = trim_thin(image)
        # No faster resize for these: it moves some of SigLIP 2's vectors by more than bfloat16 does.
        for step in self._geometry:
            image = step(image)
        return np.asarray(image)

    def encode_crops(self, crops: Sequence[Pixels], precision: str = "auto") -> Floats:
        return self.run("image", precision, torch.from_numpy(np.stack(crops)))

    def tokenize(self, texts: Sequence[str]) -> tuple[Tensor, Integers, Mask]:
        with self._tokenizing:  # transformers' tokenizers change their own settings for each call.
            tokens = self.tokenizer(list(texts))
            counts = token_counts(self.tokenizer, texts, tokens)
        return tokens, counts, counts > self.context_length

    def heat(self, image: Image.Image, direction: Floats) -> Heat | None:
        visual, (_, height, width) = self.model.visual, self._preprocess.input_size
        with alone_on(self.device):
            pixels = standardise(torch.tensor(self.crop(image)[None], device=self.device), self._statistics)
            if (parts := gradcam.split_open_clip(visual, pixels)) is None:
                return None
            cells = gradcam.grad_cam(parts, direction)
        if self._preprocess.resize_mode == "squash":
            return Heat(cells, WHOLE_IMAGE)
        across, down = width / image.width, height / image.height
        scale = max(across, down) if self._preprocess.resize_mode == "shortest" else min(across, down)
        return Heat(cells, centred_box(across / scale, down / scale))


def checkpoint_preprocessing(architecture: str, tag: str | None) -> dict[str, Any]:
    """A checkpoint does not record its preprocessing, so it takes that of the architecture's published weights."""
    tags = [each for name, each in open_clip.list_pretrained() if name == architecture]
    if tag not in (None, OPENAI, *tags):
        raise UsageError(
            f"{architecture} has no tag {tag!r}. After the @, use one of: {', '.join(sorted({OPENAI, *tags}))}."
        )
    default = asdict(PreprocessCfg())
    published = [open_clip.get_pretrained_cfg(architecture, each) for each in ([tag] if tag else tags)] or [{}]
    kinds = Counter(tuple(config.get(key) or default[key] for key in _PREPROCESSING) for config in published)
    return dict(zip(_PREPROCESSING, kinds.most_common(1)[0][0], strict=True))


class _SkipInitialisation(TorchFunctionMode):
    """Drawing random weights takes longer than reading the checkpoint that replaces them all."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_", "erfinv_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


def _load(spec: ModelSpec) -> tuple[Any, Any]:
    kind, _, place = spec.architecture.partition(":")
    tagged = open_clip.get_pretrained_cfg(spec.architecture, spec.weights or "")
    if kind == "local-dir":
        _check_one_checkpoint(Path(place))
    if "hf_tokenizer_name" in _configuration(spec.architecture).get("text_cfg", {}):
        require("transformers", "models")
    if kind == "hf-hub" or tagged.get("hf_hub", "").endswith("/"):
        # open_clip swallows the reason when this fails. Where the hub has no such file, it knows other names to try.
        with suppress(RemoteEntryNotFoundError):
            open_clip_weights(place or tagged["hf_hub"].removesuffix("/"))
    is_file = spec.weights is not None and not tagged
    with _SkipInitialisation():
        model = open_clip.create_model(
            spec.architecture,
            spec.weights,
            require_pretrained=True,
            # open_clip only warns when weights trained with QuickGELU are run without it.
            force_quick_gelu=tagged.get("quick_gelu", False),
            force_preprocess_cfg=checkpoint_preprocessing(spec.architecture, spec.preprocessing) if is_file else None,
            weights_only=True,
        )
    return model, open_clip.get_tokenizer(spec.architecture)


def _configuration(architecture: str) -> dict[str, Any]:
    kind, _, place = architecture.partition(":")
    if kind == "local-dir":
        return json.loads((Path(place) / "open_clip_config.json").read_bytes()).get("model_cfg", {})
    return open_clip.get_model_config(architecture) or {}


def _check_one_checkpoint(folder: Path) -> None:
    found = [file for file in model_files(folder) if file.suffix in (".safetensors", ".bin", ".pth")]
    if len(found) > 1 and any(file.stem not in _COPIES_OF_THE_WEIGHTS for file in found):
        raise ClipbiasError(
            f"{folder} holds several checkpoints ({', '.join(file.name for file in found)}). "
            "Leave only one there, or name one with --model ARCHITECTURE:FILE."
        )
