"""open_clip's usual crop. `float32` gives Pillow's own pixels, and `auto` comes within two grey levels."""

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn import functional

from clipbias.encoding.images import trim_thin

Pixels = NDArray[np.uint8]
"""(height, width, 3)"""


def _resized(image: Image.Image, height: int, width: int, precision: str) -> Pixels:
    if precision == "float32" or image.size == (width, height):
        return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
    batch = torch.from_dlpack(np.asarray(image))[None].permute(0, 3, 1, 2)  # torch's kernel is four times as fast.
    return functional.interpolate(batch, (height, width), mode="bicubic", antialias=True)[0].permute(1, 2, 0).numpy()


def centre_square(image: Image.Image, size: int, precision: str) -> Pixels:
    image = trim_thin(image)
    width, height = (int(size * side / min(image.size)) for side in image.size)
    top, left = round((height - size) / 2), round((width - size) / 2)
    return _resized(image, height, width, precision)[top : top + size, left : left + size]
