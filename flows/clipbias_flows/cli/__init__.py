"""The `clipbias` command. `--help` loads no job."""

import atexit
import gc
import io
import os
import sys

import typer

from clipbias.errors import ClipbiasError, first_line, is_io_failure, printable
from clipbias_flows.catalog import JOBS
from clipbias_flows.cli import interactive
from clipbias_flows.cli.commands import command_of


def _app(words: list[str]) -> typer.Typer:
    """Only the command that `words` name gets its options, as that takes importing its job."""
    app = typer.Typer(
        help="Find, explain and narrow gender and race bias in CLIP-based search.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    fits = typer.Typer(help="Fit something on stored vectors.", no_args_is_help=True)
    app.add_typer(fits, name="fit")
    for job in JOBS.values():
        *group, name = title = job.title.split()
        command = interactive.COMMANDS.get(job.name, command_of)(job) if words[: len(title)] == title else lambda: None
        (fits if group else app).command(name, help=job.summary)(command)
    return app


def main() -> None:
    atexit.register(gc.freeze)  # Or Python would walk every object of every library on its way out.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _app([word for word in sys.argv[1:] if word != "--"])(prog_name="clipbias")
    except Exception as error:
        if not isinstance(error, ClipbiasError) and not is_io_failure(error):
            raise
        message = str(error) if isinstance(error, ClipbiasError) else printable(first_line(error))
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
    except SystemExit as leaving:
        if leaving.code == 130:  # Interrupted. The lake is whole at any moment, so do not wait for the workers.
            os._exit(130)
        raise
