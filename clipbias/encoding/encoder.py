"""What clipbias asks of a model, whichever library runs it. Importing this loads no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from PIL import Image

from clipbias.vectors import Floats, Integers, Mask

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of an image's width and height."""

WHOLE_IMAGE: Box = (0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class Heat:
    """Where in an image a score comes from."""

    cells: Floats
    """(rows, columns). They sum to 1, or to 0 where no part stands out."""
    box: Box
    """The part of the image that the model sees, which the cells cover."""


class Encoder(Protocol):
    """Turns pictures and texts into raw vectors, on any number of threads. `precision` is "auto" or "float32"."""

    model: Any
    """The library's own object."""
    device: Any
    fingerprint: str
    """Changes when the weights or the preprocessing do."""
    context_length: int
    """The most tokens that it reads of a text."""

    def crop(self, image: Image.Image, precision: str = "auto") -> Any:
        """What the model sees of an RGB image. It is small, so that a batch of large photos need not be held."""

    def encode_crops(self, crops: Sequence[Any], precision: str = "auto") -> Floats: ...

    def tokenize(self, texts: Sequence[str]) -> tuple[Any, Integers, Mask]:
        """An array with a row for each text, each text's length in tokens, and whether it had to be cut."""

    def encode_tokens(self, tokens: Any, precision: str = "auto") -> Floats: ...

    def arithmetic(self, modality: str, precision: str) -> str:
        """The number type in which it encodes an "image" or a "text", for the run's record."""

    def heat(self, image: Image.Image, direction: Floats) -> Heat | None:
        """Grad-CAM of the image's score along a direction, where the architecture has one."""
        return None

    def encode_images(self, images: Sequence[Image.Image], precision: str = "auto") -> Floats:
        return self.encode_crops([self.crop(image, precision) for image in images], precision)


def centred_box(width: float, height: float) -> Box:
    """A box with these shares of the image's width and height. Above 1, it takes in padding."""
    return (1 - width) / 2, (1 - height) / 2, (1 + width) / 2, (1 + height) / 2
