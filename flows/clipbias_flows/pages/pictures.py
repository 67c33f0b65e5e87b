"""Small copies of images, to go inside a page."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from clipbias.cores import on_all_cores
from clipbias.encoding.images import UnreadableImageError, decode
from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats
from clipbias_storage import files
from clipbias_storage.places import Location

THUMBNAIL_PIXELS = 200
_TILE_PIXELS = 144


class Album:
    """The pictures of one page, for rows with a `uri` and a `content_hash`. Each is None where it cannot be shown."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self._tile, self._preview = cache(_tile), cache(_preview)

    def tiles(self, rows: Sequence[Mapping[str, Any]]) -> list[str | None]:
        if not self.shown:
            return [None] * len(rows)
        return list(on_all_cores(lambda row: self._tile(row["uri"], row["content_hash"]), rows))

    def explained(self, rows: Sequence[Mapping[str, Any]]) -> list[tuple[str | None, str | None]]:
        """Each image whole, and under its Grad-CAM map where it has one."""

        def both(row: Mapping[str, Any]) -> tuple[str | None, str | None]:
            if (image := self._preview(row["uri"], row["content_hash"])) is None:
                return None, None
            heated = row["heat"] and small_copy(with_heat(image, np.array(row["heat"]), row["heat_box"]))
            return small_copy(image), heated

        return list(on_all_cores(both, rows)) if self.shown else [(None, None)] * len(rows)


def _tile(uri: str | None, content_hash: str | None) -> str | None:
    if (image := _preview(uri, content_hash)) is None:
        return None
    image.thumbnail((_TILE_PIXELS, _TILE_PIXELS))
    return data_url(image)


def _preview(uri: str | None, content_hash: str | None) -> Image.Image | None:
    """Large enough for any thumbnail, and several times quicker to get than the whole photo."""
    image = open_image(uri, content_hash, THUMBNAIL_PIXELS)
    return image and image.reduce(max(min(image.size) // (2 * THUMBNAIL_PIXELS), 1))


def open_image(uri: str | None, content_hash: str | None, side: int | None = None) -> Image.Image | None:
    """None where the file is gone or has changed: another picture beside these figures would be false evidence."""
    try:
        return decode(files.read(uri, content_hash), side) if uri else None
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
    image = _preview(uri, content_hash)
    return None if image is None else small_copy(image)


def small_copy(image: Image.Image) -> str:
    return data_url(ImageOps.contain(image, (THUMBNAIL_PIXELS, THUMBNAIL_PIXELS)))


def seen_part(image: Image.Image, box: Sequence[float] | None, side: int = 448) -> Image.Image:
    """The part of the image that a model sees, in its true proportions. Without a box, that is the centre square."""
    if box is None:
        return ImageOps.fit(image, (side, side))
    left, top, right, bottom = (round(share * size) for share, size in zip(box, 2 * image.size, strict=True))
    part = image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
    width, height = (max(round(length * side / max(part.size)), 1) for length in part.size)
    return part.resize((width, height), Image.Resampling.BICUBIC)


def with_heat(image: Image.Image, heat: Floats, box: Sequence[float] | None = None) -> Image.Image:
    """What the model sees, in grey, glowing where the map is high. A flat map is taken to be square."""
    part, rows = seen_part(image, box), len(heat) if heat.ndim == 2 else math.isqrt(heat.size)
    coarse = Image.fromarray((heat / max(heat.max(), 1e-20)).reshape(rows, -1).astype(np.float32))
    level = np.asarray(coarse.resize(part.size, Image.Resampling.BICUBIC)).clip(0, 1)[..., None]
    grey = np.asarray(part.convert("L"))[..., None] * 0.75
    glow, opacity = np.array([255, 30, 0]) + level**2 * np.array([0, 200, 0]), 0.7 * np.sqrt(level)
    return Image.fromarray(((1 - opacity) * grey + opacity * glow).astype(np.uint8))


def data_url(image: Image.Image, kind: str = "jpeg") -> str:
    buffer = io.BytesIO()
    # A bare copy, so that no comment or place name travels with the pixels.
    Image.frombytes("RGB", image.size, image.convert("RGB").tobytes()).save(buffer, kind, quality=82)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
