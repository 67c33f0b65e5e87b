"""Readers of users' data. Each yields `Record`s."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage import s3
from clipbias_storage.places import Location, Place, locate, on_s3
from clipbias_storage.sources import tables
from clipbias_storage.sources.coco import read_coco
from clipbias_storage.sources.folder import read_folder
from clipbias_storage.sources.manifest import read_manifest
from clipbias_storage.sources.record import Record
from clipbias_storage.sources.roles import Roles
from clipbias_storage.sources.samples import read_shard

_GENERIC_NAMES = {"manifest", "captions", "metadata", "labels", "annotations", "data", "index", "images"}
_KINDS = "a manifest (CSV, TSV, JSON Lines, Parquet or xlsx), a COCO file, a WebDataset .tar or a folder"


@dataclass(frozen=True)
class SourceOptions:
    """How to read a source. A dataset remembers each of these until it is given again."""

    layout: str | None = None
    columns: Sequence[str] = ()
    relabel: Sequence[str] = ()
    images: str | None = None
    vectors: str | None = None


Reading = SourceOptions


def locate_source(source: Location) -> Place:
    """The file itself may be a link into a cache; its images lie beside the link."""
    given = locate(source)
    return given.resolve() if on_s3(given) or given.is_dir() else given.parent.resolve() / given.name


def read_source(
    source: Place, options: SourceOptions = SourceOptions(), roles: Roles | None = None
) -> Iterator[Record]:
    """Checks the source at once, and reads it as the result is iterated. `roles` learns what was understood."""
    roles = roles or Roles(options.columns)
    images, vectors = (locate(name) if name else None for name in (options.images, options.vectors))
    for path in filter(None, (source, images, vectors)):
        if on_s3(path):
            s3.check_reachable(path)
        if not path.exists():
            raise ClipbiasError(f"{path} does not exist." + f" Name {_KINDS}." * (path == source))
    suffix = "/" if source.is_dir() else source.suffix.lower()
    for option, fits in (("layout", ["/"]), ("images", [".json"]), ("vectors", tables.SUFFIXES)):
        if getattr(options, option) and suffix not in fits:
            raise UsageError(f"--{option} does not apply to {source.name}. See `clipbias embed --help`.")
    if suffix == "/":
        return read_folder(source, options.layout, roles)
    if suffix == ".json":
        return read_coco(source, images)
    if suffix == ".tar":
        return read_shard(source, "", roles)
    if suffix in tables.SUFFIXES:
        return read_manifest(source, roles, vectors=vectors)
    raise ClipbiasError(f"{source.name} is not a kind of source that clipbias reads. Name {_KINDS}.")


def default_dataset_name(source: Place) -> str:
    """`staff/manifest.csv`, `staff/images`, `staff.csv` and `staff/` are all "staff"."""
    *_, parent, name = f"/{source}".replace("\\", "/").rstrip("/").split("/")
    name = name if source.is_dir() else source.stem
    return parent or name if name.lower() in _GENERIC_NAMES else name
