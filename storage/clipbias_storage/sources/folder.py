"""A folder of images, labelled by their paths or by the manifests, sidecar files and shards among them."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from clipbias.errors import ClipbiasError
from clipbias_storage import s3
from clipbias_storage.places import Place, check_is_file, on_s3
from clipbias_storage.sources import tables
from clipbias_storage.sources.finder import Finder
from clipbias_storage.sources.layout import Layout
from clipbias_storage.sources.manifest import read_manifest
from clipbias_storage.sources.names import is_derived, is_image_name
from clipbias_storage.sources.record import Record, Records
from clipbias_storage.sources.roles import Roles, listed
from clipbias_storage.sources.samples import LARGEST_SIDECAR, SIDECAR_KINDS, sample_records
from clipbias_storage.sources.shards import read_shard
from clipbias_storage.sources.unasked import lying_manifests
from clipbias_storage.sources.walking import files_under

_NOT_IMAGES = (
    *(f".{suffix}" for suffix in (*SIDECAR_KINDS, "xml", "xmp", "md", "html", "db", "ini", "aae", "npy")),
    *filter(None, tables.SUFFIXES),
)
_HUGGING_FACE_MANIFESTS = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_CLIP_RETRIEVAL = re.compile(r"(.*/|)img_emb/img_emb_([0-9]+)\.npy")
_SAVED_DATASET = (
    "part of a Hugging Face save_to_disk folder: write that as Parquet, with load_from_disk(FOLDER).to_parquet(FILE)"
)


def read_folder(folder: Place, roles: Roles, layout: Layout) -> Iterator[Record | Records]:
    paths = files_under(folder)
    present, top = set(paths), folder.as_posix().rstrip("/")
    photos = {path.rpartition(".")[0] for path in paths if is_image_name(path)}
    sidecars: set[str] = set()
    declared = [path for path in paths if path.rpartition("/")[2].lower() in _HUGGING_FACE_MANIFESTS]
    for path in paths:
        name = path.rpartition("/")[2].lower()
        if name in _HUGGING_FACE_MANIFESTS or (name.endswith(".parquet") and _holds_images(folder / path)):
            yield from (layout.label_all(records, path) for records in _manifest(folder, path, roles))
        elif match := _CLIP_RETRIEVAL.fullmatch(path):
            yield from map(layout.label_all, _clip_retrieval(folder, match[1], match[2], present, roles))
        elif name.endswith(".tar"):
            yield from read_shard(check_is_file(folder / path), path, roles, layout)
        elif name.endswith(".arrow"):
            yield Record(path, f"{top}/{path}", problem=_SAVED_DATASET)
        elif not name.endswith(_NOT_IMAGES):
            photo, _, field = path.rpartition(".")[0].rpartition(".")
            if photo in photos and is_derived(field):
                roles.leave_out(f"`{field}` images")
                continue
            own = _sidecars(path, present)
            sidecars.update(own.values())
            yield from _image(top, path, {kind: f"{top}/{each}" for kind, each in own.items()}, roles, layout)

    others = [path for path in paths if path not in sidecars and path.rpartition("/")[2].lower().endswith(_NOT_IMAGES)]
    lying = lying_manifests(folder, [path for path in others if path not in declared], present, roles)
    if lying and (declared or layout.layout):
        roles.notes.append(
            f"Not read, as the labels come from elsewhere: {listed(lying)}. To use one, embed it instead."
        )
    elif lying:
        roles.notes.append(f"Labels and captions were read from {listed(lying)}.")
        yield from _without_rivals(folder, lying, roles)


def _manifest(folder: Place, path: str, roles: Roles) -> Iterator[Records]:
    file = check_is_file(folder / path)
    return read_manifest(file, roles, Finder(file.parent, folder), within=path, partial=True)


def _holds_images(path: Place) -> bool:
    """Unlike the index that img2dataset leaves beside its shards."""
    return bool(tables.open_table(check_is_file(path), lambda name: False).images)


def _clip_retrieval(folder: Place, parent: str, number: str, present: set[str], roles: Roles) -> Iterator[Records]:
    """Each part has its images' vectors, a table with a row for each, and perhaps its captions' vectors."""
    images, table, captions = (
        f"{parent}{kind}/{kind}_{number}.{suffix}"
        for kind, suffix in (("img_emb", "npy"), ("metadata", "parquet"), ("text_emb", "npy"))
    )
    if table not in present:
        raise ClipbiasError(f"{folder / images} has no {table} to say which images its vectors are of.")
    file = check_is_file(folder / table)
    return read_manifest(
        file,
        roles,
        Finder(folder / parent if parent else folder, folder),
        within=table,
        vectors=check_is_file(folder / images),
        caption_vectors=check_is_file(folder / captions) if captions in present else None,
        file_columns=("image_path", "url"),
    )


def _without_rivals(folder: Place, manifests: list[str], roles: Roles) -> Iterator[Records]:
    """Of an old and a new copy of the labels, neither may be picked or mixed in unasked."""
    labelled: dict[tuple[str | None, str], str] = {}
    for path in manifests:
        for records in _manifest(folder, path, roles):
            for name in sorted(roles.taken.keys() & records.columns.keys()) if len(manifests) > 1 else ():
                for image in records.rows["path"].filter(records.columns[name].is_not_null()):
                    if (first := labelled.setdefault((image, name), path)) != path:
                        raise ClipbiasError(
                            f"{first} and {path} in {folder} both give the {name} of {image}. "
                            "Name one of them as the source."
                        )
            yield records


def _sidecars(path: str, present: set[str]) -> dict[str, str]:
    """a.json or, as Google Takeout and gallery-dl name it, a.jpg.json."""
    return {
        suffix: name
        for stem in (f"{path}.supplemental-metadata", path.rpartition(".")[0], path)
        for suffix in SIDECAR_KINDS
        if (name := f"{stem}.{suffix}") in present
    }


def _image(top: str, path: str, sidecars: dict[str, str], roles: Roles, layout: Layout) -> Iterator[Record]:
    # A name that is not valid text cannot be stored, but can be shown.
    shown = os.fsencode(path).decode(errors="backslashreplace")
    readers: dict[str, Callable[[], bytes]] = {kind: partial(_read, uri) for kind, uri in sidecars.items()}
    uri = f"{top}/{shown}"
    for record in sample_records(shown, uri, readers, roles) if readers else [Record(shown, uri)]:
        if shown != path:
            record.problem = "file name is not UTF-8"
        yield layout.label(record, shown)


def _read(uri: str) -> bytes:
    if on_s3(uri):
        return s3.store().cat_file(uri)
    try:
        status = (file := Path(uri)).stat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_SIDECAR:  # A pipe would never answer.
            return file.read_bytes()
    except OSError as error:
        raise ValueError from error
    raise ValueError
