"""From the name that a manifest gives an image to the file that is meant."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import unquote

import polars as pl

from clipbias.errors import ClipbiasError
from clipbias_storage import s3
from clipbias_storage.places import S3, Place, on_s3
from clipbias_storage.sources.names import ADDRESS, is_image_name
from clipbias_storage.sources.walking import files_under

Found = tuple[str, str, str | None]
"""A file's path within the source, its address in full, and why it cannot be read if that is known already."""

_WEB = (
    "an address, and clipbias downloads no images: fetch them, as with img2dataset, or name their folder with --images"
)
_FOREIGN = "file not found, nor its folder: if the path is from another system, name the images' folder with --images"
_SEVERAL = "several files fit this name: write it in full, with its folder and extension"
_IN_CELL = "an image written as text, which is not read: save it as a file, or as bytes in Parquet"
_DRIVE = re.compile(r"[A-Za-z]:/")
_UNUSUAL = r"^/|[:\\]|[./]/"
_LONGEST_PATH = 4096


class Finder:
    """Names are relative to `folder`. `elsewhere` says that the user named it as the one that holds the images."""

    def __init__(self, folder: Place, root: "Place | None" = None, *, elsewhere: bool = False) -> None:
        self._place, self.elsewhere = folder, elsewhere
        self._folder, self._top = (place.as_posix().rstrip("/") + "/" for place in (folder, root or folder))
        self._listings: dict[str, _Listing | None] = {}
        self._plain_parents: dict[str, _Listing | None] = {}
        self._claimed: dict[str, str] = {}
        self.was_asked = False

    def each(self, names: pl.Series, *, on_disk: bool = True) -> pl.DataFrame:
        """The `path`, `uri` and `problem` of each, or nulls for a null. Off the disk, most names need no work."""
        unusual = names if on_disk else names.filter(names.str.contains(_UNUSUAL))
        unusual = unusual.drop_nulls().unique(maintain_order=True)
        uri = (self._folder + names).alias("uri")
        plain = uri.to_frame().select(path=uri.str.strip_prefix(self._top), uri="uri", problem=pl.lit(None, pl.String))
        if unusual.is_empty():
            return plain
        found = pl.DataFrame(list(map(self.find if on_disk else self.as_named, unusual)), plain.schema, orient="row")
        return plain.with_columns(name=names).update(found.with_columns(name=unusual), on="name").drop("name")

    def as_named(self, name: str) -> Found:
        """One spelling for each file, so that it is one item however it is written. No disk is asked."""
        if name.startswith(S3):  # A key is taken as it is: it may hold // or a backslash.
            return self._within(name)
        if name.startswith("file://"):
            name = re.sub(r"^/(?=[A-Za-z]:)", "", _path_in(name))
        name = name.replace("\\", "/")
        if name.startswith("/") or os.path.isabs(name):  # noqa: PTH117
            return self._within(posixpath.normpath(name))
        whole = self._folder + name
        if "//" in name or "./" in name:
            whole = self._key(name) if on_s3(whole) else posixpath.normpath(whole)
        path, uri, _ = self._within(whole)
        return path, name if ADDRESS.match(name) or _DRIVE.match(name) else uri, None

    def find(self, name: str) -> Found:
        self.was_asked = True
        last = name.rpartition("/")[2]
        parent = name.removesuffix(last)
        if (known := self._plain_parents.get(parent)) and last in known.paths:  # As nearly every name is.
            return self._within(f"{known.folder}/{last}")
        if len(name) > _LONGEST_PATH or name.startswith(("data:image", "{'bytes': b")):
            return f"{name[:40]}... ({len(name):,} characters)", f"{name[:40]}...", _IN_CELL
        path, uri, _ = self.as_named(name)
        local = uri.startswith(("/", S3)) or os.path.isabs(uri)  # noqa: PTH117
        outside = not uri.startswith(self._folder)
        if self.elsewhere and (fits := self._in_folder(name, outside)):
            if outside and len(fits) == 1 and (first := self._claimed.setdefault(fits[0], uri)) != uri:
                raise ClipbiasError(
                    f"{first} and {uri} would both be {fits[0]}. Name the folder above it with --images."
                )
            return self._one(fits, path, uri)
        if not local:
            return path, uri, _WEB if ADDRESS.match(uri) else _FOREIGN
        if on_s3(uri) and uri.isascii() and is_image_name(uri):  # Listing is slow there, and may not be allowed.
            return path, uri, None
        if fits := self._fits(uri):
            if fits == [self._folder + name]:
                self._plain_parents[parent] = self._listings[uri.rpartition("/")[0]]
            return self._one(fits, path, uri)
        foreign = not uri.startswith((self._top, S3)) and not os.path.exists(uri.rpartition("/")[0])  # noqa: PTH110
        return path, uri, _FOREIGN if foreign else None

    def _key(self, name: str) -> str:
        """On S3, a//b and a/b are two keys. The second is meant only if the first is not there."""
        if "./" not in name and not ADDRESS.match(name) and s3.store().isfile(self._folder + name):
            return self._folder + name
        folder, name = self._folder, posixpath.normpath(name)
        while name.startswith("../"):
            folder, name = folder[:-1].rpartition("/")[0] + "/", name[3:]
        return folder + name

    def _within(self, uri: str) -> Found:
        return uri.removeprefix(self._top), uri, None

    def _one(self, fits: list[str], path: str, uri: str) -> Found:
        return self._within(fits[0]) if len(fits) == 1 else (path, uri, _SEVERAL)

    def _in_folder(self, name: str, outside: bool) -> list[str]:
        """By the longest end of the name that is there. A bare name may lie in any subfolder."""
        name = _path_in(name) if ADDRESS.match(name) else name
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
        for start in range(len(parts)):
            # val/1.jpg must not be taken for 1.jpg in a folder named train.
            may_start = outside or start == 0 or parts[start - 1] == self._place.name
            if may_start and (fits := self._fits(self._folder + "/".join(parts[start:]))):
                return fits
        if len(parts) != 1:
            return []
        return [self._folder + path for path in self._everything.fits(parts[0])]

    @cached_property
    def _everything(self) -> "_Listing":
        return _Listing(files_under(self._place))

    def _fits(self, uri: str) -> list[str]:
        folder, _, name = uri.rpartition("/")
        if folder not in self._listings:
            self._listings[folder] = self._list(folder)
        listing = self._listings[folder]
        if listing is None:
            return []
        return [f"{listing.folder}/{each}" for each in listing.fits(name)]

    def _list(self, folder: str) -> "_Listing | None":
        try:
            return _Listing(s3.names_in(folder) if on_s3(folder) else os.listdir(f"{folder}/"), folder)  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            # The folder's own name may be spelt another way.
            inside = folder.startswith(self._top) and folder.count("/") < 200
            fits = self._fits(folder) if inside else []
            return self._list(fits[0]) if len(fits) == 1 and fits[0] != folder else None
        except (OSError, ValueError):  # Its files may still be readable, and will each say if they are not.
            return None


class _Listing:
    """Paths, by their last part: as it is, or else in any case, with any form of accents, and without its extension."""

    def __init__(self, paths: Iterable[str], folder: str = "") -> None:
        self.paths, self.folder = set(paths), folder

    def fits(self, name: str) -> list[str]:
        return [name] if name in self.paths else self._loosely.get(_loose(name), [])

    @cached_property
    def _loosely(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self.paths:
            name = path.rpartition("/")[2]
            for key in {name, name.rpartition(".")[0] if is_image_name(name) else name}:
                found.setdefault(_loose(key), []).append(path)
        return found


def _path_in(address: str) -> str:
    return unquote(re.sub(r"^[^/]*//[^/]*|[?#].*", "", address))


def _loose(name: str) -> str:
    """A spreadsheet drops the zeros that lead a number."""
    return name.lstrip("0") if name.isdigit() else unicodedata.normalize("NFC", name).lower()
