import numpy as np
import pytest
from PIL import Image
from support import encoded, picture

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
