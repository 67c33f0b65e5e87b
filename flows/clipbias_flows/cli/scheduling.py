"""Commands that run a pipeline's TOML file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import clipbias_flows
from clipbias_flows.cli import options
from clipbias_flows.cli.running import run_job

commands = Typer()

_Config = Annotated[Path, Argument(help="A TOML file with the lake, sources, models, steps and schedule.")]


@commands.command()
def pipeline(
    config: _Config,
    dry_run: Annotated[bool, Option("--dry-run", help="Only check the file, and list what would run.")] = False,
    prefect: options.Prefect = False,
) -> None:
    """Run a pipeline's file once, doing only what is new."""
    run_job("pipeline", **locals())


@commands.command()
def serve(
    config: _Config,
    work_pool: Annotated[
        str | None, Option(metavar="NAME", help="Leave the runs to this pool's workers, and exit.")
    ] = None,
    port: Annotated[
        int, Option(min=1, max=65535, help="For the server that starts if no Prefect API is configured.")
    ] = 4200,
) -> None:
    """Run a pipeline's file on its schedule, as Prefect deployments."""
    names = clipbias_flows.serve(**locals())
    if work_pool:
        print(f"Deployments in work pool {work_pool}:", *names, sep="\n  ")
