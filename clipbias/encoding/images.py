"""From a file's bytes to the picture that a person would see."""

import io
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from PIL import Image, ImageChops
from PIL.ExifTags import Base as Tag
from pillow_heif import register_heif_opener

from clipbias.cores import CORES
from clipbias.encoding import formats
from clipbias.errors import ClipbiasError, first_line
from clipbias.memory import release_freed_memory

DECODING_VERSION = 1
"""Raised whenever ordinary files would give other pixels, so that stored vectors are made again."""

MAX_PIXELS = 175_000_000
MAX_FILE_BYTES = 512 * 2**20
_MAX_SIDE = 1_000_000
_MAX_ASPECT = 64
_LARGE, _SHRUNK, _STRIP = 52_000_000, 6_000_000, 500_000

# The memory that a pixel takes while it is decoded. Pillow hands some other formats, such as EPS, to outside programs.
_BYTES = {
    "JPEG": 4,
    "PNG": 4,
    "WEBP": 16,
    "GIF": 4,
    "BMP": 4,
    "TIFF": 8,
    "AVIF": 12,
    "HEIF": 8,
    "JPEG2000": 25,
    "PPM": 4,
}
_PROGRESSIVE_BYTES = 10
_MAX_BYTES, _BYTES_PER_CORE = 1_100_000_000, 100_000_000
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")  # Odd metadata.


class UnreadableImageError(ClipbiasError):
    """The message is the reason alone, without the file's name."""


class _Budget:
    """Threads take turns where their images would not fit in memory together."""

    def __init__(self, size: int) -> None:
        self._free, self._changed, self._queue = size, threading.Condition(), threading.Lock()

    @contextmanager
    def of(self, size: int) -> Iterator[None]:
        with self._queue, self._changed:
            self._changed.wait_for(lambda: self._free >= size)
            self._free -= size
        try:
            yield
        finally:
            with self._changed:
                self._free += size
                self._changed.notify()


_budget = _Budget(max(_MAX_BYTES, CORES * _BYTES_PER_CORE))


def decode(data: bytes, side: int | None = None) -> Image.Image:
    """The first frame as upright 8-bit RGB, with transparency laid on white. A very large one is shrunk.

    With `side`, a JPEG may come as small as that. This is for thumbnails alone, as it would change a vector.
    """
    if reason := formats.what_else(data) if data else "empty file":
        raise UnreadableImageError(reason)
    try:
        return _picture(data, side)
    except (UnreadableImageError, MemoryError):
        raise
    except Image.UnidentifiedImageError:
        reason = "not an image in a known format"
    except Exception as error:  # Pillow's decoders raise a dozen unrelated types on damaged files.
        reason = f"damaged image: {first_line(error)}"
    with suppress(Exception):
        if mended := _mended(data):
            return mended
    raise UnreadableImageError(reason)


def trim_thin(image: Image.Image) -> Image.Image:
    """Cut a long, thin image down to its middle, or scaling its short side up would exhaust memory."""
    return image if max(image.size) <= _MAX_ASPECT * min(image.size) else image.crop(_middle(image))


