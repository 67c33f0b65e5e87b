"""SigLIP and SigLIP 2 from files to stored vectors, against their own libraries' loops under bf16 autocast."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from transformers import AutoModel, AutoProcessor

from benchmarks.encoding import Loop, flickr_photos, in_batches, open_clip_loop, race, under_autocast
from benchmarks.measuring import Wait

_SIGLIP = "google/siglip-base-patch16-224"
_SIGLIP_2_FILES = ("open_clip_config.json", "open_clip_model.safetensors", "tokenizer.json", "tokenizer_config.json")
_TARGET = 1.7


def against_their_libraries() -> Iterator[Wait]:
    photos = flickr_photos()[:160]
    yield race("SigLIP", _SIGLIP, photos, "transformers under autocast", under_autocast(_transformers_loop()), _TARGET)
    with tempfile.TemporaryDirectory() as folder:
        for file in _SIGLIP_2_FILES:
            Path(folder, file).symlink_to(hf_hub_download("timm/ViT-B-16-SigLIP2", file))
        peer = under_autocast(open_clip_loop(f"local-dir:{folder}"))
        yield race("SigLIP 2", folder, photos, "open_clip under autocast", peer, _TARGET)


def _transformers_loop() -> Loop:
    model, processor = AutoModel.from_pretrained(_SIGLIP), AutoProcessor.from_pretrained(_SIGLIP)

    def encode(paths: Sequence[Path]) -> torch.Tensor:
        pixels = processor(images=[Image.open(path) for path in paths], return_tensors="pt")
        return model.get_image_features(**pixels).pooler_output

    return in_batches(encode)
