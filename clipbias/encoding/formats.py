"""What a file's bytes say that it is, and how to mend one whose pixels are whole."""

import re
import struct

JPEG, PNG = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
CAMERA_RAW = "a camera raw file, of which only a preview can be read: export it as JPEG"
LFS_POINTER = "a Git LFS pointer, not the file itself: run `git lfs pull`"
LARGEST_POINTER = 200

_IMAGE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP|II[*+]\0|MM\0[*+]|....ftyp|....jP  |\xff\x4f\xff\x51|BM....\0\0\0\0"
    rb"|P[1-6]\s+[0-9#]",
    re.DOTALL,
)
_OTHER_THINGS = {
    rb"version https://git-lfs": LFS_POINTER,
    rb"II\*\0....CR|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|....ftypcrx |FOVb|II\x1a\0\0\0HEAPCCDR": CAMERA_RAW,
    rb"PK\x03\x04|\x1f\x8b|7z\xbc\xaf|Rar!": "an archive: unpack it first",
    rb"(?i:\s*<(!doctype )?html)": "a web page, as a failed download leaves: fetch the image again",
}
_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"eXIf")
_SCAN = re.compile(rb"\xff\xda\0.([\x01-\x04])", re.DOTALL)


def looks_like_image(data: bytes) -> bool:
    return _IMAGE.match(data) is not None


def what_else(data: bytes) -> str | None:
    """What it is and what to do, for a few things that are often found in an image's place."""
    return next((thing for start, thing in _OTHER_THINGS.items() if re.match(start, data[:64], re.DOTALL)), None)


def bare_png(data: bytes) -> bytes:
    """Without the chunks that do not affect the picture, and with an end."""
    kept, at = [PNG], len(PNG)
    while at + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind in _PICTURE_CHUNKS:
            kept.append(data[at : at + length + 12])
        at += length + 12
    return b"".join(kept) + (b"\0\0\0\0IEND\xaeB`\x82" if at <= len(data) + 4 else b"")


def bare_jpeg(data: bytes) -> tuple[bytes, bytes]:
    """Without the segments that do not affect the pixels, and apart from that its EXIF."""
    kept, exif, at = [data[:2]], b"", 2
    while data[at : at + 1] == b"\xff" and data[at + 1 : at + 2] not in (b"\xda", b"\xff", b""):
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if data[at + 4 : at + 8] == b"Exif":
            exif = exif or data[at + 4 : end]
        if not 0xE0 <= data[at + 1] <= 0xEF or data[at + 4 : at + 9] in (b"JFIF\0", b"Adobe"):
            kept.append(data[at:end])
        at = end
    return b"".join([*kept, data[at:]]), exif


def has_every_scan(jpeg: bytes, channels: int) -> bool:
    """Whether a progressive JPEG begins a scan for the last bit of each of its coefficients."""
    finished: set[tuple[int, int]] = set()
    for scan in _SCAN.finditer(jpeg):
        end = scan.end() + 2 * scan[1][0]
        first, last, bits = jpeg[end : end + 3].ljust(3, b"\xff")
        if bits & 15 == 0:
            finished |= {(channel, each) for channel in jpeg[scan.end() : end : 2] for each in range(first, last + 1)}
    return len(finished) == 64 * channels
