"""Grad-CAM (Selvaraju et al., 2017): where in an image a query's score comes from."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from open_clip.modified_resnet import ModifiedResNet
from open_clip.transformer import VisionTransformer
from torch import Tensor
from torch.nn import functional

from clipbias.encoding.towers import standardise
from clipbias.vectors import Floats


def supports(visual: Any) -> bool:
    return isinstance(visual, ModifiedResNet | VisionTransformer)


def grad_cam(visual: Any, crop: NDArray[np.uint8], direction: Floats) -> Floats:
    """A coarse map (rows, columns) that sums to 1, or to 0 where no part stands out.

    It weighs the last features that still have a place: a ResNet's last stage, or what a ViT's last attention
    reads. The features are centred first, so the map shows what adds more than the rest of the image does.
    """
    device = next(visual.parameters()).device
    features, head, grid = _split(visual, standardise(torch.tensor(crop[None], device=device), visual))
    with torch.enable_grad():
        features.requires_grad_()
        score = functional.normalize(head(features))[0] @ torch.tensor(direction, dtype=torch.float32, device=device)
        (gradient,) = torch.autograd.grad(score, features)
    places, slopes = (x[0, -grid[0] * grid[1] :] for x in (features.detach(), gradient))
    heat = ((places - places.mean(0)) @ slopes.mean(0)).relu()
    return (heat / heat.sum().clamp(min=1e-20)).view(grid).cpu().numpy()


def _split(visual: Any, pixels: Tensor) -> tuple[Tensor, Any, tuple[int, int]]:
    """Features (1, places, width), the rest of the network, and the grid of places. Only the rest needs gradients."""
    if isinstance(visual, ModifiedResNet):
        maps = visual.layer4(visual.layer3(visual.layer2(visual.layer1(visual.stem(pixels)))))
        return maps.flatten(2).mT, lambda x: visual.attnpool(x.mT.reshape(maps.shape)), tuple(maps.shape[2:])
    *body, last = visual.transformer.resblocks
    tokens = visual._embeds(pixels)
    for block in body:
        tokens = block(tokens)
    return tokens, lambda x: visual._pool(last(x))[0] @ visual.proj, tuple(visual.grid_size)
