"""A job's command, made from its signature."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer

from clipbias_flows.catalog import Job, Trait
from clipbias_flows.cli.formats import Format
from clipbias_flows.cli.running import run_job, run_query
from clipbias_flows.options import USUAL, Option, Parameter

_PREFECT = Parameter(
    "prefect", bool, Option("Run as a Prefect flow even with no Prefect API configured."), False, False
)
_DASK = Parameter("dask", str | None, USUAL["dask"], None, False)
FORMAT = Parameter("style", Format, Option("How to print the rows.", flag="--format"), Format.TABLE, False)


def command_of(job: Job) -> Callable[..., None]:
    parameters = list(job.parameters.values())
    if Trait.FLOW in job.traits:
        further = [*[_DASK] * (Trait.DASK in job.traits), _PREFECT]
        return with_parameters(partial(run_job, job.name), [*parameters, *further])
    gives_rows = "DataFrame" in str(job.function.__annotations__["return"])
    return with_parameters(partial(run_query, job.name), [*parameters, *[FORMAT] * gives_rows])


def with_parameters(run: Callable[..., object], parameters: Sequence[Parameter]) -> Callable[..., None]:
    def command(**options: Any) -> None:
        run(**{name: value for name, value in options.items() if value is not None})

    typed = [_for_typer(parameter) for parameter in parameters]
    command.__signature__ = inspect.Signature(typed)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in typed}
    return command


def _for_typer(parameter: Parameter) -> inspect.Parameter:
    option, default = parameter.option, None if parameter.default == () else parameter.default
    details: dict[str, Any] = {"help": option.help, "min": option.low, "max": option.high}
    if parameter.positional:
        info = typer.Argument(**details)
    else:
        flag = option.flag or f"--{parameter.name.replace('_', '-')}"
        info = typer.Option(f"{flag}/--no-{flag[2:]}" if default is True else flag, metavar=option.metavar, **details)
    kind = _as_typed(parameter.type)
    annotation = Annotated[kind | None if default is None else kind, info]  # type: ignore[valid-type]
    return inspect.Parameter(parameter.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _as_typed(kind: Any) -> Any:
    """Of a union, a command line can give only the first."""
    if get_origin(kind) in (Union, UnionType):
        return _as_typed(next(member for member in get_args(kind) if member is not NoneType))
    return list[str] if get_origin(kind) is Sequence else kind
