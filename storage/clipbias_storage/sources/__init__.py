"""Readers of users' data. Each yields records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage import s3
from clipbias_storage.places import Location, Place, check_is_file, locate, on_s3
from clipbias_storage.sources import tables
from clipbias_storage.sources.coco import is_coco, read_coco
from clipbias_storage.sources.finder import Finder
from clipbias_storage.sources.folder import read_folder
from clipbias_storage.sources.json_tables import json_table, load_json
from clipbias_storage.sources.layout import Layout
from clipbias_storage.sources.manifest import read_manifest
from clipbias_storage.sources.record import Record, Records, gathered
from clipbias_storage.sources.roles import Roles
from clipbias_storage.sources.shards import read_shard

_GENERIC_NAMES = {"manifest", "captions", "metadata", "labels", "annotations", "data", "index", "images"}
_KINDS = "a manifest (CSV, TSV, JSON, JSON Lines, Parquet or xlsx), a COCO file, a WebDataset .tar or a folder"
_CONVERSIONS = {
    **dict.fromkeys((".zip", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar"), "Unpack it first."),
    **dict.fromkeys((".xls", ".ods", ".numbers"), "Save it as xlsx or CSV."),
    ".arrow": "Write a Hugging Face save_to_disk folder as Parquet, with load_from_disk(FOLDER).to_parquet(FILE).",
    ".npy": "Name the manifest that has a row for each vector, and give this file with --vectors.",
}


@dataclass(frozen=True)
class SourceOptions:
    """How to read a source. A dataset remembers each of these until it is given again."""

    layout: str | None = None
    columns: Sequence[str] = ()
    relabel: Sequence[str] = ()
    images: str | None = None
    vectors: str | None = None
    sheets: Sequence[str] = ()
    """Of further labels. These add up."""


def locate_source(source: Location) -> Place:
    """The file itself may be a link into a cache; its images lie beside the link."""
    given = locate(source)
    return given.resolve() if on_s3(given) or given.is_dir() else given.parent.resolve() / given.name


def read_source(
    source: Place, options: SourceOptions = SourceOptions(), roles: Roles | None = None
) -> Iterator[Records]:
    """Checks the source at once, and reads it as the result is iterated. `roles` learns what was understood."""
    roles = roles or Roles(options.columns)
    images, vectors = (locate(name) if name else None for name in (options.images, options.vectors))
    for path in filter(None, (source, images, vectors)):
        if on_s3(path):
            s3.check_reachable(path)
        if not path.exists():
            raise ClipbiasError(f"{path} does not exist." + f" Name {_KINDS}." * (path == source))
    if images and not images.is_dir():
        raise UsageError(f"--images takes a folder, and {images} is not one.")
    suffix = "/" if source.is_dir() else source.suffix.lower()
    if suffix not in ("/", ".tar", *tables.SUFFIXES):
        advice = _CONVERSIONS.get(suffix, f"Name {_KINDS}.")
        raise ClipbiasError(f"{source.name} is not a kind of source that clipbias reads. {advice}")
    for option, fits in (("layout", ["/", ".tar"]), ("images", tables.SUFFIXES), ("vectors", tables.SUFFIXES)):
        if getattr(options, option) and suffix not in fits:
            raise _does_not_apply(option, source)
    layout = Layout(options.layout, roles)
    if suffix == "/":
        return _then(read_folder(source, roles, layout), layout.check_used)
    if suffix == ".tar":
        return _then(read_shard(check_is_file(source), "", roles, layout), layout.check_used)
    return _read_table(check_is_file(source), roles, images, vectors and check_is_file(vectors))


def _read_table(source: Place, roles: Roles, images: "Place | None", vectors: "Place | None") -> Iterator[Records]:
    finder = Finder(images.resolve(), elsewhere=True) if images else Finder(source.parent)
    document = load_json(source) if source.suffix.lower() == ".json" else None
    if is_coco(document):
        if vectors:
            raise _does_not_apply("vectors", source)
        yield from gathered(read_coco(source.name, cast(dict, document), roles, finder if images else None))
    else:
        table = None if document is None else tables.Table.of_rows(*json_table(source.name, document, roles.is_known))
        yield from read_manifest(source, roles, finder, table=table, vectors=vectors)
    if images and not finder.was_asked:
        raise UsageError(f"--images does nothing, as {source.name} names no files. Name them with --column file=NAME.")


def _then(found: Iterator[Record | Records], check: Callable[[], None]) -> Iterator[Records]:
    yield from gathered(found)
    check()


def _does_not_apply(option: str, source: Place) -> UsageError:
    return UsageError(f"--{option} does not apply to {source.name}. See `clipbias embed --help`.")


def default_dataset_name(source: Place) -> str:
    """`staff/manifest.csv`, `staff/images`, `staff.csv` and `staff/` are all "staff"."""
    *_, parent, name = f"/{source}".replace("\\", "/").rstrip("/").split("/")
    name = name if source.is_dir() else source.stem
    return parent or name if name.lower() in _GENERIC_NAMES else name