def _middle(image: Image.Image) -> tuple[int, int, int, int]:
    left, top = (max(side - _MAX_ASPECT * min(image.size), 0) // 2 for side in image.size)
    return left, top, image.width - left, image.height - top


def _open(data: bytes) -> Image.Image:
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=tuple(_BYTES))
    except Image.DecompressionBombError:
        raise UnreadableImageError(f"more than {MAX_PIXELS:,} pixels") from None
    if image.format == "TIFF":
        _pass_previews(image)
    if image.width * image.height > (most := min(MAX_PIXELS, _MAX_BYTES // _pixel_bytes(image))):
        raise UnreadableImageError(f"more than {most:,} pixels")
    if max(image.size) > _MAX_SIDE:
        raise UnreadableImageError(f"a side of more than {_MAX_SIDE:,} pixels")
    return image


def _pixel_bytes(image: Image.Image) -> int:
    return _PROGRESSIVE_BYTES if "progressive" in image.info else _BYTES.get(image.format or "", 4)


def _pass_previews(tiff: Image.Image) -> None:
    """Most camera raws are TIFF files that begin with a thumbnail, and hide the sensor's data behind it."""
    tags = tiff.getexif()
    if Tag.DNGVersion in tags or (Tag.SubIFDs in tags and tags.get(Tag.NewSubfileType, 0) & 1):
        raise UnreadableImageError(formats.CAMERA_RAW)
    try:
        while tiff.getexif().get(Tag.NewSubfileType, 0) & 1:
            tiff.seek(tiff.tell() + 1)
    except EOFError:
        raise UnreadableImageError(formats.CAMERA_RAW) from None


def _picture(data: bytes, side: int | None = None) -> Image.Image:
    image = _open(data)
    deep_colour = image.mode in ("RGB", "RGBA") and ";16" in str(getattr(image, "tile", "")) and image.format != "BMP"
    with _budget.of(image.width * image.height * _pixel_bytes(image)):
        if side:
            image.draft(None, (side, side))
        image.load()
        turn = _turn(image)
        white = _white(image) if image.mode.startswith("I") or image.mode == "F" else None
        if image.width * image.height > _LARGE:
            image = _shrunk(image, white)
            release_freed_memory()  # Or each thread would keep what it once needed.
        else:
            image = _to_rgb(image, white)
    if deep_colour:
        image = _brightened(image)
    return image if turn is None else image.transpose(turn)


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _TURNS.get(image.getexif().get(Tag.Orientation, 1))
    except Exception:  # A viewer shows such a photo as it lies.
        return None


def _mended(data: bytes) -> Image.Image | None:
    """The picture of a file that fails only by its metadata, or by lacking its end marker."""
    if data.startswith(formats.PNG):
        return _picture(formats.bare_png(data))
    if not data.startswith(formats.JPEG):
        return None
    bare, exif = formats.bare_jpeg(data.rstrip(b"\xff"))
    header = _open(bare)
    progressive = "progressive" in header.info
    if progressive and not formats.has_every_scan(bare, len(header.getbands())):
        return None
    # A decoder makes up whatever is cut off from the bytes that follow. If nothing is, those make no difference.
    one, other = (_picture(bare + filler * 32 + b"\xff\xd9" * progressive) for filler in (b"\0", b"\xaa"))
    if ImageChops.difference(one, other).getbbox():
        return None
    one.info["exif"] = exif
    turn = _turn(one.copy())
    return one if turn is None else one.transpose(turn)


def _shrunk(image: Image.Image, white: float | None) -> Image.Image:
    """Strip by strip, as one more copy of the whole would take as much memory again."""
    left, top, right, bottom = _middle(image)
    width, height = right - left, bottom - top
    factor = math.ceil(math.sqrt(width * height / _SHRUNK))
    small = Image.new("RGB", (math.ceil(width / factor), math.ceil(height / factor)))
    step = factor * max(_STRIP // (width * factor), 1)
    for row in range(0, height, step):
        strip = image.crop((left, top + row, right, min(top + row + step, bottom)))
        small.paste(_to_rgb(strip, white).reduce(factor), (0, row // factor))
    return small


def _to_rgb(image: Image.Image, white: float | None) -> Image.Image:
    if white:  # Pillow's own conversion clips deep greys at 255, which leaves a white page.
        values = np.asarray(image)
        grey = np.rint(np.nan_to_num(values.astype(np.float32)).clip(0, white) * (255 / white)).astype(np.uint8)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        image = Image.fromarray(grey)
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def _white(image: Image.Image) -> float:
    """Cameras and scanners save 10, 12 or 14 bits in a file of 16."""
    step = max(_STRIP // image.width, 1)
    strips = (np.asarray(image.crop((0, row, image.width, row + step))) for row in range(0, image.height, step))
    top = max(float(values.max(where=np.isfinite(values), initial=0)) for values in strips)
    if image.mode == "F":
        return max(top, 1.0)
    return max(top, 65535.0) if top >= 2**14 else 2.0 ** max(int(top).bit_length(), 8) - 1


def _brightened(image: Image.Image) -> Image.Image:
    """Of 16-bit colour, Pillow keeps only the upper 8 bits."""
    top = int(np.asarray(image).max())
    if top < 16:
        raise UnreadableImageError("16-bit colour that is nearly black, as it uses 12 bits or fewer: save it with 8")
    return image if top >= 64 else image.point(lambda value: value * 255 // (2 ** top.bit_length() - 1))
