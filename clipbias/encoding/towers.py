"""CLIP's image and text halves, as fast as each can safely run.

They are built from weights under open_clip's names, which may be its modules or a `Checkpoint`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from clipbias.encoding.gradcam import Split
from clipbias.encoding.kernels import PackedConvolution, PackedLinear
from clipbias.encoding.transformer import Layer, OneQueryAttention, TunedTransformer

Statistics = tuple[Sequence[float], Sequence[float]]
"""Each colour's mean and deviation, on a scale of 0 to 1."""

_MID_GREY = 128
_CELL = 32
"""The pixels along a side of one of a ResNet's last features."""


def layer_of(block: Any, heads: int, gelu: str) -> Layer:
    attention, mlp = block.attn, block.mlp
    weights = (attention.in_proj_weight, attention.in_proj_bias, attention.out_proj)
    return Layer((block.ln_1, block.ln_2), *weights, heads, (mlp.c_fc, mlp.c_proj), gelu)


def standardise(pixels: Tensor, statistics: Statistics) -> Tensor:
    """Turn uint8 pixels (n, height, width, 3) into the float32 (n, 3, height, width) that open_clip takes."""
    mean, deviation = torch.tensor(statistics, device=pixels.device)[..., None, None] * 255
    return pixels.permute(0, 3, 1, 2).float().sub_(mean).div_(deviation)


class CausalText:
    """Takes tokens (n, context length)."""

    def __init__(self, model: Any, layers: Sequence[Layer], dtype: torch.dtype) -> None:
        self.words, self.positions = model.token_embedding.weight, model.positional_embedding
        self.transformer = TunedTransformer(layers, dtype, causal=True)
        self.norm, self.projection = model.ln_final, model.text_projection

    def __call__(self, tokens: Tensor) -> Tensor:
        # Under a causal mask the padding after the end token cannot affect it.
        ends = tokens.argmax(-1)
        length = int(ends.max()) + 1
        x = functional.embedding(tokens[:, :length], self.words) + self.positions[:length]
        return self.norm(self.transformer(x, ends)) @ self.projection


class Patches:
    """Turns uint8 pixels (n, height, width, 3) into a ViT's first tokens."""

    def __init__(self, weight: Tensor, statistics: Statistics, dtype: torch.dtype) -> None:
        # Standardising is folded into the weights, because whole pixel values are exact in bfloat16.
        mean, deviation = weight.new_tensor(statistics) * 255
        self.size, weight = weight.shape[2:], weight.permute(0, 2, 3, 1) / deviation
        self.embed = PackedLinear(weight.flatten(1), (weight * (_MID_GREY - mean)).sum((1, 2, 3)), dtype)

    def __call__(self, pixels: Tensor) -> Tensor:
        height, width = self.size
        patches = pixels.unfold(1, height, height).unfold(2, width, width).permute(0, 1, 2, 4, 5, 3)
        return self.embed(patches.flatten(3).flatten(1, 2).to(self.embed.dtype).sub_(_MID_GREY)).float()


class VisionTransformer:
    """Takes uint8 pixels (n, height, width, 3)."""

    def __init__(self, visual: Any, layers: Sequence[Layer], statistics: Statistics, dtype: torch.dtype) -> None:
        self.patches = Patches(visual.conv1.weight, statistics, dtype)
        self.first, self.positions = visual.class_embedding, visual.positional_embedding
        self.transformer = TunedTransformer(layers, dtype, causal=False)
        self.norms, self.projection = (visual.ln_pre, visual.ln_post), visual.proj

    def __call__(self, pixels: Tensor) -> Tensor:
        return self._head(self._features(pixels))

    def split(self, pixels: Tensor) -> Split:
        rows, columns = (side // patch for side, patch in zip(pixels.shape[1:3], self.patches.size, strict=True))
        return Split(self._features(pixels), self._head, (rows, columns))

    def _features(self, pixels: Tensor) -> Tensor:
        x = torch.cat([self.first.expand(len(pixels), 1, -1), self.patches(pixels)], 1)
        return self.transformer.body(self.norms[0](x.add_(self.positions)))

    def _head(self, tokens: Tensor) -> Tensor:
        return self.norms[1](self.transformer.last(tokens, 0)) @ self.projection


class ResNet:
    """Takes uint8 pixels. Always float32: bfloat16 moves RN50's vectors by 5%, or 1% in the last stage alone."""

    def __init__(self, visual: Any, heads: int, statistics: Statistics) -> None:
        self.statistics = statistics
        self.layers: list[Callable[[Tensor], Tensor]] = [*_convolutions(visual, stride=2), lambda x: _shrink(x, 2)]
        for number, stage in enumerate((visual.layer1, visual.layer2, visual.layer3, visual.layer4)):
            first, *rest = stage
            self.layers += [_Bottleneck(first, 2 if number else 1), *(_Bottleneck(block, 1) for block in rest)]
        pool = visual.attnpool
        projections = (pool.q_proj, pool.k_proj, pool.v_proj)
        weights, biases = [p.weight for p in projections], [p.bias for p in projections]
        self.positions, self.attend = pool.positional_embedding, OneQueryAttention(weights, biases, pool.c_proj, heads)

    def __call__(self, pixels: Tensor) -> Tensor:
        # On a CPU, a few images at a time keep the feature maps in cache.
        parts = pixels.split(2) if pixels.device.type == "cpu" else [pixels]
        return self._head(torch.cat([self._features(part) for part in parts]))

    def split(self, pixels: Tensor) -> Split:
        return Split(self._features(pixels), self._head, (pixels.shape[1] // _CELL, pixels.shape[2] // _CELL))

    def _head(self, tokens: Tensor) -> Tensor:
        tokens = torch.cat([tokens.mean(1, keepdim=True), tokens], 1).add_(self.positions)
        return self.attend(tokens[:, 0], tokens)

    def _features(self, pixels: Tensor) -> Tensor:
        x = standardise(pixels, self.statistics)
        for layer in self.layers:
            x = layer(x)
        return x.flatten(2).mT


class _Bottleneck:
    def __init__(self, block: Any, stride: int) -> None:
        self.stride, self.shortcut = stride, None
        self.first, self.second, self.third = _convolutions(block)
        if downsample := getattr(block, "downsample", None):
            *_, convolution, norm = downsample
            self.shortcut = PackedConvolution(convolution, norm, relu=False)

    def __call__(self, x: Tensor) -> Tensor:
        y = _shrink(self.second(self.first(x)), self.stride)
        return self.third(y, self.shortcut(_shrink(x, self.stride)) if self.shortcut else x)


def _convolutions(part: Any, stride: int = 1) -> list[PackedConvolution]:
    return [
        PackedConvolution(part.conv1, part.bn1, stride=stride),
        PackedConvolution(part.conv2, part.bn2),
        PackedConvolution(part.conv3, part.bn3),
    ]


def _shrink(x: Tensor, stride: int) -> Tensor:
    return functional.avg_pool2d(x, stride) if stride > 1 else x
