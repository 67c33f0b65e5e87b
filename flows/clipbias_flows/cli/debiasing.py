"""Commands that fit and compare mitigations."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from clipbias.encoding.names import DEFAULT_MODEL
from clipbias_flows.cli import options
from clipbias_flows.cli.running import run_job

commands, fits = Typer(), Typer()


@fits.command()
def subspace(
    model: options.Model = DEFAULT_MODEL,
    names: Annotated[
        Path | None, Option(metavar="FILE", help="BOLD's race_prompt.json, to add pairs of names.")
    ] = None,
    words: Annotated[Path | None, Option(metavar="FILE", help="A TOML file of your own word groups.")] = None,
    report: options.Report = None,
    device: options.Device = None,
    lake: options.Lake = None,
    prefect: options.Prefect = False,
) -> None:
    """Find the directions of gender and race among a model's text vectors."""
    run_job("fit_subspace", **locals())


@commands.command()
def debias(
    dataset: options.Dataset = None,
    model: options.Model = DEFAULT_MODEL,
    methods: Annotated[
        list[str] | None,
        Option(
            "--method",
            metavar="NAME",
            help="subspace, subspace_ATTRIBUTE, calibrated, leace or balanced. [default: all]",
        ),
    ] = None,
    queries: options.Queries = None,
    attributes: options.Attributes = None,
    report: options.Report = None,
    explain: options.Explain = True,
    device: options.Device = None,
    lake: options.Lake = None,
    prefect: options.Prefect = False,
) -> None:
    """Try the fixes, compare them, and recommend one or none."""
    run_job("debias", **locals())
