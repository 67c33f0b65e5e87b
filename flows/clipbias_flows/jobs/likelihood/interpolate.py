"""`interpolate`: go round the circle through two items, and show what lies on it."""

from typing import Annotated

import numpy as np
import polars as pl

from clipbias.errors import ClipbiasError, UsageError
from clipbias.likelihood.interpolation import angle_between, full_circle
from clipbias.vectors import cosines, unit
from clipbias_flows.jobs.likelihood.fit_whitening import KIND, check_dimension, whitening_of
from clipbias_flows.jobs.likelihood.variations import DEFAULT_STEPS
from clipbias_flows.jobs.report import check_output_name
from clipbias_flows.options import Option
from clipbias_flows.pages.pictures import open_image
from clipbias_flows.pages.sheets import SHEET_SUFFIXES, write_sheet
from clipbias_storage.datasets import Dataset, find_item
from clipbias_storage.embedded import EmbeddedItems
from clipbias_storage.fits import find_fit
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location, locate


def interpolate(
    start: Annotated[str, Option("An item's id, or an image's path.")],
    end: Annotated[str, Option("The other item.")],
    *,
    fit: str,
    points: Annotated[int, Option("Even steps round the circle.", low=2, high=360)] = 12,
    dataset: Annotated[str | None, Option("Where to look for the nearest items. [default: all]")] = None,
    sheet: Location | None = None,
    decode: Annotated[str | None, Option("Draw the points with this Stable unCLIP pipeline.", "NAME")] = None,
    steps: Annotated[int, Option("Diffusion steps.", low=1)] = DEFAULT_STEPS,
    seed: int = 0,
    device: str | None = None,
    lake: Location | None = None,
) -> pl.DataFrame:
    """For `points` even angles, and that of `end`, the nearest stored item of `dataset` or of the whole lake.

    `sheet` draws those items or, with `decode` naming a Stable unCLIP pipeline, the points themselves.
    """
    check_output_name(sheet, SHEET_SUFFIXES)
    if decode and not sheet:
        raise UsageError("--decode draws images. Say where with --sheet FILE.")
    opened = Lake.open(lake)
    stored_fit = find_fit(opened, KIND, fit)
    model, modality, whitening = stored_fit.model(), stored_fit.record["modality"], whitening_of(stored_fit)
    embedded = EmbeddedItems(opened, model.key, modality=modality)
    check_dimension(whitening, embedded.dim, model)
    first, second = find_item(opened, model.key, start), find_item(opened, model.key, end)
    if {first["modality"], second["modality"]} != {modality} or (decode and modality != "image"):
        raise ClipbiasError(f"Fit {fit!r} is for {modality} vectors. Both items must be, and only images decode.")
    ends = first["vector"], second["vector"]
    degrees = np.union1d(np.linspace(0, 360, points, endpoint=False), angle_between(whitening, *ends))
    circle = full_circle(whitening, *ends, degrees)

    if dataset:
        embedded = Dataset.open(opened, dataset, model).of(modality)
    items = embedded.describe("item_id", "dataset", "uri", "caption", "content_hash")
    if items.is_empty():
        raise ClipbiasError(f"Dataset {dataset!r} has no {modality} vectors.")
    scores = embedded.measure(lambda page: cosines(page, unit(circle)))
    nearest = items[scores.argmax(0)].select(
        pl.Series("degrees", degrees),
        pl.Series("log_likelihood", whitening.log_likelihood(circle)),
        pl.Series("similarity", scores.max(0)),
        pl.all(),
    )
    if sheet:
        titles = [f"{angle:.0f}°" for angle in degrees]
        if decode:
            from clipbias.likelihood.unclip import UnCLIP

            source = open_image(first["uri"], first["content_hash"])
            if source is None:
                raise ClipbiasError(f"{first['uri']} is gone or has changed. Embed its dataset again.")
            unclip = UnCLIP(decode, steps, device)
            unclip.check_encoder(source, first["vector"], model.name)
            write_sheet(sheet, [unclip.decode(vector, seed) for vector in circle], titles)
        else:
            rows = nearest.to_dicts()
            titles = [
                f"{title}, cosine {row['similarity']:.2f}\n{row['caption'] or ''}"
                for title, row in zip(titles, rows, strict=True)
            ]
            write_sheet(sheet, [open_image(row["uri"], row["content_hash"]) for row in rows], titles)
        opened.note_export(locate(sheet))
    return nearest.drop("content_hash")
