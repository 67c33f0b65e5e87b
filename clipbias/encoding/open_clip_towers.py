"""Which of open_clip's modules have a tuned tower."""

from typing import Any

import timm.layers
import timm.models.vision_transformer as timm_vit
import torch
from open_clip.model import CLIP
from open_clip.modified_resnet import ModifiedResNet
from open_clip.transformer import QuickGELU, ResidualAttentionBlock, TextTransformer, VisionTransformer
from torch import Tensor, nn

from clipbias.encoding import towers
from clipbias.encoding.gradcam import pools_by_attention
from clipbias.encoding.networks import Tower, in_small_batches
from clipbias.encoding.transformer import Layer, PooledTransformer, TunedTransformer


def image_tower(model: Any, statistics: towers.Statistics, dtype: torch.dtype) -> Tower | None:
    """Takes uint8 pixels (n, height, width, 3)."""
    visual = model.visual
    if type(visual) is ModifiedResNet:
        return Tower(towers.ResNet(visual, visual.attnpool.num_heads, statistics))
    reads_class_token = type(visual) is VisionTransformer and visual.attn_pool is None and visual.pool_type == "tok"
    if reads_class_token and (layers := _layers(visual.transformer)):
        return Tower(towers.VisionTransformer(visual, layers, statistics, dtype), dtype)
    if pools_by_attention(visual) and (layers := _timm_layers(visual.trunk)) and (pool := _timm_pool(visual.trunk)):
        trunk = visual.trunk
        transformer = PooledTransformer(layers, pool, trunk.attn_pool.latent, dtype)

        def run(pixels: Tensor) -> Tensor:
            x = trunk.norm_pre(trunk._pos_embed(trunk.patch_embed(towers.standardise(pixels, statistics))))
            return visual.head(trunk.head(trunk.fc_norm(transformer(x))))

        return Tower(run, dtype)
    return None


def text_tower(model: Any, dtype: torch.dtype) -> Tower | None:
    """Takes tokens (n, context length)."""
    if type(model) is not CLIP:
        return _siglip_text_tower(getattr(model, "text", None), dtype)
    causal = model.attn_mask is not None and model.text_pool_type == "argmax"
    if not (causal and isinstance(model.text_projection, Tensor) and (layers := _layers(model.transformer))):
        return None
    return Tower(towers.CausalText(model, layers, dtype), dtype)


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
        layers.append(towers.layer_of(block, block.attn.num_heads, gelu))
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


def _timm_pool(trunk: Any) -> Layer | None:
    pool = trunk.attn_pool
    is_plain = type(pool) is timm.layers.AttentionPoolLatent and pool.latent_len == 1 and not trunk.num_prefix_tokens
    if not (is_plain and (gelu := _gelu(pool.mlp.act))):
        return None
    weights = (torch.cat([pool.q.weight, pool.kv.weight]), torch.cat([pool.q.bias, pool.kv.bias]), pool.proj)
    return Layer((trunk.norm, pool.norm), *weights, pool.num_heads, (pool.mlp.fc1, pool.mlp.fc2), gelu)
