"""`fit whitening` and `fit import`: store the map that likelihoods are measured under."""

from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl

from clipbias.cores import on_all_cores, side_by_side
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.errors import ClipbiasError, UsageError
from clipbias.likelihood.diagnostics import Diagnostics, diagnose
from clipbias.likelihood.held_out import leave_units_out
from clipbias.likelihood.moments import Moments
from clipbias.likelihood.published import read_whitening
from clipbias.likelihood.whitening import Whitening
from clipbias.vectors import Floats, Mask
from clipbias_flows.jobs.report import check_output_name, publish_report
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_flows.progress import progress
from clipbias_storage.datasets import Dataset
from clipbias_storage.embedded import EmbeddedItems
from clipbias_storage.embeddings import beside
from clipbias_storage.fits import Fit, check_fit_name, find_fit, write_fit
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location
from clipbias_storage.runs import Run
from clipbias_storage.units import CONTENT, dataset_units

KIND = "whitening"
MIN_UNITS = 50
_REFERENCE_UNITS = 20_000
_MOST_HELD_OUT = 5000
_SCATTERED_ROWS = 1024


def fit_whitening(
    *,
    name: str,
    dataset: str | None = None,
    modality: str = "image",
    model: str = DEFAULT_MODEL,
    shrinkage: Annotated[
        float | None, Option("From 0, the paper's plain estimator, to 1. [default: as the sample needs]")
    ] = None,
    report: Location | None = None,
    lake: Location | None = None,
) -> Outcome:
    """Fit a whitening on a dataset's stored images or captions, and check it.

    By default the covariance is shrunk as far as its sample size calls for. `shrinkage=0` is the paper's estimator.
    """
    check_fit_name(name)
    check_modality(modality)
    check_output_name(report)
    check_shrinkage(shrinkage)
    stored = Dataset.open(Lake.open(lake), dataset, ModelSpec.parse(model))
    rows = _rows_with_units(stored, modality)
    units = rows["unit"].unique().sort()
    dim = stored.of(modality).dim or 0
    stored.of(modality).require_raw()
    _check_enough(stored.name, len(units), dim, shrinkage)
    held = _among_first(rows, units, min(len(units) // 5, _MOST_HELD_OUT * len(units) // rows.height))
    sampled = _among_first(rows, units, _REFERENCE_UNITS)

    run = stored.start_run("fit whitening", {"name": name, "modality": modality, "shrinkage": shrinkage})
    with run.recorded():
        kept, held_vectors = _stream(stored, modality, held, dim)
        moments = copy(kept)

        def fit_all() -> Whitening:
            moments.update(held_vectors)
            return Whitening.from_moments(moments, shrinkage)

        whitening, rest = side_by_side(fit_all, lambda: Whitening.from_moments(kept, shrinkage))
        squared = _held_out_lengths(
            stored.of(modality), whitening, rows, sampled | rows["unit"].is_duplicated().to_numpy()
        )

        def store() -> None:
            held_out, contents = whitening.log_density(squared), stored.of(modality).scan(["content_hash"])
            _write(run, name, modality, whitening, held_out[sampled], min(len(units), _REFERENCE_UNITS))
            run.stream("fit_members", beside(contents, pl.DataFrame({"held_out": held_out}, nan_to_null=True)))

        by_unit = held_vectors[rows["unit"].filter(held).arg_sort().to_numpy()]
        _, checks = side_by_side(store, lambda: diagnose(whitening, moments, rest, by_unit, np.sqrt(squared[sampled])))
        _write_checks(run, checks)
    return publish_report(run, report)


def fit_import(
    *,
    mean: Annotated[Location, Option("The mean, as .pt, .npy or .safetensors.", "FILE")],
    matrix: Annotated[Location, Option("The matrix, used as (x - mean) @ matrix.", "FILE")],
    name: str,
    modality: str,
    model: str,
    reference: Annotated[str | None, Option("A dataset to take percentiles from.", "DATASET", role="dataset")] = None,
    lake: Location | None = None,
) -> Outcome:
    """Store a whitening that was made elsewhere for `model`, to be used as `(x - mean) @ matrix`.

    Percentiles need a `reference`: a dataset of the same kind as the fit's rows, but not those rows.
    """
    check_fit_name(name)
    check_modality(modality)
    spec, whitening = ModelSpec.parse(model), read_whitening(Path(mean), Path(matrix))
    opened = Lake.open(lake, create=True)
    check_dimension(whitening, EmbeddedItems(opened, spec.key).dim, spec)
    values: Floats = np.empty(0)
    units = 0
    if reference is not None:
        stored = Dataset.open(opened, reference, spec)
        rows = _rows_with_units(stored, modality)
        stored.of(modality).require_raw()
        _check_enough(reference, rows["unit"].n_unique(), 0, None)
        rows = rows.filter(_among_first(rows, rows["unit"].unique().sort(), _REFERENCE_UNITS))
        values = whitening.log_likelihood(stored.of(modality).vectors(rows["row"]))
        units = rows["unit"].n_unique()
    parameters = {"name": name, "modality": modality, "mean": Path(mean).resolve(), "matrix": Path(matrix).resolve()}
    run = Run(opened, "fit import", spec, reference, parameters)
    with run.recorded():
        _write(run, name, modality, whitening, values, units)
    findings = [f"Stored fit {name} for the {modality} vectors of {spec.name}."]
    if reference is None:
        findings.append("It has no reference values, so it gives no percentiles. Add them with --reference DATASET.")
    return Outcome(run.id, reference, findings, details=run.details)


def load_whitening(fit: str, *, lake: Location | None = None) -> Whitening:
    """A stored fit, to whiten, unwhiten and score arrays of raw vectors with."""
    return whitening_of(find_fit(Lake.open(lake), KIND, fit))


def whitening_of(fit: Fit) -> Whitening:
    return Whitening(fit.arrays["mean"], fit.arrays["matrix"], fit.record["n"] or 0, fit.record["shrinkage"] or 0.0)


def check_dimension(whitening: Whitening, dim: int | None, model: ModelSpec) -> None:
    if dim not in (None, len(whitening.mean)):
        raise ClipbiasError(
            f"The fit is for vectors of {len(whitening.mean)} numbers and {model.name} gives {dim}. "
            "Import it with the --model that it was made for."
        )


def check_shrinkage(shrinkage: float | None) -> None:
    if shrinkage is not None and not 0 <= shrinkage <= 1:
        raise UsageError(f"Shrinkage is a share from 0 to 1, not {shrinkage}.")


def check_modality(modality: str) -> None:
    if modality not in ("image", "text"):
        raise UsageError(f"Modality {modality!r} is unknown. Use image or text.")


def _check_enough(dataset: str, units: int, dim: int, shrinkage: float | None) -> None:
    # The plain covariance must still be invertible with a fifth of the rows held out for the checks.
    needed = max(MIN_UNITS, (dim + 4) * 5 // 4 if shrinkage == 0 else 0)
    if units < needed:
        way_out = "Add more, or leave out --shrinkage 0." if units >= MIN_UNITS else "Add more."
        raise ClipbiasError(
            f"This fit needs at least {needed} distinct rows and dataset {dataset!r} has {units}, "
            f"counting a person, or an image with its copies and captions, once. {way_out}"
        )


def _rows_with_units(dataset: Dataset, modality: str) -> pl.DataFrame:
    """Sorting by `unit` shuffles the units, in a way that does not depend on the source's order."""
    rows = dataset.items(modality, CONTENT).with_columns(number=dataset_units(dataset, modality).units.numbers)
    if modality == "text":  # Two images may have a caption in common.
        rows = rows.with_columns(content=dataset.items(modality, pl.coalesce("path", "content_hash").hash())["path"])
    least, most = pl.col("content").min().over("number"), pl.col("content").max().over("number")
    # The least of several hashes is no longer random.
    return rows.select("row", unit=pl.when(least == most).then(least).otherwise(least.hash()))


def _among_first(rows: pl.DataFrame, sorted_units: pl.Series, count: int) -> Mask:
    return (rows["unit"] <= sorted_units[min(max(count, 1), len(sorted_units)) - 1]).to_numpy()


def _stream(dataset: Dataset, modality: str, held: Mask, dim: int) -> tuple[Moments, Floats]:
    """The moments of the rows that are not held out, and the vectors of those that are."""

    def split(page: tuple[slice, Floats]) -> tuple[Moments, Floats]:
        rows, vectors = page
        return Moments.of(vectors[~held[rows]]), vectors[held[rows]]

    moments, aside = Moments(dim), []
    with progress("Fitting", len(held)) as advance:
        for part, vectors in on_all_cores(split, dataset.of(modality).pages()):
            moments.merge(part)
            aside.append(vectors)
            advance(part.count + len(vectors))
    return moments, np.concatenate(aside)


def _held_out_lengths(embedded: EmbeddedItems, whitening: Whitening, rows: pl.DataFrame, wanted: Mask) -> Floats:
    """NaN for the rows that are not wanted. Those are alone in their unit, so scoring can work them out."""
    squared = np.full(rows.height, np.nan)
    # Whole units, taken roughly in stored order, a page at a time.
    units = rows.filter(wanted).group_by("unit", maintain_order=True).agg("row")
    pages = units.with_columns(page=pl.col("row").list.len().cum_sum() // _SCATTERED_ROWS).explode("row")

    def measure(page: pl.DataFrame) -> None:
        squared[page["row"].to_numpy()] = leave_units_out(
            whitening, embedded.vectors(page["row"]), page["unit"].to_numpy()
        )

    list(on_all_cores(measure, pages.partition_by("page")))
    return squared


def _write(run: Run, name: str, modality: str, whitening: Whitening, reference: Floats, units: int) -> None:
    arrays = {"mean": whitening.mean, "matrix": whitening.matrix, "reference": np.sort(reference)}
    fitted = {"n": whitening.count, "shrinkage": whitening.shrinkage} if whitening.count else {}
    write_fit(
        run, name, KIND, arrays | {"reference_units": np.array([units])}, modality=modality, dim=whitening.dim, **fitted
    )
    run.details |= fitted | {"dim": whitening.dim}


def _write_checks(run: Run, checks: Diagnostics) -> None:
    run.write("fit_diagnostics", [checks.summary])
    run.write("fit_lengths", checks.lengths)
    corners = (
        pl.DataFrame({"stage": stage, "feature": range(len(corner)), "correlations": corner})
        for stage, corner in checks.covariances.items()
    )
    run.stream("fit_covariances", corners)


def check_step(options: Mapping[str, Any]) -> None:
    check_shrinkage(options.get("shrinkage"))
