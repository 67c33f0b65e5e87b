"""A COCO annotation file: its captions, and its images where their folder is at hand."""

import json
from collections.abc import Iterator

from clipbias.errors import ClipbiasError
from clipbias_storage.places import Place
from clipbias_storage.sources.record import Record


def read_coco(path: Place, images: "Place | None") -> Iterator[Record]:
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise ClipbiasError(f"{path.name} is not valid JSON: {error}.") from None
    try:
        files = {str(image["id"]): str(image["file_name"]) for image in document.get("images", ())}
        captions = [
            (str(note["image_id"]), note["caption"].strip()) for note in document["annotations"] if "caption" in note
        ]
    except (KeyError, TypeError, AttributeError):
        files, captions = {}, []
    if not captions and not (files and images):
        raise ClipbiasError(
            f"{path.name} is not a COCO caption file: it needs `annotations`, each with `image_id` and `caption`. "
            "For the images of another COCO file, name their folder with --images."
        )
    uris = {image: f"{str(images).rstrip('/')}/{name}" for image, name in files.items()} if images else {}
    yield from (Record(files[image], uri) for image, uri in uris.items())
    yield from (Record(files.get(image, image), uris.get(image), caption) for image, caption in captions)
