"""CLIP, SigLIP and SigLIP 2 in the format of transformers or sentence-transformers. No code of theirs is ever run."""

import json
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError
from PIL import Image
from torch import Tensor

from clipbias.encoding import gradcam
from clipbias.encoding.encoder import WHOLE_IMAGE, Heat, centred_box
from clipbias.encoding.images import trim_thin
from clipbias.encoding.loading import load_patiently
from clipbias.encoding.names import ModelSpec
from clipbias.encoding.networks import TorchEncoder, Tower, alone_on, in_small_batches
from clipbias.encoding.transformer import Layer, PooledTransformer, TunedTransformer
from clipbias.errors import ClipbiasError, require
from clipbias.vectors import Floats, Integers, Mask

_CLASSES = {"clip": "CLIPModel", "siglip": "SiglipModel", "siglip2": "Siglip2Model"}
_ACTIVATIONS = {"quick_gelu": "quick", "gelu": "none", "gelu_pytorch_tanh": "tanh"}
_IMAGE_INPUTS = ("pixel_values", "pixel_attention_mask", "spatial_shapes")
_PREPROCESSING = ("image_mean", "image_std", "do_normalize", "do_center_crop")


class TransformersEncoder(TorchEncoder):
    def __init__(self, spec: ModelSpec, device: str | None = None) -> None:
        for package in ("transformers", "sentencepiece", "google.protobuf"):
            require(package, "models")
        model, self.processor, self.tokenizer = load_patiently(spec.name, lambda: _load(spec.architecture))
        super().__init__(device)
        self.adopt(model, json.dumps([getattr(self.processor, key, None) for key in _PREPROCESSING]))
        self.kind = model.config.model_type
        self.context_length = model.config.text_config.max_position_embeddings
        self._crops = bool(getattr(self.processor, "do_center_crop", False))
        # Under CLIP's causal mask, padding cannot reach the end token anyway.
        self._masks_padding = self.kind != "clip" and "attention_mask" in self.tokenizer.model_input_names
        self._tokenizing = threading.Lock()

    def crop(self, image: Image.Image, precision: str = "auto") -> list[Tensor]:
        seen = self.processor(trim_thin(image) if self._crops else image, return_tensors="pt")
        return [seen[name] for name in _IMAGE_INPUTS if name in seen]

    def encode_crops(self, crops: Sequence[list[Tensor]], precision: str = "auto") -> Floats:
        return self.run("image", precision, *(torch.cat(parts) for parts in zip(*crops, strict=True)))

    def tokenize(self, texts: Sequence[str]) -> tuple[Tensor, Integers, Mask]:
        with self._tokenizing:  # The tokenizer changes its own settings for each call.
            lengths = np.array([len(ids) for ids in self.tokenizer(list(texts), verbose=False)["input_ids"]], np.int32)
            # SigLIP reads its last position, so it needs the padding that it was trained with.
            tokens = self.tokenizer(
                list(texts), padding="max_length", truncation=True, max_length=self.context_length, return_tensors="pt"
            )
        ids = tokens["input_ids"]
        return (
            torch.stack([ids, tokens["attention_mask"]], 1) if self._masks_padding else ids,
            lengths,
            lengths > self.context_length,
        )

    def stock_tower(self, modality: str) -> Tower:
        if modality == "image":
            return Tower(lambda *inputs: self.model.get_image_features(*inputs).pooler_output)

        def run(tokens: Tensor) -> Tensor:
            inputs = tokens.unbind(1) if self._masks_padding else [tokens]
            return self.model.get_text_features(*inputs).pooler_output

        return Tower(in_small_batches(run))

    def tuned_tower(self, modality: str, dtype: torch.dtype) -> Tower | None:
        half = self.model.vision_model if modality == "image" else self.model.text_model
        has_mask = self.kind == "siglip2" if modality == "image" else self._masks_padding
        if has_mask or half.config.hidden_act not in _ACTIVATIONS:
            return None
        layers = [_layer(layer, half.config) for layer in half.encoder.layers]
        if modality == "image":
            return Tower((_clip_images if self.kind == "clip" else _siglip_images)(self.model, layers, dtype), dtype)
        return Tower((_clip_texts if self.kind == "clip" else _siglip_texts)(self.model, layers, dtype), dtype)

    def heat(self, image: Image.Image, direction: Floats) -> Heat | None:
        if self.kind == "siglip2":  # Its grid follows each image's shape.
            return None
        with alone_on(self.device):
            (pixels,) = self.crop(image)
            cells = gradcam.grad_cam(gradcam.split_transformers(self.model, pixels.to(self.device)), direction)
        if not self._crops:
            return Heat(cells, WHOLE_IMAGE)
        resized = self.processor(trim_thin(image), do_center_crop=False, return_tensors="pt")["pixel_values"]
        return Heat(cells, centred_box(pixels.shape[3] / resized.shape[3], pixels.shape[2] / resized.shape[2]))


