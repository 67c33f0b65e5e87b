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


def save_tiny_pix2pix(folder):
    diffusers, _ = _libraries()
    diffusers.StableDiffusionInstructPix2PixPipeline(
        **_shared_components(),
        unet=diffusers.UNet2DConditionModel(**_UNET, in_channels=8),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(folder)
    return str(folder)


def save_tiny_stylegan(path, width=4):
    """A 16 px generator in rosinality's format. A `width` of 2 gives StyleGAN-Human's shape."""
    torch.manual_seed(0)
    blur = torch.outer(*[torch.tensor([1.0, 3, 3, 1])] * 2) / 16
    weights = {
        "input.input": torch.randn(1, 32, 4, width),
        "style.1.weight": 100 * torch.randn(16, 16),
        "style.1.bias": torch.zeros(16),
    }
    for index, name in enumerate(["conv1", *(f"convs.{i}" for i in range(4))]):
        scale = 2 ** ((index + 1) // 2)
        weights |= {f"{name}.conv.weight": torch.randn(1, 32, 32, 3, 3), f"{name}.noise.weight": torch.zeros(1)}
        weights |= {
            f"{name}.activate.bias": torch.zeros(32),
            f"noises.noise_{index}": torch.randn(1, 1, 4 * scale, width * scale),
        }
        weights |= {f"{name}.conv.blur.kernel": blur} if index % 2 else {}
    for name in ("to_rgb1", "to_rgbs.0", "to_rgbs.1"):
        weights |= {f"{name}.conv.weight": 0.2 * torch.randn(1, 3, 32, 1, 1), f"{name}.bias": torch.zeros(1, 3, 1, 1)}
        weights[f"{name}.upsample.kernel"] = blur
    for name in [key.removesuffix(".weight") for key in weights if key.endswith(".conv.weight")]:
        weights |= {f"{name}.modulation.weight": torch.randn(32, 16), f"{name}.modulation.bias": torch.ones(32)}
    torch.save({"g_ema": weights, "latent_avg": torch.zeros(16)}, path)
    return path
