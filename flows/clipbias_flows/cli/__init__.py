"""The `clipbias` command. Jobs are imported when they run, so `--help` loads none of them."""

import os
import sys

import typer

from clipbias.errors import ClipbiasError, UsageError, first_line
from clipbias_flows.cli import auditing, querying

app = typer.Typer(
    help="Find, explain and narrow gender and race bias in CLIP-based search.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _commands in (auditing.commands, querying.commands):
    app.add_typer(_commands)


def main() -> None:
    try:
        app(prog_name="clipbias")
    except (ClipbiasError, OSError) as error:
        message = str(error) if isinstance(error, ClipbiasError) else first_line(error)
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except SystemExit as leaving:
        if leaving.code == 130:  # Interrupted. The lake is whole at any moment, so do not wait for the workers.
            os._exit(130)
        raise
