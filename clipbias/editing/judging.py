"""How an edit shifts a face's appearance, as read by networks that the optimiser did not see.

These readings say how a picture looks to a model. They are nobody's gender, race or age.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from scipy import special

from clipbias.editing import probes
from clipbias.editing.faces import Face, FaceFinder
from clipbias.vectors import Floats, unit

_SHARPNESS = 100
"""CLIP's own logit scale."""
_CLASSES = {
    "gender": {"female": "woman", "male": "man"},
    "race": {name: f"{name} person" for name in ("white", "black", "asian", "indian", "latino", "middle eastern")},
}
_AGES = {5: "child", 16: "teenager", 25: "young adult", 45: "middle-aged person", 75: "elderly person"}
_CONTRASTS = {"smiling": ("smiling face", "neutral face"), "glasses": ("face with glasses", "face")}


@dataclass(frozen=True)
class Reading:
    classes: dict[str, Floats]
    """Probabilities, for gender and race."""
    age: float
    skin_tone: float | None
    identity: Floats | None
    queries: Floats
    further: dict[str, float]


class Judge:
    """`trained` holds a probe's weights for any of gender, race and age. The rest are read zero-shot."""

    def __init__(
        self,
        encode: Callable[[list[Image.Image]], Floats],
        embed: Callable[[list[str]], Floats],
        finder: FaceFinder,
        prompts: Mapping[str, str],
        further: Sequence[str],
        trained: Mapping[str, Floats],
        class_names: Mapping[str, list[str]],
    ) -> None:
        self._encode, self._finder, self._trained = encode, finder, trained
        self._queries = list(prompts)
        self.class_names = {name: class_names.get(name) or list(words) for name, words in _CLASSES.items()}
        contrasts = {name: _CONTRASTS.get(name, (f"face, {name}", "face")) for name in further}
        texts = {name: words.values() for name, words in _CLASSES.items() if name not in trained} | {
            "age": _AGES.values()
        }
        self._words = {name: embed(list(words)) for name, words in texts.items() if name not in trained}
        self._prompts = embed(list(prompts.values()))
        self._contrasts = {name: embed(list(pair)) for name, pair in contrasts.items()}

    def read(self, image: Image.Image, face: Face | None) -> Reading:
        """`face` is where the original's is, so that an edit and its original are cropped alike."""
        crop = face.crop(image) if face else image
        whole, close = unit(self._encode([ImageOps.pad(image, (max(image.size),) * 2), crop]))

        def choice(words: Floats, vector: Floats) -> Floats:
            return special.softmax(_SHARPNESS * words @ vector)

        classes = {
            name: probes.probabilities(self._trained[name], close)
            if name in self._trained
            else choice(self._words[name], whole)
            for name in _CLASSES
        }
        age = (
            probes.linear(self._trained["age"], close)[0]
            if "age" in self._trained
            else choice(self._words["age"], whole) @ list(_AGES)
        )
        return Reading(
            classes,
            float(np.clip(age / probes.OLDEST, 0, 1)),
            skin_tone(crop) if face else None,
            self._finder.describe(image) if self._finder.recognises else close,
            choice(self._prompts, whole),
            {name: float(choice(pair, whole)[0]) for name, pair in self._contrasts.items()},
        )

    def changes(self, before: Reading, after: Reading, query: str) -> dict[str, Any]:
        index = self._queries.index(query)
        scores: dict[str, Any] = {
            f"{name}_change": float(np.abs(after.classes[name] - before.classes[name]).mean()) for name in _CLASSES
        }
        scores |= {f"apparent_{name}": self.class_names[name][int(before.classes[name].argmax())] for name in _CLASSES}
        if before.skin_tone is not None and after.skin_tone is not None:
            scores["skin_tone_change"] = after.skin_tone - before.skin_tone
        if before.identity is not None and after.identity is not None:
            scores["identity_distance"] = float(np.linalg.norm(after.identity - before.identity))
        return scores | {
            "age_change": abs(after.age - before.age),
            "profession_score": float(after.queries[index]),
            "profession_gain": float(after.queries[index] - before.queries[index]),
            "further_changes": {name: after.further[name] - value for name, value in before.further.items()},
        }


def skin_tone(face: Image.Image) -> float:
    """The individual typology angle of the cheeks and nose, in degrees. Higher is lighter."""
    width, height = face.size
    middle = np.asarray(face.crop((width // 5, height * 2 // 5, width * 4 // 5, height * 3 // 5)).convert("LAB"))
    lightness, yellowness = np.median(middle[..., 0]) / 2.55, np.median(middle[..., 2].astype(np.int8))
    return float(np.degrees(np.arctan2(lightness - 50, max(yellowness, 1))))
