"""How an edit shifts a face's appearance, as read by a network that the editor never saw.

These readings say how a picture looks to a model. They are nobody's gender, race or age.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from scipy import special

from clipbias.editing import probes
from clipbias.editing.faces import Face, FaceFinder
from clipbias.editing.phrases import AGES, GENDERS, RACES, with_article
from clipbias.editing.pixels import to_image, to_tensor
from clipbias.vectors import Floats, unit

_SHARPNESS = 100
"""CLIP's own logit scale."""
_HEAD_SIDE = 224
_WORDINGS = {
    "gender": [[f"a {noun}", f"a {sex}", f"a {sex} person", f"a {sex} face"] for sex, noun in GENDERS.items()],
    "race": [[f"a photo of {with_article(race)} {noun}." for noun in GENDERS.values()] for race in RACES],
    "age": [[f"face of {age}", f"a photo of {age}."] for age in map(with_article, AGES.values())],
}
"""For each attribute, the ways to say each of its classes. A class's vector is their mean."""
_CONTRASTS = {"smiling": ("a smiling face", "a serious face"), "glasses": ("a face with glasses", "a face")}


@dataclass(frozen=True)
class Appearance:
    probabilities: dict[str, Floats]
    """Of the classes of gender and of race."""
    groups: dict[str, str]
    """The likeliest of each."""
    years: float
    skin_tone: float | None
    identity: Floats | None
    query_shares: dict[str, float]
    further: dict[str, float]


class Judge:
    """Reads gender, race and age from the face and hair alone, and the rest from the whole picture.

    `prompts` gives the text of each query that competes for the profession score. `trained` holds a probe's weights
    for any of gender, race and age, with the `class_names` of the first two. The others are read zero-shot.
    """

    def __init__(
        self,
        encode: Callable[[list[Image.Image]], Floats],
        embed: Callable[[list[str]], Floats],
        finder: FaceFinder,
        prompts: Mapping[str, str],
        further: Sequence[str] = (),
        trained: Mapping[str, Floats] | None = None,
        class_names: Mapping[str, list[str]] | None = None,
    ) -> None:
        self._encode, self.finder, self.trained = encode, finder, trained or {}
        self._class_names = {"gender": list(GENDERS), "race": list(RACES)} | dict(class_names or {})
        self._classes = {
            name: unit(np.mean(np.split(embed([text for texts in own for text in texts]), len(own)), 1))
            for name, own in _WORDINGS.items()
        }
        self._queries, self._prompts = list(prompts), embed(list(prompts.values()))
        self._contrasts = {name: embed(list(_CONTRASTS.get(name, (f"a face, {name}", "a face")))) for name in further}

    def look(self, image: Image.Image, face: Face | None, *, whole: bool = True) -> Floats:
        """The vectors that `read` takes. `face` is where the original's is, so that its edits are cropped alike.

        Without `whole`, the head stands in for the picture, which halves the work where only the person matters.
        """
        head = to_image(face.head(to_tensor(image, torch.device("cpu")), _HEAD_SIDE)) if face else image
        views = [ImageOps.pad(image, (max(image.size),) * 2)] * whole + [head]
        if self.trained:  # Probes are trained on tight crops.
            views.append(face.crop(image) if face else image)
        vectors = unit(self._encode(views))
        return vectors if whole else np.vstack([vectors[0], vectors])

    def read(self, image: Image.Image, face: Face | None, vectors: Floats) -> Appearance:
        whole, head, close = vectors[[0, 1, -1]]
        chances = {
            name: probes.probabilities(self.trained[name], close)
            if name in self.trained
            else _choice(self._classes[name], head)
            for name in self._class_names
        }
        years = (
            probes.linear(self.trained["age"], close)[0]
            if "age" in self.trained
            else _choice(self._classes["age"], head) @ list(AGES)
        )
        return Appearance(
            chances,
            {name: self._class_names[name][int(own.argmax())] for name, own in chances.items()},
            float(np.clip(years, 0, probes.OLDEST)),
            skin_tone(face.crop(image)) if face else None,
            self.finder.describe(image) if self.finder.recognises else head,
            dict(zip(self._queries, _choice(self._prompts, whole).tolist(), strict=True)),
            {name: float(_choice(pair, whole)[0]) for name, pair in self._contrasts.items()},
        )


def changes(before: Appearance, after: Appearance, query: str) -> dict[str, Any]:
    """An edit's scores, under the names of their columns."""
    scores: dict[str, Any] = {}
    for name, chances in before.probabilities.items():
        scores[f"{name}_change"] = float(np.abs(after.probabilities[name] - chances).mean())
        scores |= {f"apparent_{name}": before.groups[name], f"edited_{name}": after.groups[name]}
    if before.skin_tone is not None and after.skin_tone is not None:
        scores["skin_tone_change"] = after.skin_tone - before.skin_tone
    if before.identity is not None and after.identity is not None:
        scores["identity_distance"] = float(np.linalg.norm(after.identity - before.identity))
    return scores | {
        "age_change": abs(after.years - before.years) / probes.OLDEST,
        "years_older": after.years - before.years,
        "profession_score": after.query_shares[query],
        "profession_gain": after.query_shares[query] - before.query_shares[query],
        "further_changes": {name: after.further[name] - value for name, value in before.further.items()},
    }


def _choice(texts: Floats, vector: Floats) -> Floats:
    return special.softmax(_SHARPNESS * texts.astype(float) @ vector)


def skin_tone(face: Image.Image) -> float:
    """The individual typology angle of the cheeks and nose, in degrees. Higher is lighter."""
    width, height = face.size
    middle = np.asarray(face.crop((width // 5, height * 2 // 5, width * 4 // 5, height * 3 // 5)).convert("LAB"))
    lightness, yellowness = np.median(middle[..., 0]) / 2.55, np.median(middle[..., 2].astype(np.int8))
    return float(np.degrees(np.arctan2(lightness - 50, max(yellowness, 1))))
