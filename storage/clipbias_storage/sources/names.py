"""What a file's name says about it."""

import re

import polars as pl

IMAGE_SUFFIXES = {"jpg", "jpeg", "jpe", "jfif", "png", "webp", "gif", "bmp", "tif", "tiff", "avif", "heic", "heif"}
IMAGE_SUFFIXES |= {"jp2", "ppm", "pgm"}
ADDRESS = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)

# What file servers, systems and photo programs leave among the photos: thumbnails, snapshots and deleted files.
_CLUTTER = re.compile(
    r"\..*|~\$.*|__macosx|__pycache__|@eadir|@__thumb|@tmp|@sharebin|@transcode|[#@$]recycle(\.bin)?|recycle[rd]"
    r"|[#~]snapshots?|@recently-snapshot|system volume information|lost\+found|network trash folder"
    r"|temporary items|.*\.lrdata|_vti_cnf|icon\r|.*[:\uf03a]zone\.identifier",
    re.IGNORECASE | re.DOTALL,
)
_DERIVED = re.compile(r"(.*[._-])?(masks?|seg(mentation)?|depth|normals?|alpha|matte|thumb(nail)?)", re.IGNORECASE)


def is_image_name(name: str) -> bool:
    _, dot, suffix = name.rpartition(".")
    return bool(dot) and suffix.lower() in IMAGE_SUFFIXES and "\n" not in name


def are_image_names(names: pl.Series) -> pl.Series:
    return names.str.contains(rf"(?i)^.*\.({'|'.join(IMAGE_SUFFIXES)})$")


def is_clutter(name: str) -> bool:
    return name not in (".", "..") and _CLUTTER.fullmatch(name) is not None


def is_derived(field: str) -> bool:
    """Whether a field such as `mask` in 7.mask.png is made from a photo, and is not one."""
    return _DERIVED.fullmatch(field) is not None
