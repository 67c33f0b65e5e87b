"""The commands that do more than call their job and print its result."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

import clipbias_flows
from clipbias.errors import ClipbiasError
from clipbias.memory import keep_freed_memory
from clipbias_flows.catalog import Job
from clipbias_flows.cli.commands import FORMAT, command_of, with_parameters
from clipbias_flows.cli.formats import Format
from clipbias_flows.cli.running import run_job
from clipbias_flows.options import USUAL, Option, Parameter

if TYPE_CHECKING:
    from clipbias_flows.jobs.forget import Forgetting


def _demo(job: Job) -> Callable[..., None]:
    def run(**options: Any) -> None:
        run_job(job.name, prefect=True, **options)
        print("\nFor your own photos, list them in a CSV with the columns file, profession, gender and race, and run:")
        print(f"\n    {'clipbias' if sys.argv[0].endswith('.py') else sys.argv[0]} audit photos/manifest.csv")

    return with_parameters(run, [replace(parameter, positional=False) for parameter in job.parameters.values()])


def _edit(job: Job) -> Callable[..., None]:
    keep_freed_memory()
    return command_of(job)


def _sql(job: Job) -> Callable[..., None]:
    def run(style: Format, query: str | None = None, **options: Any) -> None:
        from clipbias_flows.cli.output import print_rows
        from clipbias_flows.cli.shell import shell

        if query is None and sys.stdin.isatty():
            shell(style, **options)
        else:
            print_rows(job.function(sys.stdin.read() if query is None else query, **options), style)

    query, *others = job.parameters.values()
    return with_parameters(run, [replace(query, default=None), *others, FORMAT])


def _forget(job: Job) -> Callable[..., None]:
    def run(yes: bool, **options: Any) -> None:
        from clipbias_flows.cli.output import print_lines, print_rows

        def ask(plan: "Forgetting") -> bool:
            print_rows(plan.items.head(20), Format.TABLE)
            sys.stdout.flush()
            if not (yes or typer.confirm(plan.question, err=True)):
                raise ClipbiasError("Nothing was removed.")
            return True

        print_lines(job.function(confirm=ask, **options).findings)

    asked = [parameter for parameter in job.parameters.values() if parameter.name != "confirm"]
    return with_parameters(run, [*asked, Parameter("yes", bool, Option("Do not ask first."), False, False)])


def _serve(job: Job) -> Callable[..., None]:
    """Written out, because its job's module imports Prefect and `--help` must not."""

    def run(
        config: Annotated[str, typer.Argument(help=USUAL["config"].help)],
        work_pool: Annotated[
            str | None, typer.Option(metavar="NAME", help="Leave the runs to this pool's workers, and exit.")
        ] = None,
        port: Annotated[
            int, typer.Option(min=1, max=65535, help="For the server that starts if no Prefect API is configured.")
        ] = 4200,
    ) -> None:
        names = clipbias_flows.serve(config, work_pool=work_pool, port=port)
        if work_pool:
            print(f"Deployments in work pool {work_pool}:", *names, sep="\n  ")

    return run


COMMANDS = {"demo": _demo, "edit": _edit, "sql": _sql, "forget": _forget, "serve": _serve}
