"""What a job's parameter means, to the command line and to a pipeline's file.

A job says so with `Annotated[TYPE, Option(...)]`. A parameter of one of the usual names needs no annotation.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from clipbias.encoding.names import check_precision


@dataclass(frozen=True)
class Option:
    help: str | None = None
    metavar: str | None = None
    flag: str | None = None
    """By default the parameter's name. A parameter before the `*` is an argument instead."""
    low: float | None = None
    high: float | None = None
    role: Literal["model", "dataset", "fit", "output", "source"] | None = None
    """What it names, or `source` for what says how to read one. Any other `Location` is a file that the job reads."""
    check: Callable[[Any], object] | None = None
    """Raises for a value that can never work, so that a pipeline is refused before anything runs."""


_MODELS = (
    "ViT-B/32, RN50, ViT-L/14, a transformers name, ARCHITECTURE:TAG, ARCHITECTURE:FILE, hf-hub:NAME, a folder or "
    "external:NAME."
)

USUAL = {
    "lake": Option("The lake, or s3://BUCKET/FOLDER. [default: $CLIPBIAS_LAKE, or ./lake]", "FOLDER", role="output"),
    "dataset": Option("The dataset. [default: the source's name, or the only one]", "NAME", role="dataset"),
    "model": Option(_MODELS, "M", role="model"),
    "source": Option("A manifest, a COCO file, a WebDataset shard or a folder, on a disk or on S3.", role="source"),
    "layout": Option("Labels from paths, like '{profession}/{race}_{gender}/*'.", "PATTERN", role="source"),
    "columns": Option(
        "Say which column is which, like file=photo. ROLE= takes none.", "ROLE=NAME", "--column", role="source"
    ),
    "relabel": Option("Respell a label, like gender:F=female.", "COLUMN:OLD=NEW", "--map", role="source"),
    "images": Option("The folder of the images that a manifest or a COCO file names.", "FOLDER", role="source"),
    "labels": Option("A filled-in sheet from `label`, which adds to earlier ones.", "FILE", role="source"),
    "vectors": Option("A .npy of vectors, one for each row of the manifest.", "FILE", role="source"),
    "precision": Option("auto is tuned for the processor; float32 is exact.", "auto|float32", check=check_precision),
    "device": Option("cpu, cuda, cuda:1 or mps. [default: the best there is]", "NAME"),
    "replace": Option("Let the dataset change its source, or lose most of its files."),
    "dry_run": Option("Only show what was understood, and the count in each group."),
    "queries": Option("A query. [default: the dataset's professions]", "TEXT", "--query"),
    "prompt": Option("{} for queries as typed, a template like 'a photo of {}', or imagenet.", "TEMPLATE"),
    "attributes": Option("A further column to compare groups by.", "COLUMN", "--attribute"),
    "report": Option("Where to write the report. [default: in the lake]", "FILE", role="output"),
    "note": Option("Where the images and labels came from, for the report. [default: the last note]", "TEXT"),
    "pictures": Option("Show images in the report. Without them, it can be shared with nobody's face in it."),
    "explain": Option("Draw Grad-CAM for the worst misranks, which may load the model."),
    "run": Option("A run from the `runs` view. [default: the latest]", "ID"),
    "baseline": Option("Also compare with this earlier run, which shows slow drift.", "RUN"),
    "fit": Option("A fit's name, or an earlier fit's run id.", "FIT", role="fit"),
    "name": Option("What to call the fit. A name points to its newest fit.", "FIT"),
    "modality": Option("Images or captions.", "image|text"),
    "sheet": Option("Also draw the images on a contact sheet (.png or .jpg).", "FILE", role="output"),
    "seed": Option("The same seed gives the same images.", low=0),
    "config": Option("A TOML file with the lake, sources, models, steps and schedule."),
    "dask": Option("Spread the shards over the workers of this Dask scheduler.", "ADDRESS"),
}


@dataclass(frozen=True)
class Parameter:
    """A job's parameter, with what its name and its annotation say."""

    name: str
    type: Any
    option: Option
    default: Any
    positional: bool

    @classmethod
    def of(cls, parameter: inspect.Parameter) -> "Parameter":
        kind, option = parameter.annotation, USUAL.get(parameter.name, Option())
        if get_origin(kind) is Annotated:
            kind, own = get_args(kind)
            option = replace(option, **{name: value for name, value in vars(own).items() if value is not None})
        return cls(parameter.name, kind, option, parameter.default, parameter.kind is not parameter.KEYWORD_ONLY)

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def is_path(self) -> bool:
        return Path in get_args(self.type)

    @property
    def is_input_file(self) -> bool:
        return self.is_path and self.option.role is None
