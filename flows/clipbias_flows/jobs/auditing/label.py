"""`label`: write a sheet of the images that are most worth labelling next. `--labels` reads it back."""

import shlex
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import polars as pl

from clipbias.auditing.groups import Grouping
from clipbias.auditing.sampling import label_next
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.errors import ClipbiasError, UsageError
from clipbias_flows.jobs.auditing.changes import decoded_runs
from clipbias_flows.jobs.auditing.labelling import INTERSECTION, attribute_series
from clipbias_flows.jobs.report import check_output_name
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_flows.pages.pictures import open_image
from clipbias_flows.pages.sheets import SHEET_SUFFIXES, write_sheet
from clipbias_storage.labels import column_name
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location, locate
from clipbias_storage.rankings import ListedDataset
from clipbias_storage.schemas import LABELS
from clipbias_storage.sources.label_sheets import write_label_sheet
from clipbias_storage.units import dataset_units

_MOST_DRAWN = 1000


def label(
    file: Annotated[Location, Option("The CSV file to write.", role="output")],
    *,
    dataset: str | None = None,
    count: Annotated[int, Option("How many people to list.", low=1)] = 200,
    attributes: Annotated[Sequence[str], Option("A column to fill in. [default: those in use]")] = (),
    sheet: Location | None = None,
    lake: Location | None = None,
) -> Outcome:
    """List unlabelled images, with empty cells for a person to fill in. No model suggests a label.

    They are drawn at random within each profession, so that the figures stay unbiased.
    """
    check_output_name(file, (".csv",))
    check_output_name(sheet, SHEET_SUFFIXES)
    if (path := locate(file)).exists():
        raise UsageError(f"{file} exists, and may hold someone's labels. Name a new file.")
    stored = ListedDataset.open(Lake.open(lake), dataset, ModelSpec.parse(DEFAULT_MODEL))
    items = stored.items("image", "path", "uri", *LABELS, "attributes")
    audits = [run["parameters"] for run in decoded_runs(stored.lake, job="audit", dataset=stored.name)]
    last = audits[0] if audits else {}
    names = _columns(items, [column_name(name) for name in attributes], last.get("attributes", ()))
    lacking = np.any([attribute_series(items, name).is_null().to_numpy() for name in names], 0)
    if not lacking.any():
        raise ClipbiasError(
            f"Every image of {stored.name!r} has its {' and '.join(names)}. Add images of other people."
        )
    units, pooled = dataset_units(stored, by_vectors=False).units, "top_k" in last or "fail_lean" in last
    chosen = items[label_next(lacking, Grouping.of(items["profession"]), units, count, even_shares=pooled)]
    if sheet and chosen.height > _MOST_DRAWN:
        raise UsageError(f"A contact sheet takes {_MOST_DRAWN:,} images, not {chosen.height:,}. Lower --count.")
    write_label_sheet(path, chosen["path"].to_list(), names)
    stored.lake.note_export(path)
    if sheet:
        pictures = [open_image(uri, None) for uri in chosen["uri"]]
        write_sheet(sheet, pictures, [f"row {row}" for row in range(2, chosen.height + 2)], columns=8)
        stored.lake.note_export(locate(sheet))
    source = stored.listing_run["source"]
    again = shlex.join(["clipbias", "audit", source, "--dataset", stored.name, "--labels", str(file)])
    findings = [
        f"{file} lists {chosen.height:,} of the {lacking.sum():,} images that lack a label for {' or '.join(names)}.",
        f"Fill it in from the top, without skipping, and stop where you like. Then run: {again}",
    ]
    return Outcome("", stored.name, findings, chosen.group_by("profession").len("images").sort("profession"))


def _columns(items: pl.DataFrame, asked: list[str], audited: Sequence[str]) -> list[str]:
    """By default, each label that some image has. Where none has a group yet, gender and race."""
    if bad := [name for name in asked if not name.replace("_", "").isalnum() or name in ("file", INTERSECTION)]:
        raise UsageError(f"{bad[0]!r} cannot be a column of labels. Name one like gender, race or age.")
    if asked:
        return list(dict.fromkeys(asked))
    used = [name for name in dict.fromkeys(["gender", "race", *audited]) if attribute_series(items, name).count()]
    groups = [name for name in used if name != INTERSECTION] or ["gender", "race"]
    names = ["profession"] * bool(items["profession"].count()) + groups
    return [name for name in names if attribute_series(items, name).has_nulls()] or names
