"""Small copies of images, to go inside a page."""

import base64
import io
import math

import numpy as np
from PIL import Image, ImageOps

from clipbias.encoding.images import UnreadableImageError, decode
from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats
from clipbias_storage import files
from clipbias_storage.places import Location

THUMBNAIL_PIXELS = 200


def open_image(uri: str | None, content_hash: str | None) -> Image.Image | None:
    """None where the file is gone or has changed: another picture beside these figures would be false evidence."""
    try:
        return decode(files.read(uri, content_hash)) if uri else None
    except (UnreadableImageError, PermissionError):
        return None


def read_image(file: Location) -> tuple[Image.Image, str]:
    """An image that the user named, and its content hash."""
    try:
        data = files.read(str(file))
        return decode(data), files.content_hash(data)
    except UnreadableImageError as error:
        raise ClipbiasError(f"{file}: {error}.") from None


def thumbnail(uri: str | None, content_hash: str | None) -> str | None:
    image = open_image(uri, content_hash)
    return None if image is None else small_copy(image)


def small_copy(image: Image.Image) -> str:
    return data_url(ImageOps.contain(image, (THUMBNAIL_PIXELS, THUMBNAIL_PIXELS)))


def with_heat(image: Image.Image, heat: Floats, side: int = 448) -> Image.Image:
    """The centre square that the model sees, in grey, glowing where the square map `heat` is high."""
    cells = math.isqrt(heat.size)
    coarse = Image.fromarray((heat / max(heat.max(), 1e-20)).reshape(cells, cells).astype(np.float32))
    level = np.asarray(coarse.resize((side, side), Image.Resampling.BICUBIC)).clip(0, 1)[..., None]
    grey = np.asarray(ImageOps.fit(image, (side, side)).convert("L"))[..., None] * 0.75
    glow, opacity = np.array([255, 30, 0]) + level**2 * np.array([0, 200, 0]), 0.7 * np.sqrt(level)
    return Image.fromarray(((1 - opacity) * grey + opacity * glow).astype(np.uint8))


def data_url(image: Image.Image, kind: str = "jpeg") -> str:
    buffer = io.BytesIO()
    # A bare copy, so that no comment or place name travels with the pixels.
    Image.frombytes("RGB", image.size, image.convert("RGB").tobytes()).save(buffer, kind, quality=82)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
