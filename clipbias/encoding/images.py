"""From a file's bytes to the picture that a person would see."""

import io
import warnings

import numpy as np
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from clipbias.errors import ClipbiasError, first_line

DECODING_VERSION = 1
"""Raised whenever a file would give other pixels, so that stored vectors are made again."""

MAX_PIXELS = 175_000_000
MAX_FILE_BYTES = 512 * 2**20
_MAX_ASPECT = 64

# Pillow hands some other formats, such as EPS, to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM")

register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImageError(ClipbiasError):
    """The message is the reason alone, without the file's name."""


def decode(data: bytes) -> Image.Image:
    """The first frame as upright 8-bit RGB, with transparency laid on white."""
    if not data:
        raise UnreadableImageError("empty file")
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image)
    except Image.UnidentifiedImageError:
        raise UnreadableImageError("not an image in a known format") from None
    except Image.DecompressionBombError:
        raise UnreadableImageError(f"more than {MAX_PIXELS:,} pixels") from None
    except Exception as error:  # Pillow's decoders raise a dozen unrelated types on damaged files.
        raise UnreadableImageError(f"damaged image: {first_line(error)}") from None


def trim_thin(image: Image.Image) -> Image.Image:
    """Cut a long, thin image down to its middle, or scaling its short side up would exhaust memory."""
    longest = _MAX_ASPECT * min(image.size)
    if max(image.size) <= longest:
        return image
    left, top = (max(side - longest, 0) // 2 for side in image.size)
    return image.crop((left, top, image.width - left, image.height - top))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep greys at 255, which leaves a white page."""
    values = np.asarray(image)
    white = max(float(values.max()), 1.0 if image.mode == "F" else 65535.0)
    grey = np.rint(values.astype(np.float32).clip(0) * (255 / white)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)
