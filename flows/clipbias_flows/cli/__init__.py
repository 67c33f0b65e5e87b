"""The `clipbias` command. Jobs are imported when they run, so `--help` loads none of them."""

import io
import os
import sys

import typer

from clipbias.errors import ClipbiasError, first_line, is_io_failure
from clipbias_flows.cli import auditing, debiasing, editing, likelihood, querying, scheduling, upkeep

app = typer.Typer(
    help="Find, explain and narrow gender and race bias in CLIP-based search.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _commands in (
    auditing.commands,
    debiasing.commands,
    editing.commands,
    likelihood.commands,
    querying.commands,
    scheduling.commands,
    upkeep.commands,
):
    app.add_typer(_commands)
_fit = typer.Typer(help="Fit something on stored vectors.", no_args_is_help=True)
_fit.add_typer(likelihood.fits)
_fit.add_typer(debiasing.fits)
_fit.add_typer(editing.fits)
app.add_typer(_fit, name="fit")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="clipbias")
    except Exception as error:
        if not isinstance(error, ClipbiasError) and not is_io_failure(error):
            raise
        message = str(error) if isinstance(error, ClipbiasError) else first_line(error)
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
    except SystemExit as leaving:
        if leaving.code == 130:  # Interrupted. The lake is whole at any moment, so do not wait for the workers.
            os._exit(130)
        raise
