import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image
from support import encoded, picture

from clipbias.encoding import images
from clipbias.encoding.formats import PNG
from clipbias.encoding.images import UnreadableImageError, decode


def test_orientation_is_applied():
    upright, exif = picture(0), Image.Exif()
    exif[0x0112] = 6
    assert decode(encoded(upright.transpose(Image.Transpose.ROTATE_90), exif=exif)).tobytes() == upright.tobytes()


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_lies_on_white(mode):
    assert decode(encoded(Image.new(mode, (4, 4), 0))).getpixel((0, 0)) == (255, 255, 255)


def test_sixteen_bits_are_scaled_not_clipped():
    ramp = np.arange(256, dtype=np.uint16).reshape(16, 16)
    assert np.array_equal(np.asarray(decode(encoded(Image.fromarray(ramp * 257))))[..., 0], ramp)


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp", "gif", "bmp", "tiff", "avif"])
def test_a_truncated_file_is_never_half_an_image(kind):
    data = encoded(picture(0, (300, 300)), kind)
    with pytest.raises(UnreadableImageError):
        decode(data[: len(data) * 2 // 3])


def test_too_many_pixels_are_refused():
    with pytest.raises(UnreadableImageError, match="pixels"):
        decode(encoded(Image.new("1", (13_300, 13_300))))


def turned(kind, **options):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(picture(0, (90, 60)), kind, exif=exif, **options)


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def after_png_header(data, extra):
    return data[:33] + extra + data[33:]


ODDITIES = {
    "no end marker": (turned("jpeg"), lambda data: data[:-2]),
    "half an end marker": (turned("jpeg"), lambda data: data[:-1]),
    "progressive without an end": (turned("jpeg", progressive=True), lambda data: data[:-2]),
    "a cut colour profile": (turned("jpeg"), lambda data: data[:2] + b"\xff\xe2\0\x0eICC_PROFILE\0" + data[2:]),
    "junk for EXIF": (encoded(picture(0), "webp"), lambda data: encoded(picture(0), "webp", exif=b"not EXIF")),
    "a long history": (
        turned("png"),
        lambda data: after_png_header(data, chunk(b"zTXt", b"log\0\0" + zlib.compress(bytes(2**22)))),
    ),
    "a damaged comment": (turned("png"), lambda data: after_png_header(data, chunk(b"tEXt", b"a\0b")[:-1] + b"?")),
    "no last chunk": (turned("png"), lambda data: data[:-12]),
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_whole_pixels_are_read_whatever_surrounds_them(oddity):
    data, spoil = ODDITIES[oddity]
    assert np.array_equal(decode(spoil(data)), decode(data))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_that_is_cut_anywhere_is_a_reject_or_whole(options):
    data = encoded(picture(0, (32, 32)), "jpeg", **options)
    for end in range(data.index(b"\xff\xda"), len(data)):
        with suppress(UnreadableImageError):
            assert np.array_equal(decode(data[:end]), decode(data)), end


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_a_deep_grey_is_scaled_by_the_bits_in_use(bits):
    ramp = np.arange(256).reshape(16, 16)
    deep = np.rint(ramp * (2**bits - 1) / 255).astype(np.uint16)
    assert np.array_equal(np.asarray(decode(encoded(Image.fromarray(deep))))[..., 0], ramp)


def test_deep_colour_is_never_nearly_black():
    def png(value):
        header, pixels = struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0), struct.pack(">B3H", 0, value, 0, 0)
        return PNG + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(pixels)) + chunk(b"IEND", b"")

    assert decode(png(2**16 - 1)).getpixel((0, 0)) == decode(png(2**14 - 1)).getpixel((0, 0)) == (255, 0, 0)
    with pytest.raises(UnreadableImageError, match="nearly black"):
        decode(png(2**12 - 1))


@pytest.mark.parametrize("tags", [{254: 1}, {50706: b"\1\4\0\0"}])
def test_a_camera_raws_preview_is_not_its_picture(tags):
    with pytest.raises(UnreadableImageError, match="camera raw"):
        decode(encoded(picture(0), "tiff", tiffinfo=tags))


@pytest.mark.parametrize("mode", ["RGBA", "P", "I;16"])
def test_a_large_image_is_shrunk_as_a_whole_would_be(monkeypatch, mode):
    noise = np.random.default_rng(0).integers(256, size=(101, 150, 4), dtype=np.uint8)
    image = Image.fromarray(noise[..., 0] * np.uint16(9)) if mode == "I;16" else Image.fromarray(noise).convert(mode)
    whole = decode(encoded(image))
    for name, pixels in (("_LARGE", 5000), ("_SHRUNK", 2000), ("_STRIP", 1000)):
        monkeypatch.setattr(images, name, pixels)
    assert np.array_equal(decode(encoded(image)), whole.reduce(3))


def test_threads_keep_to_the_pixels_allowed_in_flight():
    budget, inside, most = images._Budget(images.MAX_PIXELS), [], []

    def hold(pixels):
        with budget.of(pixels):
            inside.append(pixels)
            time.sleep(0.01)
            most.append(sum(inside))
            inside.remove(pixels)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(hold, [images.MAX_PIXELS // share for share in (1, 2, 3, 9) * 4]))
    assert len(most) == 16 and max(most) == images.MAX_PIXELS
