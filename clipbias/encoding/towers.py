"""The image and text halves of an open_clip model, as fast as each can safely run.

An architecture with no conversion here runs through open_clip's own forward pass, in float32.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from open_clip.model import CLIP
from open_clip.modified_resnet import ModifiedResNet
from open_clip.transformer import VisionTransformer
from torch import Tensor
from torch.nn import functional

from clipbias.encoding.kernels import PackedConvolution, PackedLinear
from clipbias.encoding.transformer import OneQueryAttention, TunedTransformer, is_plain

_MID_GREY = 128


@dataclass(frozen=True)
class Tower:
    run: Callable[[Tensor], Tensor]
    dtype: torch.dtype

    @property
    def arithmetic(self) -> str:
        return str(self.dtype).removeprefix("torch.")


def image_tower(model: Any, dtype: torch.dtype) -> Tower:
    """Takes uint8 pixels (n, height, width, 3)."""
    visual = model.visual
    if type(visual) is ModifiedResNet:
        # bfloat16 moves RN50's vectors by 5% of their length, and still by 1% in the last stage alone.
        return Tower(_ResNet(visual), torch.float32)
    if (
        type(visual) is VisionTransformer
        and visual.attn_pool is None
        and visual.pool_type == "tok"
        and is_plain(visual.transformer)
    ):
        return Tower(_VisionTransformer(visual, dtype), dtype)
    return Tower(lambda pixels: model.encode_image(standardise(pixels, visual), normalize=False), torch.float32)


def text_tower(model: Any, dtype: torch.dtype) -> Tower:
    """Takes tokens (n, context length)."""
    causal = type(model) is CLIP and model.attn_mask is not None and model.text_pool_type == "argmax"
    if not (causal and is_plain(model.transformer) and isinstance(model.text_projection, Tensor)):
        return Tower(lambda tokens: model.encode_text(tokens, normalize=False), torch.float32)
    transformer = TunedTransformer(model.transformer, dtype, causal=True)

    def run(tokens: Tensor) -> Tensor:
        # Under a causal mask the padding after the end token cannot affect it.
        ends = tokens.argmax(-1)
        length = int(ends.max()) + 1
        x = model.token_embedding(tokens[:, :length]) + model.positional_embedding[:length]
        return model.ln_final(transformer(x, ends)) @ model.text_projection

    return Tower(run, dtype)


def standardise(pixels: Tensor, visual: Any) -> Tensor:
    """Turn uint8 pixels (n, height, width, 3) into the float32 (n, 3, height, width) that `visual` takes."""
    mean, deviation = _pixel_statistics(visual, pixels.device)
    return pixels.permute(0, 3, 1, 2).float().sub_(mean[:, None, None]).div_(deviation[:, None, None])


def _pixel_statistics(visual: Any, device: torch.device) -> tuple[Tensor, Tensor]:
    mean, deviation = (torch.tensor(visual.preprocess_cfg[key], device=device) * 255 for key in ("mean", "std"))
    return mean, deviation


class _VisionTransformer:
    def __init__(self, visual: Any, dtype: torch.dtype) -> None:
        self.visual = visual
        # Standardising is folded into the weights, because whole pixel values are exact in bfloat16.
        mean, deviation = _pixel_statistics(visual, visual.proj.device)
        weight = visual.conv1.weight.permute(0, 2, 3, 1) / deviation
        bias = (weight * (_MID_GREY - mean)).sum((1, 2, 3))
        self.embed = PackedLinear(weight.flatten(1), bias, dtype)
        self.transformer = TunedTransformer(visual.transformer, dtype, causal=False)

    def __call__(self, pixels: Tensor) -> Tensor:
        visual, (height, width) = self.visual, self.visual.patch_size
        patches = pixels.unfold(1, height, height).unfold(2, width, width).permute(0, 1, 2, 4, 5, 3)
        patches = patches.flatten(3).flatten(1, 2).to(self.embed.dtype).sub_(_MID_GREY)
        x = torch.cat([visual.class_embedding.expand(len(pixels), 1, -1), self.embed(patches).float()], 1)
        x = visual.ln_pre(x.add_(visual.positional_embedding))
        first = torch.zeros(len(x), dtype=torch.long, device=x.device)
        return visual.ln_post(self.transformer(x, first)) @ visual.proj


def _shrink(x: Tensor, stride: int) -> Tensor:
    return functional.avg_pool2d(x, stride) if stride > 1 else x


class _Bottleneck:
    def __init__(self, block: Any) -> None:
        self.stride = block.stride
        self.first, self.second, self.third = _convolutions(block)
        self.shortcut = block.downsample and PackedConvolution(*block.downsample[1:], relu=False)

    def __call__(self, x: Tensor) -> Tensor:
        y = _shrink(self.second(self.first(x)), self.stride)
        return self.third(y, self.shortcut(_shrink(x, self.stride)) if self.shortcut else x)


def _convolutions(module: Any) -> list[PackedConvolution]:
    return [PackedConvolution(getattr(module, f"conv{i}"), getattr(module, f"bn{i}")) for i in (1, 2, 3)]


class _ResNet:
    def __init__(self, visual: Any) -> None:
        self.visual = visual
        blocks = [*visual.layer1, *visual.layer2, *visual.layer3, *visual.layer4]
        self.layers: list[Callable[[Tensor], Tensor]] = [
            *_convolutions(visual),
            visual.avgpool,
            *(_Bottleneck(block) for block in blocks),
        ]
        pool = visual.attnpool
        projections = (pool.q_proj, pool.k_proj, pool.v_proj)
        weights, biases = [p.weight for p in projections], [p.bias for p in projections]
        self.attend = OneQueryAttention(weights, biases, pool.c_proj, pool.num_heads)

    def __call__(self, pixels: Tensor) -> Tensor:
        # On a CPU, a few images at a time keep the feature maps in cache.
        parts = pixels.split(2) if pixels.device.type == "cpu" else [pixels]
        tokens = torch.cat([self._features(part) for part in parts])
        tokens = torch.cat([tokens.mean(1, keepdim=True), tokens], 1).add_(self.visual.attnpool.positional_embedding)
        return self.attend(tokens[:, 0], tokens)

    def _features(self, pixels: Tensor) -> Tensor:
        x = standardise(pixels, self.visual)
        for layer in self.layers:
            x = layer(x)
        return x.flatten(2).mT
