"""WebDataset shards, where the files that share a name up to its first dot are the fields of one sample."""

import posixpath
import re
import tarfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import IO

from clipbias.errors import ClipbiasError, first_line
from clipbias_storage.files import Member
from clipbias_storage.places import Place
from clipbias_storage.sources.layout import Layout
from clipbias_storage.sources.names import IMAGE_SUFFIXES, is_clutter, is_derived
from clipbias_storage.sources.record import Record
from clipbias_storage.sources.roles import Roles
from clipbias_storage.sources.samples import LARGEST_SIDECAR, SIDECAR_KINDS, sample_records

_NOT_IMAGES = {*SIDECAR_KINDS, "npy", "npz", "pyd", "pth", "pkl", "pickle", "mp", "msgpack", "xml", "csv", "jsonl"}
_WORD = re.compile(r"[a-z_][a-z0-9_.-]*")
_LONGEST_PADDING = 2**22

_Fields = dict[str, Member]


def read_shard(path: Place, within: str, roles: Roles, layout: Layout) -> Iterator[Record]:
    """Nothing is unpacked: an image is read later, by its offset. Pickled members are never opened.

    `within` is the shard's path in the folder that is the source, if one is.
    """
    with path.open("rb") as stream:

        def read(member: Member) -> bytes:
            stream.seek(member.start)
            return stream.read(min(member.extent, LARGEST_SIDECAR + 1))

        for turn, fields in _samples(path.name, _members(path, stream)):
            if (chosen := _image_field(fields, roles)) is None:
                roles.leave_out("samples without an image")
                continue
            image, own = fields[chosen], chosen.rpartition(".")[0]
            sidecars = {
                field: partial(read, fields[field])
                for field in sorted(fields, key=lambda field: (field.rpartition(".")[0] != own, "." in field))
                if field.rpartition(".")[2] in SIDECAR_KINDS
            }
            name = f"{within}/" * bool(within) + image.name + f" ({turn + 1})" * (turn > 0)
            unpacked = posixpath.normpath(posixpath.join(posixpath.dirname(within), image.name))
            for record in sample_records(name, image.uri, sidecars, roles):
                yield layout.label(record, unpacked, within or path.name, image.name)


def _members(path: Place, stream: IO[bytes]) -> list[Member]:
    try:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            entries, end = archive.getmembers(), archive.offset
    except tarfile.TarError as error:
        raise ClipbiasError(f"{path.name} is not a whole, uncompressed tar file: {first_line(error)}") from None
    # The library takes a header that is missing or damaged for the archive's end.
    stream.seek(end)
    rest = stream.read(_LONGEST_PADDING)
    if not tarfile.BLOCKSIZE <= len(rest) < _LONGEST_PADDING or rest.strip(b"\0"):
        raise ClipbiasError(
            f"{path.name} is not a whole tar file: it is cut, damaged or joined to another after {len(entries):,} "
            f"files, at byte {end:,}. Fetch or write it again."
        )
    files = {posixpath.normpath(entry.name): entry for entry in entries if entry.isfile()}
    members = []
    for entry in entries:
        linked = posixpath.join(posixpath.dirname(entry.name) * entry.issym(), entry.linkname)
        data = files.get(posixpath.normpath(linked), entry) if entry.issym() or entry.islnk() else entry
        if not entry.isdir() and not any(map(is_clutter, entry.name.split("/"))):
            name = entry.name.encode(errors="backslashreplace").decode()
            members.append(Member(str(path), name, data.offset_data, data.size))
    return members


def _samples(shard: str, members: list[Member]) -> Iterator[tuple[int, _Fields]]:
    """Each sample's fields, and how many samples before it had the same name."""
    groups: dict[str, dict[str, list[Member]]] = {}
    for member in members:
        folder, _, name = member.name.rpartition("/")
        key, _, field = name.partition(".")
        groups.setdefault(f"{folder}/{key}", {}).setdefault(field, []).append(member)
    middles = Counter(middle for group in groups.values() for middle in {_middle(field) for field in group})
    words = {
        middle
        for middle, count in middles.items()
        if is_derived(middle) or (_WORD.fullmatch(middle) and count > max(len(groups) / 2, 1))
    }
    for group in groups.values():
        for sample in _split_dotted_names(group, words):
            if len(turns := set(map(len, sample.values()))) > 1:
                raise ClipbiasError(
                    f"{shard} has {max(sample.values(), key=len)[0].name} more often than the other files of its "
                    "sample, so it is not clear which belong together. Write the shard again with unique names."
                )
            for turn in range(turns.pop()):
                yield turn, {field.lower(): repeats[turn] for field, repeats in sample.items()}


def _split_dotted_names(group: dict[str, list[Member]], words: set[str]) -> list[dict[str, list[Member]]]:
    """v1.1.jpg and v1.2.jpg are two photos, as in a folder, while 7.jpg and 7.mask.png are fields of one sample."""
    described = {_middle(field) for field in group if _suffix(field) in SIDECAR_KINDS}
    anchored = "" in described
    has_plain_image = any(field.lower() in IMAGE_SUFFIXES for field in group)
    apart = {
        middle
        for field in group
        if _suffix(field) in IMAGE_SUFFIXES and (middle := _middle(field)) and middle not in words
        if middle in described or not (anchored or (has_plain_image and _WORD.fullmatch(middle)))
    }
    samples: dict[str, dict[str, list[Member]]] = {}
    for field, repeats in group.items():
        owner = next((name for name in (_middle(field), _middle(_middle(field))) if name in apart), "")
        samples.setdefault(owner, {})[field.removeprefix(f"{owner}.")] = repeats
    return list(samples.values())


def _image_field(fields: _Fields, roles: Roles) -> str | None:
    """The one that `--column file=` names, or else the plainest. A PNG beside a JPEG is most often its mask."""
    images = [field for field in fields if _suffix(field) in IMAGE_SUFFIXES]
    images = images or [field for field in fields if _suffix(field) not in _NOT_IMAGES]
    roles.meet(images)
    if "file" in roles.chosen:
        chosen = roles.chosen["file"] if roles.chosen["file"] in images else None
    else:
        chosen = min(
            images,
            key=lambda field: (is_derived(_middle(field)), "." in field, _suffix(field) not in ("jpg", "jpeg")),
            default=None,
        )
    for field in images:
        if field == chosen:
            roles.take("file", field)
        else:
            roles.leave_out(f"`{field}` fields")
    return chosen


def _middle(field: str) -> str:
    return field.rpartition(".")[0]


def _suffix(field: str) -> str:
    return field.rpartition(".")[2].lower()
