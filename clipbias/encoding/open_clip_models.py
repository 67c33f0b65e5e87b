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
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError
from numpy.typing import NDArray
from open_clip.tokenizer import SimpleTokenizer
from open_clip.transform import PreprocessCfg, image_transform_v2
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from clipbias.encoding import gradcam, towers
from clipbias.encoding.encoder import WHOLE_IMAGE, Heat, centred_box
from clipbias.encoding.images import trim_thin
from clipbias.encoding.loading import load_patiently
from clipbias.encoding.names import OPENAI, ModelSpec, model_files
from clipbias.encoding.networks import TorchEncoder, Tower, alone_on, in_small_batches
from clipbias.errors import ClipbiasError, UsageError, require
from clipbias.vectors import Floats, Integers, Mask

_WEIGHTS = "open_clip_model.safetensors"
_COPIES_OF_THE_WEIGHTS = {"open_clip_model", "open_clip_pytorch_model", "model", "pytorch_model"}
"""The hub's repositories hold one model under several of these names."""
_PREPROCESSING = ("mean", "std", "interpolation", "resize_mode")


class OpenClipEncoder(TorchEncoder):
    def __init__(self, spec: ModelSpec, device: str | None = None) -> None:
        model, self.tokenizer = load_patiently(spec.name, lambda: _load(spec))
        self._preprocess = config = PreprocessCfg(**model.visual.preprocess_cfg)
        super().__init__(model, [tuple(config.mean), tuple(config.std), config.resize_mode], device)
        *self._geometry, _to_tensor, _normalise = image_transform_v2(config, False).transforms
        self.context_length = self.tokenizer.context_length
        self._tokenizing = threading.Lock()

    def stock_tower(self, modality: str) -> Tower:
        model = self.model
        if modality == "image":
            return Tower(lambda pixels: model.encode_image(towers.standardise(pixels, model.visual), normalize=False))
        return Tower(in_small_batches(lambda tokens: model.encode_text(tokens, normalize=False)))

    def tuned_tower(self, modality: str, dtype: torch.dtype) -> Tower | None:
        return (towers.image_tower if modality == "image" else towers.text_tower)(self.model, dtype)

    def crop(self, image: Image.Image, precision: str = "auto") -> NDArray[np.uint8]:
        """Pixels (height, width, 3)."""
        config = self._preprocess
        _, height, width = config.input_size
        if config.resize_mode == "shortest":
            image = trim_thin(image)
        if precision == "auto" and config.interpolation == "bicubic":
            if config.resize_mode == "squash":
                return _resize(image, height, width)
            if config.resize_mode == "shortest" and height == width:
                return _centre_square(image, height)
        for step in self._geometry:
            image = step(image)
        return np.asarray(image)

    def encode_crops(self, crops: Sequence[NDArray[np.uint8]], precision: str = "auto") -> Floats:
        return self.run("image", precision, torch.from_numpy(np.stack(crops)))

    def tokenize(self, texts: Sequence[str]) -> tuple[Tensor, Integers, Mask]:
        with self._tokenizing:  # transformers' tokenizers change their own settings for each call.
            tokens = self.tokenizer(list(texts))
            if isinstance(self.tokenizer, SimpleTokenizer):
                lengths = tokens.argmax(-1).numpy() + 1
                for row in np.flatnonzero(lengths == self.context_length).tolist():
                    lengths[row] = len(self.tokenizer.encode(texts[row], add_special_tokens=True))
            else:
                lengths = np.array([len(self.tokenizer.encode(text, add_special_tokens=True)) for text in texts])
        return tokens, lengths.astype(np.int32), lengths > self.context_length

    def heat(self, image: Image.Image, direction: Floats) -> Heat | None:
        visual, (_, height, width) = self.model.visual, self._preprocess.input_size
        with alone_on(self.device):
            pixels = towers.standardise(torch.tensor(self.crop(image)[None], device=self.device), visual)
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


def _resize(image: Image.Image, height: int, width: int) -> NDArray[np.uint8]:
    """On torch's kernel: four times Pillow's speed, within two grey levels."""
    pixels = np.asarray(image)
    if (height, width) == pixels.shape[:2]:
        return pixels
    batch = torch.from_dlpack(pixels)[None].permute(0, 3, 1, 2)
    return functional.interpolate(batch, (height, width), mode="bicubic", antialias=True)[0].permute(1, 2, 0).numpy()


def _centre_square(image: Image.Image, size: int) -> NDArray[np.uint8]:
    width, height = (int(size * side / min(image.size)) for side in image.size)
    top, left = round((height - size) / 2), round((width - size) / 2)
    return _resize(image, height, width)[top : top + size, left : left + size]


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
        _download_weights(place or tagged["hf_hub"].removesuffix("/"))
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


def _download_weights(repository: str) -> None:
    """open_clip swallows the reason when this fails. Where the hub has no such file, it knows other names to try."""
    if try_to_load_from_cache(repository, _WEIGHTS) is None:
        with suppress(RemoteEntryNotFoundError):
            hf_hub_download(repository, _WEIGHTS)


def _check_one_checkpoint(folder: Path) -> None:
    found = [file for file in model_files(folder) if file.suffix in (".safetensors", ".bin", ".pth")]
    if len(found) > 1 and any(file.stem not in _COPIES_OF_THE_WEIGHTS for file in found):
        raise ClipbiasError(
            f"{folder} holds several checkpoints ({', '.join(file.name for file in found)}). "
            "Leave only one there, or name one with --model ARCHITECTURE:FILE."
        )
