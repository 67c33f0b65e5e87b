"""An open_clip model, loaded once, that turns pictures and texts into raw vectors."""

import hashlib
import logging
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import open_clip
import torch
from numpy.typing import NDArray
from open_clip.tokenizer import SimpleTokenizer
from open_clip.transform import PreprocessCfg, image_transform_v2
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from clipbias.encoding import towers
from clipbias.encoding.images import trim_thin
from clipbias.encoding.kernels import fastest_dtype, pick_device
from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError, first_line
from clipbias.vectors import Floats, Mask


class Encoder:
    """Safe to call from several threads. `precision` is "auto" or "float32"."""

    def __init__(self, spec: ModelSpec, device: str | None = None) -> None:
        self.device = pick_device(device)
        self.model, self.tokenizer = _load(spec)
        self.fingerprint = _fingerprint(self.model)
        self.model.to(self.device)
        if self.device.type == "cuda":
            # cuDNN otherwise rounds float32 convolutions to ten bits.
            torch.backends.cudnn.allow_tf32 = False
        self._preprocess = PreprocessCfg(**self.model.visual.preprocess_cfg)
        *self._geometry, _to_tensor, _normalise = image_transform_v2(self._preprocess, False).transforms
        self._towers: dict[tuple[str, str], towers.Tower] = {}
        self._lock = threading.Lock()

    def tower(self, modality: str, precision: str) -> towers.Tower:
        with self._lock, torch.no_grad():
            if (modality, precision) not in self._towers:
                dtype = torch.float32 if precision == "float32" else fastest_dtype(self.device)
                convert = towers.image_tower if modality == "image" else towers.text_tower
                self._towers[modality, precision] = convert(self.model, dtype)
            return self._towers[modality, precision]

    def crop(self, image: Image.Image, precision: str = "auto") -> NDArray[np.uint8]:
        """The pixels (height, width, 3) that the model sees of an RGB image."""
        config = self._preprocess
        _, height, width = config.input_size
        if config.resize_mode == "shortest":
            image = trim_thin(image)
            if precision == "auto" and height == width and config.interpolation == "bicubic":
                return _centre_square(image, height)
        for step in self._geometry:
            image = step(image)
        return np.asarray(image)

    def encode_crops(self, crops: Sequence[NDArray[np.uint8]], precision: str = "auto") -> Floats:
        return self._run("image", torch.from_numpy(np.stack(crops)), precision)

    def encode_images(self, images: Sequence[Image.Image], precision: str = "auto") -> Floats:
        return self.encode_crops([self.crop(image, precision) for image in images], precision)

    def encode_tokens(self, tokens: Tensor, precision: str = "auto") -> Floats:
        return self._run("text", tokens, precision)

    def tokenize(self, texts: Sequence[str]) -> tuple[Tensor, NDArray[np.int32], Mask]:
        """The padded tokens, each text's length in tokens, and whether it had to be cut."""
        tokens = self.tokenizer(list(texts))
        context = tokens.shape[1]
        if isinstance(self.tokenizer, SimpleTokenizer):
            lengths = tokens.argmax(-1).numpy() + 1
            for row in np.flatnonzero(lengths == context).tolist():
                lengths[row] = len(self.tokenizer.encode(texts[row], add_special_tokens=True))
        else:
            lengths = np.array([len(self.tokenizer.encode(text, add_special_tokens=True)) for text in texts])
        return tokens, lengths.astype(np.int32), lengths > context

    def _run(self, modality: str, inputs: Tensor, precision: str) -> Floats:
        tower = self.tower(modality, precision)
        with torch.inference_mode():
            return tower.run(inputs.to(self.device)).cpu().numpy()


def _centre_square(image: Image.Image, size: int) -> NDArray[np.uint8]:
    """open_clip's resize and crop on torch's kernel: four times Pillow's speed, within two grey levels."""
    pixels = np.asarray(image)
    height, width = (int(size * side / min(image.size)) for side in pixels.shape[:2])
    if (height, width) != pixels.shape[:2]:
        batch = torch.from_dlpack(pixels)[None].permute(0, 3, 1, 2)
        batch = functional.interpolate(batch, (height, width), mode="bicubic", antialias=True)
        pixels = batch[0].permute(1, 2, 0).numpy()
    top, left = round((height - size) / 2), round((width - size) / 2)
    return pixels[top : top + size, left : left + size]


class _SkipInitialisation(TorchFunctionMode):
    """Drawing random weights takes longer than reading the checkpoint that replaces them all."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


def _load(spec: ModelSpec) -> tuple[Any, Any]:
    # Its failures come back as exceptions, which are reported once, below.
    logging.getLogger("open_clip").setLevel(logging.CRITICAL)
    tagged = open_clip.get_pretrained_cfg(spec.architecture, spec.weights or "")
    try:
        with _SkipInitialisation():
            model = open_clip.create_model(
                spec.architecture,
                spec.weights,
                require_pretrained=True,
                # open_clip only warns when weights trained with QuickGELU are run without it.
                force_quick_gelu=tagged.get("quick_gelu", False),
                weights_only=True,
            )
        return model.eval().requires_grad_(False), open_clip.get_tokenizer(spec.architecture)
    except Exception as error:  # The hub, the checkpoint reader and open_clip each have their own types.
        raise ClipbiasError(f"Model {spec.name} could not be loaded: {first_line(error)}") from error


def _fingerprint(model: Any) -> str:
    """Tells whether a name still stands for the same weights, from a sample of every tensor."""
    config = model.visual.preprocess_cfg
    digest = hashlib.sha256(repr([tuple(config["mean"]), tuple(config["std"]), config["resize_mode"]]).encode())
    # Sorted by value, so that a release of open_clip may rename or reorder its tensors.
    for sample in sorted(weight.flatten()[:256].numpy().tobytes() for weight in model.parameters()):
        digest.update(sample)
    return digest.hexdigest()[:16]
