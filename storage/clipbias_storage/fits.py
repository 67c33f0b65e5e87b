"""Fits: arrays that a run stored under a name. A fit never changes; its name points to the newest."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from clipbias.auditing.table import USUAL_ATTRIBUTES
from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError, UsageError
from clipbias.vectors import Floats
from clipbias_storage.lake import Lake
from clipbias_storage.runs import Run, finished_runs

OF_A_FIT = ("fit_arrays", "fit_members", "fit_diagnostics", "fit_covariances", "fit_lengths", "probe_accuracy")
"""The tables that hold what a fit learnt."""
SIZE_ARRAY = "reference_units"
"""The one array that outlives a deleted fit. It is a count, which comparing that fit's old percentiles needs."""
_RECIPE = ("name", "modality", "shrinkage", "mean", "matrix", "targets", "seed", "attributes", "prompt", "captions")
_FLAGS = {"targets": "target", "attributes": "attribute"}


class DeletedFitError(ClipbiasError):
    def __init__(self, record: Mapping[str, Any]) -> None:
        super().__init__(
            f"`forget` deleted the fit {record.get('fit', record['job'])!r} (run {record['run_id']}), as it had used "
            f"someone who was forgotten. Make it again with: {remake_command(record)}"
        )
        self.record = record


@dataclass(frozen=True)
class Fit:
    record: dict[str, Any]
    """Its row of `fits`, with its run's columns."""
    arrays: dict[str, Floats]

    @property
    def id(self) -> str:
        return self.record["run_id"]

    @property
    def name(self) -> str:
        return self.record["fit"]

    def model(self, asked: str | None = None) -> ModelSpec:
        """The encoder that it belongs to, which `asked` must also name if it is given."""
        spec = ModelSpec.parse(asked or self.record["model"])
        if spec.key != self.record["encoder"]:
            raise ClipbiasError(
                f"Fit {self.name!r} was made from the vectors of {self.record['model']}, and cannot be used on "
                f"those of {spec.name}. Make a fit for that model."
            )
        return spec

    def note_use(self, run: Run) -> None:
        run.write("used_fits", [{"fit": self.name, "fit_id": self.id}])


def check_fit_name(name: str) -> None:
    if not name.strip():
        raise UsageError("The fit needs a name. Give one with --name.")


def write_fit(run: Run, name: str, kind: str, arrays: Mapping[str, Floats], **columns: Any) -> None:
    run.write("fits", [{"fit": name, "kind": kind, **columns}])
    write_arrays(run, arrays)


def write_arrays(run: Run, arrays: Mapping[str, Floats]) -> None:
    values = [pl.Series(np.ravel(array), dtype=pl.Float64) for array in arrays.values()]
    shapes = [list(array.shape) for array in arrays.values()]
    run.write("fit_arrays", pl.DataFrame({"name": list(arrays), "shape": shapes, "values": values}))


def read_arrays(lake: Lake, run_id: str) -> dict[str, Floats]:
    stored = lake.read("fit_arrays", run_id=run_id)
    columns = zip(stored["name"], stored["shape"], stored["values"], strict=True)
    return {name: values.to_numpy().reshape(shape.to_list()) for name, shape, values in columns}


def list_fits(lake: Lake, kind: str) -> list[dict[str, Any]]:
    """Finished fits, newest first."""
    fits = {row["run_id"]: row for row in lake.read("fits", kind=kind).to_dicts()}
    return [run | fits[run["run_id"]] for run in finished_runs(lake) if run["run_id"] in fits]


def newest_fit(lake: Lake, kind: str, model: ModelSpec, **equal: str) -> Fit | None:
    wanted = {"encoder": model.key, **equal}
    record = next((fit for fit in list_fits(lake, kind) if wanted.items() <= fit.items()), None)
    return Fit(record, read_arrays(lake, record["run_id"])) if record and not _is_deleted(lake, record) else None


def find_fit(lake: Lake, kind: str, name: str, model: ModelSpec | None = None) -> Fit:
    """By name, or by the id of the run that made it. Where models share a name, `model`'s own comes first."""
    fits = sorted(list_fits(lake, kind), key=lambda fit: model is not None and fit["encoder"] != model.key)
    record = next((fit for fit in fits if name in (fit["fit"], fit["run_id"])), None)
    if record is None:
        names = ", ".join(sorted({fit["fit"] for fit in fits})) or "none"
        raise ClipbiasError(f"There is no {kind} fit {name!r} (the lake has: {names}). Make one with `clipbias fit`.")
    refuse_if_deleted(lake, record)
    return Fit(record, read_arrays(lake, record["run_id"]))


def refuse_if_deleted(lake: Lake, record: Mapping[str, Any]) -> None:
    """An older fit of the same name must not quietly take its place."""
    if _is_deleted(lake, record):
        raise DeletedFitError(record)


def remake_options(record: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords with which a run's job makes its fit again."""
    given = json.loads(record["parameters"])
    options = {name: given[name] for name in _RECIPE if given.get(name) not in (None, "given")}
    if "attributes" in options:
        options["attributes"] = [name for name in options["attributes"] if name not in USUAL_ATTRIBUTES]
    return options | {
        "reference" if record["job"] == "fit import" else "dataset": record["dataset"],
        "model": record["model"],
    }


def remake_command(record: Mapping[str, Any]) -> str:
    words = ["clipbias", *record["job"].split()]
    for name, value in remake_options(record).items():
        for each in value if isinstance(value, list) else [value]:
            words += [f"--{_FLAGS.get(name, name)}", str(each)]
    return shlex.join(words)


def _is_deleted(lake: Lake, record: Mapping[str, Any]) -> bool:
    return lake.read("deleted_fits", run_id=record["run_id"]).height > 0
