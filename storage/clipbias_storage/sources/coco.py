"""A COCO annotation file: its captions, and its images where their folder is at hand."""

from collections.abc import Iterator
from typing import Any

from clipbias.errors import ClipbiasError
from clipbias_storage.sources.cells import cell, object_cells, texts
from clipbias_storage.sources.finder import Finder
from clipbias_storage.sources.record import Record
from clipbias_storage.sources.roles import LABEL_ROLES, Roles


def is_coco(document: Any) -> bool:
    notes = document.get("annotations") if isinstance(document, dict) else None
    if not isinstance(notes, list):
        return isinstance(document, dict) and "licenses" in document and "images" in document
    return "images" in document or any(isinstance(note, dict) and "image_id" in note for note in notes[:1])


def read_coco(name: str, document: dict[str, Any], roles: Roles, finder: Finder | None) -> Iterator[Record]:
    """Labels are fields of an image or of its annotations, those fields' `attributes`, and `category`."""
    try:
        images = {str(image["id"]): image for image in document.get("images", ())}
        files = {key: cell(str(image["file_name"])) for key, image in images.items()}
        categories = {category["id"]: category.get("name") for category in document.get("categories", ())}
        own = {key: _labels(image, roles) for key, image in images.items()}
        notes = []
        for note in document.get("annotations", ()):
            category = {"category": categories.get(note.get("category_id"))} if categories else {}
            labels, key = _labels(note | category, roles), str(note["image_id"])
            if labels or "caption" in note:
                notes.append((key, cell(note.get("caption", "").strip()), own.get(key, {}) | labels))
    except (KeyError, TypeError, AttributeError):
        files, notes = {}, []
    if has_captions := any(caption for _, caption, _ in notes):
        roles.take("caption", "annotations.caption")
    if not has_captions and not (files and finder):
        raise ClipbiasError(
            f"{name} is not a COCO caption file: it needs `annotations`, each with `image_id` and `caption`. "
            + ("Its `images` each need `id` and `file_name`." if finder else "To read images, give --images FOLDER.")
        )
    if finder and files:
        roles.take("file", "images.file_name")
    found = {key: finder.find(file) for key, file in files.items()} if finder else {}
    yield from (Record(files[key], uri, (), own[key], problem) for key, (_, uri, problem) in found.items())
    for key, caption, labels in notes:
        yield Record(files.get(key, key), found[key][1] if key in found else None, [caption], labels)


def _labels(entry: dict[str, Any], roles: Roles) -> dict[str, str]:
    inner = entry.get("attributes")
    fields = entry | inner if isinstance(inner, dict) else entry
    if roles.chosen:
        fields = fields | object_cells(
            {key: fields[key] for key in fields if type(fields[key]) is dict}, roles.is_known
        )
    places = roles.of_sample(keys := tuple(fields), LABEL_ROLES)
    wanted = {role: places[role] for role in LABEL_ROLES if role in places}
    return texts(wanted, {index: cell(fields[keys[index]]) for index in wanted.values()})
