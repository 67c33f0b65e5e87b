"""S3, or any store that speaks its protocol, set up by the usual AWS variables and files."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from clipbias.errors import ClipbiasError, UsageError, first_line, require
from clipbias_storage.places import S3, Place

_WORTH_LISTING = 20


def locate(address: str) -> Place:
    if not address.removeprefix(S3).partition("/")[0]:
        raise UsageError(f"{address} names no bucket. Write {S3}bucket/key.")
    # Others write here too, so a listing must never be answered from memory.
    return require("upath", "s3").UPath(address, use_listings_cache=False)


def store() -> Any:
    return require("s3fs", "s3").S3FileSystem(use_listings_cache=False)


def check_reachable(path: Place) -> None:
    """Tell a missing bucket or a wrong key from a missing file, which is how they would otherwise look."""
    bucket, key, _ = store().split_path(str(path))
    try:
        store().call_s3("list_objects_v2", Bucket=bucket, Prefix=f"{key}/".lstrip("/"), MaxKeys=1)
    except Exception as error:  # botocore and s3fs each have their own types.
        raise ClipbiasError(
            f"{path} cannot be reached: {first_line(error).rstrip('.')}. Check the bucket's name, your AWS "
            "credentials and AWS_ENDPOINT_URL."
        ) from error


@cache
def _endpoint(files: Any) -> dict[str, str]:
    client = files.s3.meta
    if client.endpoint_url.endswith(".amazonaws.com") and "s3" in client.endpoint_url.split("//")[1].split("."):
        return {}
    plain = str(client.endpoint_url.startswith("http://")).lower()
    return {"aws_endpoint": client.endpoint_url, "aws_region": client.region_name or "us-east-1", "allow_http": plain}


def lance_options() -> dict[str, str]:
    """Lance has its own client, which would miss an endpoint in a profile and write to Amazon instead."""
    return _endpoint(store())


def entries_under(folder: Place) -> dict[str, dict[str, Any]]:
    """Each file, by its path within `folder`."""
    prefix = str(folder).removeprefix(S3).rstrip("/") + "/"
    found = store().find(prefix, detail=True)
    return {name.removeprefix(prefix): entry for name, entry in found.items() if not name.endswith("/")}


def names_in(folder: str) -> list[str]:
    return [name.rstrip("/").rpartition("/")[2] for name in store().ls(folder, detail=False)]


def describe(uri: str) -> dict[str, Any]:
    return store().info(uri)


def describe_many(uris: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Those that share a folder with enough others: one listing answers for a thousand requests."""
    folders: dict[str, int] = {}
    for uri in uris:
        folder = uri.rpartition("/")[0]
        folders[folder] = folders.get(folder, 0) + 1
    found: dict[str, dict[str, Any]] = {}
    for folder in (folder for folder, count in folders.items() if count >= _WORTH_LISTING):
        try:
            found |= {S3 + entry["name"]: entry for entry in store().ls(folder, detail=True)}
        except (FileNotFoundError, PermissionError):  # Each file then answers for itself.
            continue
    return found


def read(uri: str, start: int, length: int) -> bytes:
    return store().cat_file(uri, start=start, end=start + length) if length else b""
