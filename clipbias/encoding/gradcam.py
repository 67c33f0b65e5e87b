"""Grad-CAM (Selvaraju et al., 2017): where in an image a query's score comes from.

It weighs the last features that still have a place: a ResNet's last stage, or what a ViT's last attention reads.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from clipbias.vectors import Floats


class Split(NamedTuple):
    features: Tensor
    """(1, places, width). Tokens that have no place come first."""
    rest: Callable[[Tensor], Tensor]
    """The network from there on, which alone needs gradients."""
    grid: tuple[int, int]


def grad_cam(split: Split, direction: Floats) -> Floats:
    """The features are centred first, so the map shows what adds more than the rest of the image does."""
    features, rest, grid = split
    with torch.enable_grad():
        features.requires_grad_()
        score = functional.normalize(rest(features))[0] @ features.new_tensor(direction)
        (gradient,) = torch.autograd.grad(score, features)
    places, slopes = (x[0, -grid[0] * grid[1] :] for x in (features.detach(), gradient))
    heat = ((places - places.mean(0)) @ slopes.mean(0)).relu()
    return (heat / heat.sum().clamp(min=1e-20)).view(grid).cpu().numpy()


def pools_by_attention(visual: Any) -> bool:
    """Whether it is one of timm's ViTs with a pooling head, as SigLIP is."""
    from timm.models.vision_transformer import VisionTransformer

    trunk: Any = getattr(visual, "trunk", None)
    return type(trunk) is VisionTransformer and trunk.attn_pool is not None


def split_open_clip(visual: Any, pixels: Tensor) -> Split | None:
    from open_clip.modified_resnet import ModifiedResNet
    from open_clip.transformer import VisionTransformer

    if isinstance(visual, ModifiedResNet):
        maps = visual.layer4(visual.layer3(visual.layer2(visual.layer1(visual.stem(pixels)))))
        return Split(maps.flatten(2).mT, lambda x: visual.attnpool(x.mT.reshape(maps.shape)), tuple(maps.shape[2:]))
    if isinstance(visual, VisionTransformer):
        *body, last = visual.transformer.resblocks
        tokens = visual._embeds(pixels)
        for block in body:
            tokens = block(tokens)
        return Split(tokens, lambda x: visual._pool(last(x))[0] @ visual.proj, tuple(visual.grid_size))
    if pools_by_attention(visual):
        trunk = visual.trunk
        return Split(
            trunk.forward_features(pixels), lambda x: visual.head(trunk.forward_head(x)), trunk.patch_embed.grid_size
        )
    return None


def split_transformers(model: Any, pixels: Tensor) -> Split:
    vision = model.vision_model
    side = vision.config.image_size // vision.config.patch_size
    if hasattr(vision, "head"):
        return Split(vision(pixels).last_hidden_state, vision.head, (side, side))
    *body, last = vision.encoder.layers
    tokens = vision.pre_layrnorm(vision.embeddings(pixels))
    for layer in body:
        tokens = layer(tokens, None)
    return Split(tokens, lambda x: model.visual_projection(vision.post_layernorm(last(x, None)[:, 0])), (side, side))
