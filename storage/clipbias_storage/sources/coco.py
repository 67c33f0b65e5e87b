"""The captions of a COCO annotation file."""

import json
from collections.abc import Iterator
from pathlib import Path

from clipbias.errors import ClipbiasError
from clipbias_storage.sources.record import Record


def read_coco_captions(path: Path) -> Iterator[Record]:
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise ClipbiasError(f"{path.name} is not valid JSON: {error}.") from None
    try:
        files = {str(image["id"]): image.get("file_name") for image in document.get("images", ())}
        for annotation in document["annotations"]:
            image = str(annotation["image_id"])
            yield Record(path=files.get(image) or image, caption=annotation["caption"].strip())
    except (KeyError, TypeError, AttributeError):
        raise ClipbiasError(
            f"{path.name} is not a COCO caption file: it needs `annotations`, each with `image_id` and `caption`."
        ) from None
