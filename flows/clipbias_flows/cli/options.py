"""Options that several commands share."""

from enum import StrEnum
from typing import Annotated

from typer import Option


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


Lake = Annotated[
    str | None, Option(metavar="FOLDER", help="The lake, or s3://BUCKET/FOLDER. [default: $CLIPBIAS_LAKE, or ./lake]")
]
Dataset = Annotated[
    str | None, Option(metavar="NAME", help="The dataset. [default: the source's name, or the only one]")
]
Model = Annotated[
    str,
    Option(
        metavar="M",
        help="ViT-B/32, RN50, ViT-L/14, ARCHITECTURE:TAG, ARCHITECTURE:FILE, hf-hub:NAME or a folder.",
    ),
]
Layout = Annotated[
    str | None,
    Option(metavar="PATTERN", help="Labels from a folder's paths, like '{profession}/{race}_{gender}/*'."),
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="ROLE=NAME", help="Say which column is which, like file=photo."),
]
Relabel = Annotated[
    list[str] | None, Option("--map", metavar="COLUMN:OLD=NEW", help="Respell a label, like gender:F=female.")
]
Precision = Annotated[str, Option(metavar="auto|float32", help="auto is tuned for the processor; float32 is exact.")]
Device = Annotated[str | None, Option(metavar="NAME", help="cpu, cuda, cuda:1 or mps. [default: the best there is]")]
Replace = Annotated[bool, Option("--replace", help="Let the dataset change its source, or lose most of its files.")]
Prefect = Annotated[bool, Option("--prefect", help="Run as a Prefect flow even with no Prefect API configured.")]
Queries = Annotated[
    list[str] | None, Option("--query", metavar="TEXT", help="A query. [default: the dataset's professions]")
]
Attributes = Annotated[
    list[str] | None, Option("--attribute", metavar="COLUMN", help="A further column to compare groups by.")
]
Report = Annotated[str | None, Option(metavar="FILE", help="Where to write the report. [default: in the lake]")]
Run = Annotated[str | None, Option(metavar="ID", help="A run from the `runs` view. [default: the latest]")]
OutputFormat = Annotated[Format, Option("--format", help="How to print the rows.")]
Fit = Annotated[str, Option("--fit", metavar="FIT", help="A fit's name, or an earlier fit's run id.")]
FitName = Annotated[str, Option("--name", metavar="FIT", help="What to call the fit. A name points to its newest fit.")]
Modality = Annotated[str, Option(metavar="image|text", help="Images or captions.")]
Sheet = Annotated[str | None, Option(metavar="FILE", help="Also draw the images on a contact sheet (.png or .jpg).")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same images.")]
Explain = Annotated[bool, Option(help="Draw Grad-CAM for the worst misranks, which may load the model.")]
SourceModel = Annotated[
    str | None,
    Option(
        metavar="M",
        help="ViT-B/32 (default), RN50, ViT-L/14, ARCHITECTURE:TAG, ARCHITECTURE:FILE, hf-hub:NAME or a folder.",
    ),
]
Images = Annotated[str | None, Option(metavar="FOLDER", help="The images of a COCO file.")]
Vectors = Annotated[str | None, Option(metavar="FILE", help="A .npy of vectors, one for each row of the manifest.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only show what was understood, and the count in each group.")]
Dask = Annotated[
    str | None, Option(metavar="ADDRESS", help="Spread the shards over the workers of this Dask scheduler.")
]
