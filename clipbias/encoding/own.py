"""A model that the user's own Python object runs."""

import hashlib
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np
from PIL import Image

from clipbias.encoding.encoder import Encoder
from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError, UsageError
from clipbias.vectors import Floats, Integers, Mask, unit

_offered: dict[str, "OwnEncoder"] = {}


class OwnModel(Protocol):
    """Each method returns one vector for each input, as anything that NumPy can make an array of."""

    def encode_images(self, images: list[Image.Image]) -> Any: ...

    def encode_texts(self, texts: list[str]) -> Any: ...


def own_model(name: str, model: OwnModel) -> str:
    """The value for `model=` under which jobs in this process use your object.

    It ends in a digest of the object's vectors for a fixed picture and text, so the vectors of a retrained model
    never mix with the old ones.
    """
    if missing := [method for method in ("encode_images", "encode_texts") if not hasattr(model, method)]:
        raise UsageError(f"The model {name!r} needs a method {missing[0]}, from a list to one vector for each entry.")
    encoder = OwnEncoder(model)
    full_name = f"python:{name}@{encoder.fingerprint}"
    _offered[ModelSpec.parse(full_name).key] = encoder
    return full_name


def offered(spec: ModelSpec, device: str | None) -> "OwnEncoder":
    if spec.key not in _offered:
        raise ClipbiasError(f"{spec.name} is a Python object, which this process lacks. Pass it to own_model() first.")
    return _offered[spec.key]


class OwnEncoder(Encoder):
    def __init__(self, model: OwnModel) -> None:
        self.model, self.device, self.context_length = model, "its own", sys.maxsize
        # The object need not be safe for threads, and keeps every core, unlike the pool's workers.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="own model")
        picture = Image.merge(
            "RGB", [Image.linear_gradient("L"), Image.radial_gradient("L"), Image.new("L", (256, 256))]
        )
        image, text = self.encode_crops([picture])[0], self.encode_tokens(["a photo of a person at work"])[0]
        if len(image) != len(text):
            raise UsageError(f"The model gives images {len(image)} numbers and texts {len(text)}. They must match.")
        # Rounded, so that another machine's last digits seldom make it another model.
        sample = np.rint(1000 * unit(np.stack([image, text]))[:, :8]).astype(np.int64)
        self.fingerprint = hashlib.sha256(sample.tobytes()).hexdigest()[:8]

    def crop(self, image: Image.Image, precision: str = "auto") -> Image.Image:
        return image

    def encode_crops(self, crops: Sequence[Image.Image], precision: str = "auto") -> Floats:
        return self._call(self.model.encode_images, list(crops))

    def tokenize(self, texts: Sequence[str]) -> tuple[Any, Integers, Mask]:
        """Words stand in for its tokens, which are its own affair."""
        lengths = np.array([len(text.split()) for text in texts], np.int32)
        return np.array(texts, object), lengths, np.zeros(len(texts), bool)

    def encode_tokens(self, tokens: Any, precision: str = "auto") -> Floats:
        return self._call(self.model.encode_texts, list(tokens))

    def arithmetic(self, modality: str, precision: str) -> str:
        return "its own"

    def _call(self, method: Callable[[list[Any]], Any], inputs: list[Any]) -> Floats:
        result = self._thread.submit(method, inputs).result()
        vectors = np.asarray(result.detach().float().cpu() if hasattr(result, "detach") else result, np.float32)
        if vectors.ndim != 2 or len(vectors) != len(inputs):
            raise UsageError(
                f"The model gave an array of shape {vectors.shape} for {len(inputs)} inputs. Give a row each."
            )
        return vectors
