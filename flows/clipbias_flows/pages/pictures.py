"""Small copies of images, to go inside a page."""

import base64
import io

from PIL import Image

from clipbias.encoding.images import UnreadableImageError, decode
from clipbias_storage import files

THUMBNAIL_PIXELS = 200


def open_image(uri: str | None, content_hash: str | None) -> Image.Image | None:
    """None where the file is gone or has changed: another picture beside these figures would be false evidence."""
    try:
        return decode(files.read(uri, content_hash)) if uri else None
    except UnreadableImageError:
        return None


def thumbnail(uri: str | None, content_hash: str | None) -> str | None:
    image = open_image(uri, content_hash)
    if image is None:
        return None
    image.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
    return data_url(image)


def data_url(image: Image.Image, kind: str = "jpeg") -> str:
    buffer = io.BytesIO()
    # A bare copy, so that no comment or place name travels with the pixels.
    Image.frombytes("RGB", image.size, image.convert("RGB").tobytes()).save(buffer, kind, quality=82)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
