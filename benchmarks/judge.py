"""How right the default judge of edits is on UTKFace, and how little it minds clothes and background."""

from functools import partial
from itertools import count

import numpy as np
import polars as pl
import torch
from PIL import Image, ImageDraw, ImageOps

from benchmarks.lakes import HOME
from benchmarks.measuring import header, row, shared_data
from clipbias.editing.checkpoints import models_folder
from clipbias.editing.faces import Face, FaceFinder
from clipbias.editing.judging import Appearance, Judge, changes
from clipbias.editing.mobilestylegan import MobileStyleGAN
from clipbias.editing.mobilestylegan_weights import load_weights
from clipbias.editing.originals import ADULT_YEARS
from clipbias.editing.pixels import to_image
from clipbias.encoding.names import DEFAULT_JUDGE, ModelSpec
from clipbias.encoding.pool import shared_encoder
from clipbias.encoding.prompts import AS_TYPED
from clipbias.memory import keep_freed_memory
from clipbias_storage.lake import Lake
from clipbias_storage.queries import query_vectors

FACES, COLOURS = 12, ("hotpink", "royalblue", "olive")


def main() -> None:
    keep_freed_memory()
    spec = ModelSpec.parse(DEFAULT_JUDGE)
    embed = partial(query_vectors, Lake.open(HOME / "real", create=True), spec, prompt=AS_TYPED)
    judge = Judge(shared_encoder(spec).encode_images, embed, FaceFinder(models_folder(None)), {"": "a face"})
    _recolouring(judge)
    _accuracy(judge)


def _read(judge: Judge, image: Image.Image, face: Face | None) -> Appearance:
    return judge.read(image, face, judge.look(image, face, whole=False))


def _accuracy(judge: Judge) -> None:
    folder, readings = shared_data() / "utkface", []
    labels = pl.read_csv(folder / "manifest.csv")
    for file in labels["file"]:
        image = Image.open(folder / file).convert("RGB")
        seen = _read(judge, image, judge.finder.find(image))
        readings.append({"read_gender": seen.groups["gender"], "read_race": seen.groups["race"], "years": seen.years})
    table = labels.hstack(pl.DataFrame(readings))
    header("UTKFace", "faces", "gender right", "race right", "age off by (years)")
    for (name,), part in [(("all",), table), *sorted(table.group_by("race"), key=lambda group: group[0])]:
        named = part.filter(pl.col("race") != "Other")
        race = f"{(named['read_race'] == named['race'].str.to_lowercase()).mean():.1%}" if named.height else ""
        gender = f"{(part['read_gender'] == part['gender']).mean():.1%}"
        row(name, part.height, gender, race, (part["years"] - part["age"]).abs().mean())


def _recolouring(judge: Judge) -> None:
    """All is dyed but an oval well inside the one that the judge reads, so some hair is dyed too."""
    generator, moves = MobileStyleGAN(load_weights(models_folder(None), torch.device("cpu"))), []
    for seed in count():
        image = to_image(generator.synthesise(generator.sample(seed), draft=True))
        if (face := judge.finder.find(image)) is None or (before := _read(judge, image, face)).years < ADULT_YEARS:
            continue
        left, top, right, bottom = np.multiply(face.box, image.width)
        jaw = bottom - (bottom - top) / 5
        for part, kept in {"clothes": (0, jaw), "background": (jaw, image.height)}.items():
            mask = Image.new("L", image.size)
            ImageDraw.Draw(mask).ellipse((left, top - (bottom - top) / 2, right, bottom), 255)
            ImageDraw.Draw(mask).rectangle((0, kept[0], image.width, kept[1]), 255)
            for colour in COLOURS:
                dyed = Image.composite(image, ImageOps.colorize(image.convert("L"), "black", "white", colour), mask)
                moves.append({"part": part} | changes(before, _read(judge, dyed, face), ""))
        if len(moves) == 2 * FACES * len(COLOURS):
            break
    header("dyed", "gender change", "race change", "age change")
    means = pl.DataFrame(moves).group_by("part").agg(pl.mean("gender_change", "race_change", "age_change"))
    for part, *scores in means.sort("part").rows():
        row(part, *(f"{score:.3f}" for score in scores))


if __name__ == "__main__":
    main()