def _layer(layer: Any, config: Any) -> Layer:
    attention = layer.self_attn
    parts = (attention.q_proj, attention.k_proj, attention.v_proj)
    return Layer(
        (layer.layer_norm1, layer.layer_norm2),
        torch.cat([part.weight for part in parts]),
        torch.cat([part.bias for part in parts]),
        attention.out_proj,
        config.num_attention_heads,
        (layer.mlp.fc1, layer.mlp.fc2),
        _ACTIVATIONS[config.hidden_act],
    )


def _clip_images(model: Any, layers: list[Layer], dtype: torch.dtype) -> Any:
    vision, transformer = model.vision_model, TunedTransformer(layers, dtype, causal=False)
    return lambda pixels: model.visual_projection(
        vision.post_layernorm(transformer(vision.pre_layrnorm(vision.embeddings(pixels)), 0))
    )


def _siglip_images(model: Any, layers: list[Layer], dtype: torch.dtype) -> Any:
    vision, head = model.vision_model, model.vision_model.head
    pool = layers[-1]._replace(
        norms=(vision.post_layernorm, head.layernorm),
        weight=head.attention.in_proj_weight,
        bias=head.attention.in_proj_bias,
        output=head.attention.out_proj,
        feed_forward=(head.mlp.fc1, head.mlp.fc2),
    )
    transformer = PooledTransformer(layers, pool, head.probe, dtype)
    return lambda pixels: transformer(vision.embeddings(pixels))


def _clip_texts(model: Any, layers: list[Layer], dtype: torch.dtype) -> Any:
    text, transformer = model.text_model, TunedTransformer(layers, dtype, causal=True)

    def run(tokens: Tensor) -> Tensor:
        # Older configurations give 2 for the end token, which is really the highest.
        ends = (tokens if text.eos_token_id == 2 else (tokens == text.eos_token_id).int()).argmax(-1)
        x = text.embeddings(tokens[:, : int(ends.max()) + 1])
        return model.text_projection(text.final_layer_norm(transformer(x, ends)))

    return run


def _siglip_texts(model: Any, layers: list[Layer], dtype: torch.dtype) -> Any:
    text, transformer = model.text_model, TunedTransformer(layers, dtype, causal=False)
    return in_small_batches(lambda tokens: text.head(text.final_layer_norm(transformer(text.embeddings(tokens), -1))))


def _load(place: str) -> tuple[Any, Any, Any]:
    import transformers

    subfolder = _subfolder(place)
    config = _read(place, f"{subfolder}/config.json".lstrip("/"))
    if config is None:
        raise ClipbiasError(f"{place} has no config.json. If it is in open_clip's format, name it as hf-hub:{place}.")
    if config.get("model_type") not in _CLASSES:
        raise ClipbiasError(
            f"{place} is a model of type {config.get('model_type')!r}, and only CLIP, SigLIP and SigLIP 2 are loaded. "
            "Bring its vectors as external:NAME, or in Python wrap it with own_model()."
        )
    options: dict[str, Any] = {"subfolder": subfolder, "trust_remote_code": False}
    bars = transformers.utils.logging
    previous = bars.set_tqdm_hook(lambda make, args, kwargs: make(*args, **kwargs | {"disable": True}))
    try:
        model, report = getattr(transformers, _CLASSES[config["model_type"]]).from_pretrained(
            place, dtype=torch.float32, weights_only=True, output_loading_info=True, **options
        )
    finally:
        bars.set_tqdm_hook(previous)
    if missing := sorted(report["missing_keys"]):  # transformers fills these with random numbers, and only warns.
        raise ClipbiasError(f"The weights in {place} lack {len(missing)} tensors, such as {missing[0]}.")
    tokenizer = transformers.AutoTokenizer.from_pretrained(place, **options)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # It makes an empty one where the files are missing.
        raise ClipbiasError(f"{place} has no tokenizer files. Save the model's processor there too.")
    return model, transformers.AutoImageProcessor.from_pretrained(place, **options), tokenizer


def _subfolder(place: str) -> str:
    """sentence-transformers lists its steps in modules.json, and keeps the model in the first one's folder."""
    if not Path(place).is_dir() and _read(place, "config.json") is not None:
        return ""
    first, *rest = _read(place, "modules.json") or [{"path": ""}]
    if others := [step["type"] for step in rest if not step["type"].endswith("Normalize")]:
        raise ClipbiasError(f"{place} passes its vectors through {others[0]}. In Python, wrap it with own_model().")
    return first["path"]


def _read(place: str, name: str) -> Any:
    """A JSON file of a folder or a hub repository, or None where there is no such file."""
    try:
        file = Path(place, name) if Path(place).is_dir() else Path(hf_hub_download(place, name))
    except RemoteEntryNotFoundError:
        return None
    return json.loads(file.read_bytes()) if file.exists() else None
