"""Reads a pipeline's TOML file. A source or a step takes the keywords of its job's Python call."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from clipbias.encoding.names import DEFAULT_MODEL
from clipbias.errors import ClipbiasError, UsageError, is_transient
from clipbias_flows.catalog import JOBS, Trait, jobs_with
from clipbias_storage.places import Location, locate, on_s3
from clipbias_storage.sources.text import read_text

Options = dict[str, Any]

_TOP = {
    "name": str,
    "lake": Location,
    "models": list[str],
    "dask": str,
    "schedule": dict,
    "sources": list[dict],
    "steps": list[dict],
}
_SCHEDULE = {"cron": str, "timezone": str, "every_seconds": float}
_NOT_IN_A_FILE = {"lake", "dry_run", "replace", "admit"}
"""`replace` is among them because it would let a schedule empty a dataset unattended."""


class Mistakes:
    """Gathers them, so that one message can name them all."""

    def __init__(self, file: Path) -> None:
        self.file, self._found = file, list[str]()

    def add(self, where: str, message: str) -> None:
        self._found.append(f"{where}: {message}")

    @contextmanager
    def noted(self, where: str) -> Iterator[None]:
        try:
            yield
        except ClipbiasError as error:
            if is_transient(error):
                raise
            self.add(where, str(error))

    def raise_any(self) -> None:
        if self._found:
            raise UsageError("\n  ".join([f"Nothing was run. In {self.file}:", *dict.fromkeys(self._found)]))


@dataclass(frozen=True)
class Entry:
    """A source or a step as it is written, with its paths made absolute."""

    where: str
    job: str
    options: Options

    def named(self, role: str) -> list[Any]:
        """The values of its options that have this role."""
        parameters = JOBS[self.job].parameters
        return [
            self.options[name] for name in parameters if name in self.options and parameters[name].option.role == role
        ]

    @property
    def input_files(self) -> list[str]:
        parameters = JOBS[self.job].parameters
        given = {name: self.options[name] for name in parameters if name in self.options}
        return [
            value
            for name, value in given.items()
            if parameters[name].is_input_file and value not in _words(parameters[name].type)
        ]


@dataclass(frozen=True)
class Config:
    file: Path
    name: str
    lake: str
    models: list[str]
    dask: str | None
    sources: list[Entry]
    steps: list[Entry]
    schedule: Options = field(default_factory=dict)


def read_config(location: Location) -> Config:
    """Paths in the file are relative to its folder, wherever it is run from."""
    file = Path(location).expanduser().absolute()
    if not file.is_file():
        raise ClipbiasError(f"{location} does not exist. Name a pipeline's TOML file.")
    try:
        document = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file.name} is not valid TOML: {error}. Text needs quotes, like 'C:\\photos'.") from None
    mistakes = Mistakes(file)
    top = _valid(document, _TOP, "the top level", mistakes)
    sources = [_entry(f"source {i}", "embed", given, mistakes) for i, given in enumerate(top.get("sources", ()), 1)]
    steps, known = [], [job.name for job in jobs_with(Trait.STEP)]
    for number, given in enumerate(top.get("steps", [{"job": "audit"}]), 1):
        job = re.sub("[ -]", "_", str(given.pop("job", "")).strip().lower())
        if job in known:
            steps.append(_entry(f"step {number} ({job})", job, given, mistakes))
        else:
            mistakes.add(
                f"step {number}", f"`job` must be one of {', '.join(known)}, not {job!r}. Sources are embedded first."
            )
    if not document.get("sources") and not document.get("steps"):
        mistakes.add("the top level", "there are no [[sources]] and no [[steps]].")
    if not re.fullmatch(r"[\w .-]+", name := top.get("name", re.sub(r"[^\w .-]", "_", file.stem))):
        mistakes.add("the top level", "`name` takes letters, digits, spaces, dots and hyphens.")
    if top.get("models") == []:
        mistakes.add("the top level", f"`models` is empty. Leave it out for {DEFAULT_MODEL}.")
    models = list(dict.fromkeys(_model(model, file.parent) for model in top.get("models", [DEFAULT_MODEL])))
    schedule = _valid(top.get("schedule", {}), _SCHEDULE, "[schedule]", mistakes)
    mistakes.raise_any()
    return Config(
        file, name, top.get("lake", str(file.parent / "lake")), models, top.get("dask"), sources, steps, schedule
    )


def _entry(where: str, job: str, given: Options, mistakes: Mistakes) -> Entry:
    parameters = {
        name: parameter
        for name, parameter in JOBS[job].parameters.items()
        if name not in _NOT_IN_A_FILE and (job == "embed" or parameter.option.role != "source")
    }
    for name, parameter in parameters.items():
        if parameter.required and name not in given:
            mistakes.add(where, f"`{name}` is missing.")
    options = _valid(given, {name: parameter.type for name, parameter in parameters.items()}, where, mistakes)
    for name, value in options.items():
        option = parameters[name].option
        if option.low is not None and value < option.low:
            mistakes.add(where, f"`{name}` cannot be as low as {value}.")
        if option.role == "model":
            options[name] = _model(value, mistakes.file.parent)
    return Entry(where, job, options)


def _valid(given: Options, kinds: Mapping[str, Any], where: str, mistakes: Mistakes) -> Options:
    """The values that are of a known name and of its type."""
    valid = {}
    for name, value in given.items():
        with mistakes.noted(where):
            valid[name] = _value(name, value, kinds, mistakes.file.parent)
    return valid


def _value(name: str, value: Any, kinds: Mapping[str, Any], folder: Path) -> Any:
    if name not in kinds:
        if name in _TOP:
            raise UsageError(f"`{name}` belongs at the top of the file, above the first [table].")
        close = get_close_matches(name.lower().replace("-", "_"), kinds, 1)
        raise UsageError(
            f"`{name}` is unknown. " + (f"Did you mean `{close[0]}`?" if close else f"Use: {', '.join(kinds)}.")
        )
    try:
        TypeAdapter(kinds[name]).validate_python(value, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        wanted = (
            "it should be a list, in [square brackets]"
            if first["type"] in ("sequence_str", "is_instance_of")
            else first["msg"].lower()
        )
        if kinds[name] == list[dict]:
            wanted = f"start each one with [[{name}]]"
        raise UsageError(f"`{name}` cannot be {value!r}: {wanted}.") from None
    if Path in get_args(kinds[name]) and value not in _words(kinds[name]):
        return str(locate(value)) if on_s3(value) else str(folder / str(locate(value.replace("\\", "/"))))
    return value


def _words(kind: Any) -> list[str]:
    """What a type like `Location | Literal["builtin"]` takes besides a path."""
    return [word for member in get_args(kind) for word in get_args(member)]


def _model(name: str, folder: Path) -> str:
    """A model's folder or checkpoint is a path like any other."""
    architecture, colon, weights = name.partition(":")
    if (folder / name).is_dir():
        return str(folder / name)
    return f"{architecture}:{folder / weights}" if colon and (folder / weights).is_file() else name
