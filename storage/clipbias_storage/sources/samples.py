"""WebDataset shards and img2dataset folders, where the files that share a stem are one sample."""

import json
import tarfile
from collections.abc import Iterator
from typing import Any

from clipbias.errors import ClipbiasError, first_line
from clipbias_storage.files import Member
from clipbias_storage.places import Place
from clipbias_storage.sources.record import LISTED, Record
from clipbias_storage.sources.roles import Roles
from clipbias_storage.sources.tables import cell

_NOT_IMAGES = {"txt", "text", "json", "cls", "npy", "npz", "pyd", "pth", "pkl", "pickle", "mp", "msgpack", "xml"}
_LARGEST_SIDECAR = 2**20


def read_shard(path: Place, prefix: str, roles: Roles) -> Iterator[Record]:
    """Nothing is unpacked: an image is read later, by its offset. Pickled members are never opened."""
    samples: dict[str, dict[str, Any]] = {}
    try:
        with path.open("rb") as whole, tarfile.open(fileobj=whole, mode="r:") as archive:
            for entry in archive:
                folder, _, name = entry.name.rpartition("/")
                stem, _, suffix = name.partition(".")
                if entry.isfile() and stem:
                    sample, kind = samples.setdefault(f"{folder}/{stem}", {}), suffix.rpartition(".")[2].lower()
                    if kind not in _NOT_IMAGES:
                        sample.setdefault("images", []).append(
                            Member(str(path), entry.name, entry.offset_data, entry.size)
                        )
                    elif kind in ("txt", "text", "json", "cls") and (stream := archive.extractfile(entry)):
                        sample[kind] = stream.read(_LARGEST_SIDECAR)
    except tarfile.TarError as error:
        raise ClipbiasError(f"{path.name} is not a whole, uncompressed tar file: {first_line(error)}") from None
    for sample in samples.values():
        for image in sample.get("images", ()):
            yield sample_record(prefix + image.name, image.uri, sample, roles)


def sample_record(path: str, uri: str, sidecars: dict[str, Any], roles: Roles) -> Record:
    """`sidecars` has the bytes of any of the sample's txt, json and cls files."""
    try:
        document = dict(json.loads(sidecars.get("json", "{}")).items())
        caption = (sidecars.get("txt") or sidecars.get("text") or b"").decode("utf-8-sig")
    except (ValueError, AttributeError):
        return Record(path, uri, problem="its caption or labels are not valid UTF-8 or JSON")
    if "cls" in sidecars:
        document["class"] = sidecars["cls"].decode(errors="replace")
    cells = [cell(value) for value in document.values()]
    values = {
        name: text if isinstance(text, str) else LISTED.join(text)
        for name, index in roles.assign(path, list(document), partial=True).items()
        if isinstance(text := cells[index], str | list) and text
    }
    values.pop("file", None)
    listed = values.pop("caption", None)
    return Record(path, uri, caption or listed, values)
