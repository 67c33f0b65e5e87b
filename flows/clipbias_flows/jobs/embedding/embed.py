"""`embed`: bring a dataset in the lake up to date with its source."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Annotated, Any

from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec, check_precision
from clipbias.errors import ClipbiasError, UsageError
from clipbias_flows.jobs.embedding.preview import preview_source
from clipbias_flows.jobs.embedding.update import Update
from clipbias_flows.options import USUAL, Option
from clipbias_flows.outcome import Outcome
from clipbias_storage.datasets import Dataset
from clipbias_storage.items import read_items
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location, Place, locate
from clipbias_storage.runs import Run, finished_runs
from clipbias_storage.sources import SourceOptions, default_dataset_name, locate_source
from clipbias_storage.units import find_near_copies_early


def embed(
    source: Location,
    *,
    dataset: str | None = None,
    model: str | None = None,
    layout: str | None = None,
    columns: Sequence[str] = (),
    relabel: Sequence[str] = (),
    images: Location | None = None,
    labels: Location | None = None,
    vectors: Location | None = None,
    precision: str = "auto",
    device: str | None = None,
    replace: bool = False,
    admit: Annotated[Sequence[str], Option("Let in a new picture at a forgotten path.", "PATH")] = (),
    labels_only: Annotated[bool, Option("Take up the labels, and read no image.")] = False,
    dry_run: bool = False,
    lake: Location | None = None,
) -> Outcome:
    """Embed a source's new and changed images and captions, and take up its labels, which hold for every model.

    `model` is ViT-B/32 unless the source brings its own vectors, whose model must be named. The options from `layout`
    to `labels` are remembered for the dataset until they are given again. `dry_run` only says what was understood.
    """
    check_precision(precision)
    if labels_only and vectors:
        raise UsageError("--labels-only stores no vectors. Leave out one of it and --vectors.")
    spec = ModelSpec.parse(model or DEFAULT_MODEL)
    path = locate_source(source)
    name = default_dataset_name(path) if dataset is None else dataset.strip()
    if not name:
        raise UsageError("The dataset needs a name. Give one with --dataset.")
    folder, matrix, sheet = (str(locate(extra).resolve()) if extra else None for extra in (images, vectors, labels))
    options = given = SourceOptions(layout, columns, relabel, folder, matrix, [sheet] if sheet else ())
    if Lake.exists(lake) and not replace:
        options = _bind(Lake.open(lake), name, path, given)
    listed = read_items(path, name, options, [option for option, value in asdict(given).items() if not value])
    if dry_run:
        return preview_source(name, listed)
    if listed.vectors and model is None and not labels_only:
        raise UsageError(f"{path.name} brings its own vectors. Say which model made them with --model.")
    opened = Lake.open(lake, create=True)
    run = Run(opened, "embed", spec, name, asdict(options) | {"precision": precision, "replace": replace}, str(path))
    run.items_run_id = run.id
    with opened.lock(f"dataset {name}"):
        if not replace:  # Another run may have bound the name while this one waited.
            _bind(opened, name, path, options)
        with run.recorded():
            update = Update(run, replace, listed.spellings)
            if labels_only:
                update.list_labels(listed.items, admit)
            else:
                update.embed(listed.items, listed.vectors, precision, device, admit)
    outcome = Outcome(run.id, name, [*update.findings, *listed.notes], details=run.details)
    del listed, update  # The search needs their memory.
    if not labels_only:
        find_near_copies_early(Dataset.open(opened, name, spec))
    return outcome


def reading_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of another job's options that it hands on to `embed`, and that mean nothing without a source."""
    names = [name for name, option in USUAL.items() if option.role == "source" and name != "source"]
    return {name: given[name] for name in (*names, "replace", "dry_run")}


def _bind(lake: Lake, dataset: str, source: Place, options: SourceOptions) -> SourceOptions:
    """Hold the dataset to its source, and return how to read that."""
    earlier = next(iter(finished_runs(lake, job="embed", dataset=dataset)), None)
    if earlier is None:
        return options
    if earlier["source"] != str(source):
        raise ClipbiasError(
            f"Dataset {dataset!r} comes from {earlier['source']}, not {source}. "
            "Choose another name with --dataset, or pass --replace."
        )
    remembered = json.loads(earlier["parameters"])
    remembered["vectors"] = None  # They belong to one model, so they are never assumed.
    remembered["sheets"] = list(dict.fromkeys([*remembered.get("sheets", ()), *options.sheets]))
    given = asdict(options) | {"sheets": ()}
    return SourceOptions(**{option: value or remembered[option] for option, value in given.items()})
