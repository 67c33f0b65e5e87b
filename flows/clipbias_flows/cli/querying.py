"""Commands that only read the lake. They never start Prefect."""

import sys
from typing import Annotated

from typer import Argument, Typer

import clipbias_flows
from clipbias_flows.cli import options

commands = Typer()


@commands.command()
def sql(
    query: Annotated[str | None, Argument(help="DuckDB SQL over the views. Leave it out for a shell.")] = None,
    style: options.OutputFormat = options.Format.TABLE,
    run: options.Run = None,
    lake: options.Lake = None,
) -> None:
    """Query the views."""
    from clipbias_flows.cli.output import print_rows
    from clipbias_flows.cli.shell import shell

    if query is None and sys.stdin.isatty():
        shell(lake, run, style)
    else:
        print_rows(clipbias_flows.sql(sys.stdin.read() if query is None else query, run=run, lake=lake), style)
