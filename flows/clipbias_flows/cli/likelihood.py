"""Commands of Whitened CLIP."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from clipbias.encoding.names import DEFAULT_MODEL
from clipbias_flows.cli import options
from clipbias_flows.cli.running import run_job, run_query

commands, fits = Typer(), Typer()

_Steps = Annotated[int | None, Option(min=1, help="Diffusion steps. [default: 20]")]
_Item = Annotated[str, Argument(help="An item's id, or an image's path.")]


@fits.command()
def whitening(
    name: options.FitName,
    dataset: options.Dataset = None,
    modality: options.Modality = "image",
    model: options.Model = DEFAULT_MODEL,
    shrinkage: Annotated[
        float | None, Option(help="From 0, the paper's plain estimator, to 1. [default: as the sample needs]")
    ] = None,
    report: options.Report = None,
    lake: options.Lake = None,
    prefect: options.Prefect = False,
) -> None:
    """Fit the whitening of a reference set, and check it."""
    run_job("fit_whitening", **locals())


@fits.command("import")
def import_(
    mean: Annotated[Path, Option(metavar="FILE", help="The mean, as .pt, .npy or .safetensors.")],
    matrix: Annotated[Path, Option(metavar="FILE", help="The matrix, used as (x - mean) @ matrix.")],
    modality: options.Modality,
    name: options.FitName,
    model: options.Model,
    reference: Annotated[str | None, Option(metavar="DATASET", help="A dataset to take percentiles from.")] = None,
    lake: options.Lake = None,
    prefect: options.Prefect = False,
) -> None:
    """Store a whitening that was made elsewhere."""
    run_job("fit_import", **locals())


@commands.command()
def likelihood(
    fit: options.Fit,
    dataset: options.Dataset = None,
    model: Annotated[str | None, Option(metavar="M", help="[default: the fit's]")] = None,
    attributes: options.Attributes = None,
    report: options.Report = None,
    lake: options.Lake = None,
    prefect: options.Prefect = False,
) -> None:
    """Say how likely each item is beside a reference set."""
    run_job("likelihood", **locals())


@commands.command()
def variations(
    dataset: options.Dataset = None,
    pairs: Annotated[
        str | None, Option(metavar="FILE", help="A manifest of `file` and `parent`, made elsewhere.")
    ] = None,
    name: Annotated[str | None, Option("--name", help="The new dataset. [default: DATASET-variations]")] = None,
    model: options.Model = DEFAULT_MODEL,
    pipeline: Annotated[str | None, Option(metavar="NAME", help="A Stable unCLIP hub name or folder.")] = None,
    count: Annotated[int, Option(min=1, help="Variations of each image.")] = 1,
    limit: Annotated[int | None, Option(min=1, help="Take a sample of this many images.")] = None,
    steps: _Steps = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    lake: options.Lake = None,
    prefect: options.Prefect = False,
) -> None:
    """Store generated images with their sources."""
    run_job("variations", **locals())


@commands.command()
def interpolate(
    start: _Item,
    end: _Item,
    fit: options.Fit,
    points: Annotated[int, Option(min=2, max=360, help="Even steps round the circle.")] = 12,
    dataset: Annotated[
        str | None, Option(metavar="NAME", help="Where to look for the nearest items. [default: all]")
    ] = None,
    sheet: options.Sheet = None,
    decode: Annotated[
        str | None, Option(metavar="NAME", help="Draw the points with this Stable unCLIP pipeline.")
    ] = None,
    steps: _Steps = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    style: options.OutputFormat = options.Format.TABLE,
    lake: options.Lake = None,
) -> None:
    """Go round the circle through two items."""
    run_query("interpolate", **locals())
