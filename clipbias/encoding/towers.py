"""The image and text halves of an open_clip model, as fast as each can safely run."""

from collections.abc import Callable
from typing import Any

import timm.layers
import timm.models.vision_transformer as timm_vit
import torch
from open_clip.model import CLIP
from open_clip.modified_resnet import ModifiedResNet
from open_clip.transformer import QuickGELU, ResidualAttentionBlock, TextTransformer, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from clipbias.encoding.kernels import PackedConvolution, PackedLinear
from clipbias.encoding.networks import Tower, in_small_batches
from clipbias.encoding.transformer import Layer, OneQueryAttention, TunedLayers, TunedTransformer

_MID_GREY = 128


def image_tower(model: Any, dtype: torch.dtype) -> Tower | None:
    """Takes uint8 pixels (n, height, width, 3)."""
    visual = model.visual
    if type(visual) is ModifiedResNet:
        # bfloat16 moves RN50's vectors by 5% of their length, and still by 1% in the last stage alone.
        return Tower(_ResNet(visual), torch.float32)
    reads_class_token = type(visual) is VisionTransformer and visual.attn_pool is None and visual.pool_type == "tok"
    if reads_class_token and (layers := _layers(visual.transformer)):
        return Tower(_VisionTransformer(visual, layers, dtype), dtype)
    if pools_by_attention(visual) and (layers := _timm_layers(visual.trunk)):
        trunk, body = visual.trunk, TunedLayers(layers, dtype, causal=False)

        def run(pixels: Tensor) -> Tensor:
            x = trunk.norm_pre(trunk._pos_embed(trunk.patch_embed(standardise(pixels, visual))))
            return visual.head(trunk.forward_head(trunk.norm(body(x.contiguous()))))

        return Tower(run, dtype)
    return None


def text_tower(model: Any, dtype: torch.dtype) -> Tower | None:
    """Takes tokens (n, context length)."""
    if type(model) is not CLIP:
        return _siglip_text_tower(getattr(model, "text", None), dtype)
    causal = model.attn_mask is not None and model.text_pool_type == "argmax"
    if not (causal and isinstance(model.text_projection, Tensor) and (layers := _layers(model.transformer))):
        return None
    transformer = TunedTransformer(layers, dtype, causal=True)

    def run(tokens: Tensor) -> Tensor:
        # Under a causal mask the padding after the end token cannot affect it.
        ends = tokens.argmax(-1)
        length = int(ends.max()) + 1
        x = model.token_embedding(tokens[:, :length]) + model.positional_embedding[:length]
        return model.ln_final(transformer(x, ends)) @ model.text_projection

    return Tower(run, dtype)


def _siglip_text_tower(text: Any, dtype: torch.dtype) -> Tower | None:
    if type(text) is not TextTransformer or text.attn_mask is not None or text.cls_emb is not None:
        return None
    is_plain = text.pool_type == "last" and isinstance(text.text_projection, nn.Linear) and not text.use_pad_mask
    if not (is_plain and (layers := _layers(text.transformer))):
        return None
    transformer = TunedTransformer(layers, dtype, causal=False)

    def run(tokens: Tensor) -> Tensor:
        x = text.token_embedding(tokens) + text.positional_embedding[: tokens.shape[1]]
        return text.text_projection(text.ln_final(transformer(x, -1)))

    return Tower(in_small_batches(run), dtype)


def pools_by_attention(visual: Any) -> bool:
    """Whether it is one of timm's ViTs with a pooling head, as SigLIP is."""
    trunk: Any = getattr(visual, "trunk", None)
    return type(trunk) is timm_vit.VisionTransformer and trunk.attn_pool is not None


def _gelu(activation: Any) -> str | None:
    if isinstance(activation, nn.GELU):
        return activation.approximate
    return {QuickGELU: "quick", timm.layers.GELU: "none", timm.layers.GELUTanh: "tanh"}.get(type(activation))


def _layers(transformer: Any) -> list[Layer] | None:
    """None unless every block is of the plain kind."""
    layers = []
    for block in getattr(transformer, "resblocks", ()):
        is_plain = type(block) is ResidualAttentionBlock and isinstance(block.ls_1, nn.Identity)
        if not (is_plain and (gelu := _gelu(block.mlp.gelu))):
            return None
        attention, mlp = block.attn, block.mlp
        weights = (attention.in_proj_weight, attention.in_proj_bias, attention.out_proj, attention.num_heads)
        layers.append(Layer((block.ln_1, block.ln_2), *weights, (mlp.c_fc, mlp.c_proj), gelu))
    return layers


def _timm_layers(trunk: Any) -> list[Layer] | None:
    layers = []
    for block in trunk.blocks:
        if (type(block), type(block.mlp)) != (timm_vit.Block, timm.layers.Mlp):
            return None
        attention, mlp = block.attn, block.mlp
        is_plain = all(
            isinstance(part, nn.Identity) for part in (block.ls1, attention.q_norm, attention.norm, mlp.norm)
        )
        if not (is_plain and attention.qkv.bias is not None and (gelu := _gelu(mlp.act))):
            return None
        weights = (attention.qkv.weight, attention.qkv.bias, attention.proj, attention.num_heads)
        layers.append(Layer((block.norm1, block.norm2), *weights, (mlp.fc1, mlp.fc2), gelu))
    return layers


def standardise(pixels: Tensor, visual: Any) -> Tensor:
    """Turn uint8 pixels (n, height, width, 3) into the float32 (n, 3, height, width) that `visual` takes."""
    mean, deviation = _pixel_statistics(visual, pixels.device)
    return pixels.permute(0, 3, 1, 2).float().sub_(mean[:, None, None]).div_(deviation[:, None, None])


def _pixel_statistics(visual: Any, device: torch.device) -> tuple[Tensor, Tensor]:
    mean, deviation = (torch.tensor(visual.preprocess_cfg[key], device=device) * 255 for key in ("mean", "std"))
    return mean, deviation


class _VisionTransformer:
    def __init__(self, visual: Any, layers: list[Layer], dtype: torch.dtype) -> None:
        self.visual = visual
        # Standardising is folded into the weights, because whole pixel values are exact in bfloat16.
        mean, deviation = _pixel_statistics(visual, visual.proj.device)
        weight = visual.conv1.weight.permute(0, 2, 3, 1) / deviation
        bias = (weight * (_MID_GREY - mean)).sum((1, 2, 3))
        self.embed = PackedLinear(weight.flatten(1), bias, dtype)
        self.transformer = TunedTransformer(layers, dtype, causal=False)

    def __call__(self, pixels: Tensor) -> Tensor:
        visual, (height, width) = self.visual, self.visual.patch_size
        patches = pixels.unfold(1, height, height).unfold(2, width, width).permute(0, 1, 2, 4, 5, 3)
        patches = patches.flatten(3).flatten(1, 2).to(self.embed.dtype).sub_(_MID_GREY)
        x = torch.cat([visual.class_embedding.expand(len(pixels), 1, -1), self.embed(patches).float()], 1)
        x = visual.ln_pre(x.add_(visual.positional_embedding))
        return visual.ln_post(self.transformer(x, 0)) @ visual.proj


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
