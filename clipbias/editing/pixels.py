"""Pictures as tensors (1, 3, height, width) in -1..1, which gradients pass through."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from clipbias.encoding.kernels import fastest_dtype


def to_tensor(image: Image.Image, device: torch.device) -> Tensor:
    return torch.tensor(np.asarray(image), device=device).permute(2, 0, 1)[None] / 127.5 - 1


def to_image(pixels: Tensor) -> Image.Image:
    return Image.fromarray(
        ((pixels[0].detach() + 1) * 127.5).round().clamp(0, 255).byte().permute(1, 2, 0).cpu().numpy()
    )


def resized(pixels: Tensor, side: int) -> Tensor:
    return functional.interpolate(pixels, (side, side), mode="bilinear", antialias=True)


def squared(pixels: Tensor, fill: float = -1) -> Tensor:
    """Centred on black, as StyleCLIP shows a whole body to CLIP."""
    across, down = (max(pixels.shape[2:]) - side for side in (pixels.shape[3], pixels.shape[2]))
    return functional.pad(pixels, (across // 2, across - across // 2, down // 2, down - down // 2), value=fill)


def standardised(pixels: Tensor, mean: Any, deviation: Any) -> Tensor:
    return ((pixels + 1) / 2 - pixels.new_tensor(mean)[:, None, None]) / pixels.new_tensor(deviation)[:, None, None]


@contextmanager
def arithmetic(device: torch.device) -> Iterator[None]:
    """bfloat16 where it is faster."""
    fast = fastest_dtype(device) == torch.bfloat16
    # On a CPU, the fused attention kernel's backward pass is slower than the plain one.
    attention = sdpa_kernel(SDPBackend.MATH) if fast and device.type == "cpu" else nullcontext()
    with torch.autocast(device.type, torch.bfloat16, enabled=fast), attention:
        yield
