"""MobileStyleGAN (Belousov, 2021): a distilled StyleGAN2 for FFHQ faces that draws wavelets, not pixels."""

from collections.abc import Mapping
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from clipbias.editing.generator import Generator

_LAYERS = 23
_MAPPING_LAYERS = 8


class MobileStyleGAN(Generator):
    """The layers are a stem, seven blocks of an upsampling and two convolutions, and a head."""

    sample_size = 1024

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__(
            [(weights[f"mapping.{i}.weight"], weights[f"mapping.{i}.bias"]) for i in range(_MAPPING_LAYERS)],
            [(weights[f"{i}.style_weight"], weights[f"{i}.style_bias"]) for i in range(_LAYERS)],
            [i < _LAYERS - 1 for i in range(_LAYERS)],
        )
        self._weights = weights

    def synthesise(self, styles: Tensor, *, draft: bool = False) -> Tensor:
        weights = self._weights
        x = weights["constant"].expand(len(styles), -1, -1, -1).contiguous(memory_format=torch.channels_last)
        for i, style in enumerate(styles.split(self.widths, 1)):
            x = x * (style * weights[f"{i}.gain"]).to(x.dtype)[:, :, None, None]
            if f"{i}.weight" not in weights:
                x = _inverse_haar(x)
                continue
            if f"{i}.depthwise" in weights:
                x = functional.conv2d(x, weights[f"{i}.depthwise"], padding=1, groups=x.shape[1])
            x = functional.conv2d(x, weights[f"{i}.weight"], weights[f"{i}.bias"], padding=int(i == 0))
            if f"{i}.noise" in weights:
                x = functional.leaky_relu_(x.add_(weights[f"{i}.noise"].to(x.dtype)), 0.2)
        return x[:, :3].float() / 2 if draft else _inverse_haar(x).float()


def _inverse_haar(x: Tensor) -> Tensor:
    return functional.conv_transpose2d(x, _haar_kernel(x.shape[1] // 4, x.device), stride=2)


@cache
def _haar_kernel(channels: int, device: torch.device) -> Tensor:
    """Channel c is the mean band; its three detail bands follow all the means, side by side."""
    signs = torch.tensor([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]]).view(4, 2, 2) / 2
    kernel, own = torch.zeros(4 * channels, channels, 2, 2), torch.arange(channels)
    kernel[own, own] = signs[0]
    for band in range(3):
        kernel[channels + 3 * own + band, own] = signs[band + 1]
    return kernel.to(device)
