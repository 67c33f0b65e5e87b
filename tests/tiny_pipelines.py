"""The real diffusers pipeline classes, on tiny components with random weights."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

_UNET = {
    "sample_size": 8,
    "block_out_channels": (8, 16),
    "layers_per_block": 1,
    "norm_num_groups": 4,
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D"),
    "up_block_types": ("CrossAttnUpBlock2D", "UpBlock2D"),
    "cross_attention_dim": 16,
    "attention_head_dim": 2,
}


def _libraries():
    return pytest.importorskip("diffusers"), pytest.importorskip("transformers")


def _shared_components(vae_levels=2):
    diffusers, transformers = _libraries()
    torch.manual_seed(0)
    letters = "abcdefghijklmnopqrstuvwxyz"
    words = ["<|startoftext|>", *letters, *(f"{letter}</w>" for letter in letters), "<|endoftext|>"]
    vocabulary = {word: index for index, word in enumerate(words)}
    text = transformers.CLIPTextConfig(
        vocab_size=len(words),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        bos_token_id=0,
        eos_token_id=len(words) - 1,
    )
    return {
        "tokenizer": transformers.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77),
        "text_encoder": transformers.CLIPTextModel(text),
        "scheduler": diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        "vae": diffusers.AutoencoderKL(
            block_out_channels=(8,) * vae_levels,
            down_block_types=("DownEncoderBlock2D",) * vae_levels,
            up_block_types=("UpDecoderBlock2D",) * vae_levels,
            norm_num_groups=4,
        ),
    }


def save_tiny_unclip(folder, same_encoder_as=None):
    diffusers, transformers = _libraries()
    components = _shared_components()
    vision = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 3, "num_attention_heads": 4}
    config = transformers.CLIPVisionConfig(**vision, image_size=32, patch_size=8, projection_dim=24)
    encoder = transformers.CLIPVisionModelWithProjection(config)
    if same_encoder_as:
        encoder.load_state_dict(_renamed(load_file(Path(same_encoder_as) / "open_clip_model.safetensors")))
    diffusers.StableUnCLIPImg2ImgPipeline(
        feature_extractor=transformers.CLIPImageProcessor(size=32, crop_size=32),
        image_encoder=encoder,
        image_normalizer=diffusers.StableUnCLIPImageNormalizer(embedding_dim=24),
        image_noising_scheduler=diffusers.DDPMScheduler(),
        unet=diffusers.UNet2DConditionModel(
            **_UNET, class_embed_type="projection", projection_class_embeddings_input_dim=48
        ),
        **components,
    ).save_pretrained(folder)
    return str(folder)


def _renamed(weights):
    """An open_clip image tower under the names that transformers gives it."""
    names = {
        "transformer.resblocks": "encoder.layers",
        "class_embedding": "embeddings.class_embedding",
        "positional_embedding": "embeddings.position_embedding.weight",
        "conv1": "embeddings.patch_embedding",
        "ln_pre": "pre_layrnorm",
        "ln_post": "post_layernorm",
        "ln_": "layer_norm",
        "attn.": "self_attn.",
        "c_fc": "fc1",
        "c_proj": "fc2",
        "visual.": "vision_model.",
    }
    renamed = {"visual_projection.weight": weights.pop("visual.proj").T}
    for key, tensor in weights.items():
        if not key.startswith("visual."):
            continue
        for old, new in names.items():
            key = key.replace(old, new)
        if "in_proj_" in key:
            renamed |= {key.replace("in_proj_", f"{n}_proj."): t for n, t in zip("qkv", tensor.chunk(3), strict=True)}
        else:
            renamed[key] = tensor
    return renamed
