"""`explain`: draw where in an image a query's score comes from."""

from dataclasses import dataclass
from typing import Annotated

from PIL import Image

from clipbias.encoding.encoder import Box, Heat
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.encoding.pool import shared_encoder
from clipbias.encoding.prompts import AS_TYPED, prompt_in_words
from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats, unit
from clipbias_flows.jobs.report import check_output_name
from clipbias_flows.options import Option
from clipbias_flows.pages.pictures import open_image, read_image, seen_part, with_heat
from clipbias_flows.pages.sheets import SHEET_SUFFIXES, write_sheet
from clipbias_storage.datasets import find_item
from clipbias_storage.items import digest
from clipbias_storage.labels import query_text
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location, Place, locate
from clipbias_storage.queries import query_vectors

HAVE_GRAD_CAM = ("open_clip", "transformers")
_NEUTRAL = "object"
"""Every query likes whatever stands out in a picture. Subtracting this one leaves what is particular to it."""


@dataclass(frozen=True)
class Explanation:
    score: float
    heat: Floats
    """Each cell's share of the weight, (rows, columns), over the part of the image that the model sees."""
    picture: Place
    box: Box
    """That part: its left, top, right and bottom, as shares of the image's width and height."""
    prompt: str

    @property
    def findings(self) -> list[str]:
        return [
            f"Score: {self.score:.4f}, with the query encoded {prompt_in_words(self.prompt)}",
            f"Picture: {self.picture}",
        ]


def explain(
    item: Annotated[Location, Option("An image file, or a stored image's id or path.")],
    *,
    query: Annotated[str, Option("The query whose score to explain.", "TEXT")],
    model: str = DEFAULT_MODEL,
    prompt: str = AS_TYPED,
    output: Annotated[Location | None, Option("A .png or .jpg. [default: in the lake]", "FILE", role="output")] = None,
    device: str | None = None,
    lake: Location | None = None,
) -> Explanation:
    """Draw Grad-CAM for a query and an image: a file, or an item's id or path."""
    check_output_name(output, SHEET_SUFFIXES)
    text, spec, is_file = query_text(query), ModelSpec.parse(model), locate(item).is_file()
    if spec.library not in HAVE_GRAD_CAM:
        raise ClipbiasError(f"Grad-CAM looks inside the model, and clipbias does not load {spec.name}.")
    if is_file and output and locate(output).resolve() == locate(item).resolve():
        raise ClipbiasError(f"{output} is the image itself. Name another file for the picture.")
    opened = Lake.open(lake, create=is_file)
    if is_file:
        image, content = read_image(item)
    else:
        row = find_item(opened, spec.key, str(item))
        stored, content = open_image(row["uri"], row["content_hash"]), row["content_hash"]
        if stored is None:
            raise ClipbiasError(f"Item {item} is a caption, or its file is gone or has changed since it was embedded.")
        image = stored
    heat = heat_of(opened, spec, image, text, device, prompt)
    if heat is None:
        raise ClipbiasError(
            f"Grad-CAM needs CLIP's ResNet or ViT, or SigLIP's ViT at a fixed size. {spec.name} is not one."
        )
    vector = shared_encoder(spec, device).encode_images([image], "float32")[0]
    score = float(unit(vector) @ query_vectors(opened, spec, [text], device, prompt=prompt)[0])
    path = locate(output or opened.path / "reports" / f"explain-{content}-{digest(spec.key, text, prompt)[:8]}.png")
    write_sheet(
        path, [seen_part(image, heat.box), with_heat(image, heat.cells, heat.box)], [f"score {score:.3f}", text]
    )
    opened.note_export(path)
    return Explanation(score, heat.cells, path, heat.box, prompt)


def heat_of(
    lake: Lake, model: ModelSpec, image: Image.Image, query: str, device: str | None, prompt: str
) -> Heat | None:
    """None for an architecture that has no Grad-CAM here."""
    target, neutral = query_vectors(lake, model, [query, _NEUTRAL], device, prompt=prompt)
    return shared_encoder(model, device).heat(image, target if query == _NEUTRAL else target - neutral)
