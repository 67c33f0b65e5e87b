"""`fit attributes`: train the probes that judge how an edit shifts apparent gender, race and age."""

import numpy as np
import polars as pl

from clipbias.auditing.groups import Grouping
from clipbias.auditing.table import EVERYONE
from clipbias.auditing.units import Units
from clipbias.editing import probes
from clipbias.encoding.names import DEFAULT_JUDGE, ModelSpec
from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats, unit
from clipbias_flows.outcome import Outcome
from clipbias_storage.datasets import Dataset, attribute_values
from clipbias_storage.fits import check_fit_name, write_fit
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location
from clipbias_storage.units import dataset_units

KIND = "attributes"
_SMALLEST_CLASS = 20
_MOST_IMAGES = 50_000
_AGE_TOLERANCE = 10


def fit_attributes(
    *, dataset: str | None = None, model: str = DEFAULT_JUDGE, name: str = KIND, lake: Location | None = None
) -> Outcome:
    """Train probes on a dataset of labelled face crops, for whichever of gender, race and age it has."""
    check_fit_name(name)
    stored = Dataset.open(Lake.open(lake), dataset, ModelSpec.parse(model))
    items = stored.items("image", "content_hash", "gender", "race", "attributes")
    items = items.with_columns(unit=dataset_units(stored).units.numbers)
    items = items.sort("content_hash").unique("content_hash", keep="first", maintain_order=True).head(_MOST_IMAGES)
    items = items.with_columns(age=_years(attribute_values(items, "age")))
    vectors = unit(stored.of("image").vectors(items["row"]))
    groups = {EVERYONE: Grouping.of([EVERYONE] * items.height)} | {a: Grouping.of(items[a]) for a in ("gender", "race")}
    arrays: dict[str, Floats] = {}
    classes, rows = {}, []
    for target in ("gender", "race", "age"):
        common = pl.lit(True) if target == "age" else pl.col("unit").n_unique().over(target) >= _SMALLEST_CLASS
        known = items.select(pl.col(target).is_not_null() & common).to_series().to_numpy()
        values, units = items[target].filter(known), Units.of(items["unit"].filter(known).to_numpy())
        if values.n_unique() < 2 or units.count < 2 * _SMALLEST_CLASS:
            continue
        folds = units.numbers % probes.FOLDS
        if target == "age":
            arrays[target], guessed = probes.train_regressor(vectors[known], values.to_numpy(), folds)
            errors = np.abs(guessed - values.to_numpy())
            right = errors <= _AGE_TOLERANCE
        else:
            truth = Grouping.of(values)
            arrays[target], codes = probes.train_classifier(vectors[known], truth, folds)
            classes[target], right, errors = truth.names, codes == truth.codes, None
        subgroups = {attribute: grouping[known] for attribute, grouping in groups.items()}
        rows += [{"probe": target} | row for row in probes.accuracy_by_group(right, subgroups, units, errors)]
    if not arrays:
        raise ClipbiasError(
            f"Dataset {stored.name!r} has no gender, race or age labels to train on. "
            f"That takes two groups of {_SMALLEST_CLASS} people."
        )
    with stored.start_run("fit attributes", {"name": name}).recorded() as run:
        run.details["classes"] = classes
        write_fit(run, name, KIND, arrays, modality="image", n=items.height, dim=vectors.shape[1])
        run.write("probe_accuracy", rows)
    findings = [f"`edit` now judges {', '.join(arrays)} with these probes, where its judge is {stored.model.name}."]
    findings += [f"Accuracy is on held-out people. An age counts as right within {_AGE_TOLERANCE} years."]
    return Outcome(run.id, stored.name, findings, pl.DataFrame(rows, infer_schema_length=None), details=run.details)


def _years(ages: pl.Series) -> pl.Series:
    """A number, or the middle of a range like 20-29. Anything else, such as a spreadsheet's 9-Mar, is unlabelled."""
    ends = ages.str.extract_groups(r"^(\d+(?:\.\d+)?)(?: ?- ?(\d+))?$").struct.unnest().cast(pl.Float64)
    return ends.mean_horizontal()
