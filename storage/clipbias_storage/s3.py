"""S3, or any store that speaks its protocol, set up by the usual AWS variables and files."""

import atexit
import os
import re
import ssl
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from clipbias.errors import ClipbiasError, UsageError, first_line, require
from clipbias_storage.waiting import announced, say_waiting

S3 = "s3://"
FIRST_ANSWER_SECONDS = 30.0
_REMINDER_SECONDS = 60.0
_WORTH_LISTING = 20


def locate(address: str) -> Any:
    if not address.removeprefix(S3).partition("/")[0]:
        raise UsageError(f"{address} names no bucket. Write {S3}bucket/key.")
    return require("upath", "s3").UPath(address, **_settings())


def store() -> Any:
    return _watched(require("s3fs", "s3").S3FileSystem(**_settings()))


def _settings() -> dict[str, Any]:
    """Others write here too, so no listing is answered from memory. botocore alone ignores AWS_REGION."""
    region = os.environ.get("AWS_REGION")
    return {"use_listings_cache": False} | ({"client_kwargs": {"region_name": region}} if region else {})


@cache
def _watched(files: Any) -> Any:
    """The client tries a silent store again for minutes."""
    said = -_REMINDER_SECONDS

    def notice(exception: Exception | None = None, **_: object) -> None:
        nonlocal said
        if exception and time.monotonic() - said > _REMINDER_SECONDS:
            said = time.monotonic()
            say_waiting(f"{files.s3.meta.endpoint_url}, which does not answer")

    files.s3.meta.events.register("response-received.s3", notice)
    return files


def check_reachable(path: object) -> None:
    """Tell a missing bucket or a wrong key from a missing file, which is how they would otherwise look."""
    bucket, _, key = str(path).removeprefix(S3).rstrip("/").partition("/")
    try:
        with announced(f"the store that holds {path}"):
            prefix = f"{key}/".lstrip("/")
            store().call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=1, timeout=FIRST_ANSWER_SECONDS)
    except ClipbiasError:
        raise
    except Exception as error:  # botocore and s3fs each have their own types.
        cause = first_line(error).rstrip(".") if str(error) else f"no answer in {FIRST_ANSWER_SECONDS:.0f} seconds"
        raise ClipbiasError(
            f"{path} cannot be reached: {cause}. Check the bucket's name, your AWS credentials and AWS_ENDPOINT_URL."
        ) from error


def lance_options(path: object) -> dict[str, str]:
    """Lance has its own client, which follows no bucket to its region, and would miss an endpoint in a profile."""
    address = str(path).removeprefix(S3)
    if re.search(r"//|[#?%]", address):  # It would read them as parts of a URL, and keep its tables elsewhere.
        raise UsageError(f"A lake's address cannot hold //, #, ? or %, as {path} does. Choose another.")
    return _lance_options(store(), address.partition("/")[0])


@cache
def _lance_options(files: Any, bucket: str) -> dict[str, str]:
    if bundle := files.session.get_config_variable("ca_bundle"):
        _trust(bundle)
    options, endpoint = {"aws_region": _signing_region(files, bucket)}, files.s3.meta.endpoint_url
    if endpoint.endswith(".amazonaws.com") and "s3" in endpoint.split("//")[1].split("."):
        return options
    return options | {"aws_endpoint": endpoint, "allow_http": str(endpoint.startswith("http://")).lower()}


def _signing_region(files: Any, bucket: str) -> str:
    """The one that botocore ends up with, once the store has sent it on to the bucket's."""
    regions = [files.s3.meta.region_name or "us-east-1"]

    def note(request: Any, **_: object) -> None:
        signature = request.headers.get("Authorization", b"").decode()
        regions.extend(re.findall(r"/([^/]+)/[^/]+/aws4_request", signature))

    files.s3.meta.events.register("before-send.s3.HeadBucket", note)
    with suppress(PermissionError):  # A key may be allowed only a part of the bucket.
        files.call_s3("head_bucket", Bucket=bucket)
    files.s3.meta.events.unregister("before-send.s3.HeadBucket", note)
    return regions[-1]


@cache
def _trust(bundle: str) -> None:
    """Lance takes its authorities from SSL_CERT_FILE alone. Model downloads read that too, so the usual ones stay."""
    usual = ssl.get_default_verify_paths().cafile or require("botocore.httpsession", "s3").where()
    with tempfile.NamedTemporaryFile(suffix=".pem", delete=False) as both:
        both.write(b"\n".join(Path(name).expanduser().read_bytes() for name in (usual, bundle)))
    atexit.register(Path(both.name).unlink, missing_ok=True)
    os.environ["SSL_CERT_FILE"] = both.name


def entries_under(folder: object) -> dict[str, dict[str, Any]]:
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
