"""Finding, masking and aligning a face, with dlib."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn import functional

from clipbias.editing.pixels import resized
from clipbias.errors import require
from clipbias.vectors import Floats

LANDMARKS_FILE = "shape_predictor_68_face_landmarks.dat"
RECOGNISER_FILE = "dlib_face_recognition_resnet_model_v1.dat"
_DETECTION_SIDE = 512
# Where the detector's box lies in an FFHQ picture: its centre and its side, as shares of the picture.
_FFHQ_CENTRE, _FFHQ_BOX = (0.5, 0.58), 0.55
# The head's oval: its centre above the box's and half its height, in sides of the box, then its width over its height.
_HEAD_RISE, _HEAD_REACH, _HEAD_WIDTH = 0.2, 0.8, 0.76
_SOFT_EDGE = 0.05


@dataclass(frozen=True)
class Face:
    """In shares of the picture's width and height, so that it fits a drawing of any size."""

    box: tuple[float, float, float, float]
    landmarks: Floats | None

    def crop(self, image: Image.Image) -> Image.Image:
        return image.crop(self._pixels(*image.size))

    def crop_pixels(self, pixels: Tensor, side: int) -> Tensor:
        left, top, right, bottom = self._pixels(pixels.shape[3], pixels.shape[2])
        return resized(pixels[:, :, top:bottom, left:right], side)

    def head(self, pixels: Tensor, side: int) -> Tensor:
        """The face and hair in an oval, on grey: a square picture without the clothes or the background."""
        return resized(functional.pad(pixels, self._margins(pixels)), side) * _oval(side).to(pixels.device)

    def _margins(self, pixels: Tensor) -> tuple[int, int, int, int]:
        """What to add on the left, right, top and bottom to get the head's square. A negative margin crops."""
        height, width = pixels.shape[2:]
        left, top, right, bottom = self._pixels(width, height)
        box = max(right - left, bottom - top)
        x, y, reach = (left + right) // 2, round((top + bottom) / 2 - _HEAD_RISE * box), round(_HEAD_REACH * box)
        return reach - x, x + reach - width, reach - y, y + reach - height

    def _pixels(self, width: int, height: int) -> tuple[int, int, int, int]:
        left, top, right, bottom = (
            round(share * side) for share, side in zip(self.box, (width, height) * 2, strict=True)
        )
        return left, top, right, bottom


def _oval(side: int) -> Tensor:
    axis = torch.linspace(-1, 1, side)
    return ((1 - torch.hypot(axis[:, None], axis / _HEAD_WIDTH)) / _SOFT_EDGE + 0.5).clamp(0, 1)[None, None]


class FaceFinder:
    """The detector is built into dlib. Landmarks and the recogniser are used where `models` has their files."""

    def __init__(self, models: Path) -> None:
        dlib = require("dlib", "edit")
        self._detector = dlib.get_frontal_face_detector()
        self._predictor = self._recogniser = None
        if (models / LANDMARKS_FILE).exists():
            self._predictor = dlib.shape_predictor(str(models / LANDMARKS_FILE))
            if (models / RECOGNISER_FILE).exists():
                self._recogniser = dlib.face_recognition_model_v1(str(models / RECOGNISER_FILE))

    @property
    def recognises(self) -> bool:
        return self._recogniser is not None

    def find(self, image: Image.Image) -> Face | None:
        """The largest face."""
        pixels, box = self._detect(image)
        if box is None:
            return None
        size = np.array(pixels.shape[1::-1])
        corners = np.array([[box.left(), box.top()], [box.right(), box.bottom()]])
        points = None
        if self._predictor is not None:
            points = np.array([(point.x, point.y) for point in self._predictor(pixels, box).parts()])
        (left, top), (right, bottom) = np.clip(corners / size, 0, 1).tolist()
        return Face((left, top, right, bottom), None if points is None else points / size)

    def describe(self, image: Image.Image) -> Floats | None:
        """dlib's identity vector, under which one person's faces lie within 0.6 of each other."""
        pixels, box = self._detect(image)
        if box is None or self._recogniser is None or self._predictor is None:
            return None
        return np.array(self._recogniser.compute_face_descriptor(pixels, self._predictor(pixels, box)))

    def _detect(self, image: Image.Image) -> tuple[np.ndarray, Any]:
        pixels = np.array(ImageOps.contain(image, (_DETECTION_SIDE, _DETECTION_SIDE)))
        boxes = self._detector(pixels, 0) or self._detector(pixels, 1)
        return pixels, max(boxes, key=lambda box: box.area(), default=None)


def aligned(image: Image.Image, face: Face, side: int) -> Image.Image:
    """Framed as FFHQ's faces are: by the eyes and mouth where there are landmarks, and otherwise by the box."""
    size = np.array(image.size)
    if face.landmarks is None:
        low, high = size * face.box[:2], size * face.box[2:]
        across = np.array([(high - low).max() / _FFHQ_BOX / 2, 0])
        centre = (low + high) / 2 + (0.5 - np.array(_FFHQ_CENTRE)) * 2 * across[0]
    else:
        points = face.landmarks * size
        left, right = points[36:42].mean(0), points[42:48].mean(0)
        eyes, to_mouth = (left + right) / 2, points[[48, 54]].mean(0) - (left + right) / 2
        across = right - left + to_mouth[::-1] * (1, -1)
        across *= max(2 * np.hypot(*(right - left)), 1.8 * np.hypot(*to_mouth)) / np.hypot(*across)
        centre = eyes + 0.1 * to_mouth
    down = across[::-1] * (-1, 1)
    corners = centre + np.array([-across - down, down - across, across + down, across - down])
    # The transform does not filter, so a large photo is reduced first.
    factor = max(int(2 * np.hypot(*across) / side), 1)
    quad = (corners / factor).ravel().tolist()
    return image.reduce(factor).transform(
        (side, side), Image.Transform.QUAD, quad, Image.Resampling.BICUBIC, fillcolor="grey"
    )
