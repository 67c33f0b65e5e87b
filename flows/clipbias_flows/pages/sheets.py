"""Contact sheets: a grid of pictures with a few words under each."""

import io
import math
import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

from clipbias_storage.places import Location, Place, locate, write_whole

SHEET_SUFFIXES = (".png", ".jpg", ".jpeg")
_SIDE, _GAP, _LINE, _MOST_LINES = 224, 8, 17, 3


def write_sheet(
    path: "Location | Place", images: Sequence[Image.Image | None], titles: Sequence[str], columns: int = 5
) -> None:
    wrapped = [
        [line for part in title.splitlines() for line in textwrap.wrap(part, 34)][:_MOST_LINES] for title in titles
    ]
    columns = max(min(columns, len(images)), 1)
    width, height = _SIDE + _GAP, _SIDE + _GAP + _LINE * max(map(len, wrapped), default=0)
    sheet = Image.new("RGB", (columns * width + _GAP, math.ceil(len(images) / columns) * height + _GAP), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for index, (image, lines) in enumerate(zip(images, wrapped, strict=True)):
        left, top = _GAP + index % columns * width, _GAP + index // columns * height
        tile = (
            ImageOps.pad(image, (_SIDE, _SIDE), color="#f3f5f8")
            if image
            else Image.new("RGB", (_SIDE, _SIDE), "#f3f5f8")
        )
        sheet.paste(tile, (left, top))
        draw.multiline_text((left, top + _SIDE + 2), "\n".join(lines), "#1c2430", font)
    target, stream = locate(path), io.BytesIO()
    sheet.save(stream, "png" if target.suffix.lower() == ".png" else "jpeg")
    write_whole(target, stream.getvalue())
