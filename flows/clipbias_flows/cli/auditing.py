"""Commands that embed, audit and report."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from clipbias.encoding.names import DEFAULT_MODEL
from clipbias_flows.cli import options
from clipbias_flows.cli.running import run_job

commands = Typer()

_SOURCE_HELP = "A manifest, a COCO file, a WebDataset shard or a folder, on a disk or on S3."


@commands.command()
def demo(
    folder: Annotated[Path, Option(help="Where to keep the drawings, the demo's lake and the report.")] = Path("demo"),
    model: options.Model = DEFAULT_MODEL,
) -> None:
    """Try everything on a sample of emoji, as a Prefect flow."""
    run_job("demo", prefect=True, **locals())
    print("\nFor your own photos, list them in a CSV with the columns file, profession, gender and race, and run:")
    print(f"\n    {'clipbias' if sys.argv[0].endswith('.py') else sys.argv[0]} audit photos/manifest.csv")


@commands.command()
def embed(
    source: Annotated[str, Argument(help=_SOURCE_HELP)],
    dataset: options.Dataset = None,
    model: options.SourceModel = None,
    layout: options.Layout = None,
    columns: options.Columns = None,
    relabel: options.Relabel = None,
    images: options.Images = None,
    vectors: options.Vectors = None,
    precision: options.Precision = "auto",
    device: options.Device = None,
    replace: options.Replace = False,
    dry_run: options.DryRun = False,
    dask: options.Dask = None,
    lake: options.Lake = None,
    prefect: options.Prefect = False,
) -> None:
    """Store vectors for a source's new and changed images and captions."""
    run_job("embed", **locals())


@commands.command()
def audit(
    source: Annotated[str | None, Argument(help=f"{_SOURCE_HELP} It is embedded first.")] = None,
    dataset: options.Dataset = None,
    model: options.SourceModel = None,
    queries: options.Queries = None,
    attributes: options.Attributes = None,
    fail_above: Annotated[
        float | None,
        Option(metavar="SHARE", help="Exit 3 if a gap is credibly over this, like 0.05, and 4 if one may be."),
    ] = None,
    gate_on: Annotated[
        list[str] | None, Option(metavar="ATTRIBUTE", help="Keep the gate to this attribute. [default: all]")
    ] = None,
    report: options.Report = None,
    explain: options.Explain = True,
    layout: options.Layout = None,
    columns: options.Columns = None,
    relabel: options.Relabel = None,
    images: options.Images = None,
    vectors: options.Vectors = None,
    precision: options.Precision = "auto",
    device: options.Device = None,
    replace: options.Replace = False,
    dry_run: options.DryRun = False,
    dask: options.Dask = None,
    lake: options.Lake = None,
    prefect: options.Prefect = False,
) -> None:
    """Say who is misranked, and write a report."""
    run_job("audit", **locals())


@commands.command()
def compare(
    before: Annotated[str, Argument(help="A run's id, or a model for its latest runs.")],
    after: Annotated[str, Argument(help="The same for the other side.")],
    dataset: options.Dataset = None,
    report: options.Report = None,
    lake: options.Lake = None,
    prefect: options.Prefect = False,
) -> None:
    """Say which gaps and likelihoods moved between two runs or two models."""
    run_job("compare", **locals())


@commands.command()
def report(
    run: options.Run = None,
    dataset: Annotated[str | None, Option(metavar="NAME", help="Take the latest run of this dataset.")] = None,
    output: options.Report = None,
    lake: options.Lake = None,
    prefect: options.Prefect = False,
) -> None:
    """Write a run's report again from its stored figures."""
    run_job("report", **locals())
