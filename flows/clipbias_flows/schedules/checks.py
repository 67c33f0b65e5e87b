"""The mistakes that a pipeline's jobs would otherwise find only when their turn came."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from clipbias.encoding.names import ModelSpec
from clipbias.encoding.prompts import check_prompt
from clipbias.errors import ClipbiasError, UsageError, require
from clipbias_flows.catalog import JOBS
from clipbias_flows.jobs.auditing.changes import decoded_runs, find_baseline
from clipbias_flows.jobs.auditing.gate import gated_attributes
from clipbias_flows.jobs.auditing.labelling import INTERSECTION
from clipbias_flows.jobs.likelihood.fit_whitening import KIND, check_modality
from clipbias_flows.jobs.report import check_output_name
from clipbias_flows.schedules.config import Config, Mistakes
from clipbias_flows.schedules.plan import Call, plan_calls
from clipbias_flows.schedules.timetable import prefect_schedule
from clipbias_storage.fits import list_fits
from clipbias_storage.labels import column_name, labels, parse_relabels, query_text
from clipbias_storage.lake import Lake
from clipbias_storage.places import locate
from clipbias_storage.runs import finished_runs
from clipbias_storage.sources import SourceOptions, locate_source, read_source
from clipbias_storage.sources.label_sheets import read_label_sheet

_USUAL_ATTRIBUTES = {"gender", "race"}


def checked_calls(config: Config) -> list[Call]:
    mistakes = Mistakes(config.file)
    calls = plan_calls(config, mistakes)
    with mistakes.noted("[schedule]"):
        prefect_schedule(config.schedule)
    if config.dask:
        with mistakes.noted("`dask`"):
            require("prefect_dask", "dask")
    for call in calls:
        for check, value in _checks_of(call):
            with mistakes.noted(call.where):
                check(value)
        if "baseline" in call.options:
            with mistakes.noted(call.where):
                named = (call.options["baseline"], call.job, call.options["dataset"], call.options.get("where"))
                find_baseline(Lake.open(config.lake), *named)
        if (
            "report" in call.options
            and sum(other.options.get("report") == call.options["report"] for other in calls) > 1
        ):
            problem = f"several runs would write {call.options['report']}"
            mistakes.add(call.where, f"{problem}. Name a `dataset` and a `model`, or no `report`.")
    _check_inputs_are_made(config, calls, mistakes)
    for source in {call.options["dataset"]: call for call in calls if call.job == "embed"}.values():
        with mistakes.noted(source.where):
            _check_columns(source, calls, mistakes)
    mistakes.raise_any()
    return calls


def _check_model(name: str) -> None:
    spec = ModelSpec.parse(name)
    if spec.weights and not locate(spec.weights).is_file() and (spec.weights != "openai" or spec.dim is None):
        import open_clip

        if not open_clip.get_pretrained_cfg(spec.architecture, spec.weights):
            raise UsageError(f"{name!r} is neither one of open_clip's pretrained models nor a checkpoint that exists.")


def _check_exists(path: str) -> None:
    if not locate(path).exists():
        raise ClipbiasError(f"{path} does not exist.")


_USUAL_CHECKS: dict[str, Callable[[Any], object]] = {
    "modality": check_modality,
    "prompt": check_prompt,
    "relabel": parse_relabels,
    "report": check_output_name,
    "queries": lambda queries: [query_text(query) for query in queries],
}


def _checks_of(call: Call) -> Iterator[tuple[Callable[[Any], object], Any]]:
    job = JOBS[call.job]
    if call.job != "compare":  # Its models may be runs' ids.
        yield from ((_check_model, name) for name in call.named("model"))
    yield from ((_check_exists, file) for file in call.input_files)
    for name, parameter in job.parameters.items():
        if name in call.options and (check := parameter.option.check or _USUAL_CHECKS.get(name)):
            yield check, call.options[name]
    if hasattr(job.module, "check_step"):
        yield job.module.check_step, call.options


def _check_inputs_are_made(config: Config, calls: Sequence[Call], mistakes: Mistakes) -> None:
    """Each dataset and fit must come from the lake or from an earlier call."""
    made: set[tuple[str, str, str]] = set()
    with mistakes.noted("`lake`"):
        if Lake.exists(config.lake):
            lake = Lake.open(config.lake)
            made |= {("dataset", run["dataset"], run["encoder"]) for run in finished_runs(lake, job="embed")}
            made |= {("fit", fit[name], fit["encoder"]) for fit in list_fits(lake, KIND) for name in ("fit", "run_id")}
            made |= {("run", run["run_id"], "") for run in finished_runs(lake)}
    for call in calls:
        options = call.options
        with mistakes.noted(call.where):
            if call.job == "embed":
                made.add(("dataset", options["dataset"], ModelSpec.parse(options["model"]).key))
            sides = [options[side] for side in ("before", "after") if side in options]
            for model in [side for side in sides if ("run", side, "") not in made] or [options.get("model")]:
                _check_made(call, model, made)


def _check_made(call: Call, model: str | None, made: set[tuple[str, str, str]]) -> None:
    if model is None or call.job == "export":
        return
    options, key = call.options, ModelSpec.parse(model).key
    if call.job in ("fit_whitening", "fit_import"):
        made.add(("fit", options["name"], key))
    if call.job in ("edit", "variations"):
        made.add(
            (
                "dataset",
                options.get("name") or ("edits" if call.job == "edit" else f"{options.get('dataset')}-variations"),
                key,
            )
        )
    for kind, name in [(role, value) for role in ("dataset", "fit") for value in call.named(role)]:
        if (kind, name, key) not in made:
            known = ", ".join(sorted({known for each, known, encoder in made if (each, encoder) == (kind, key)})[-10:])
            raise UsageError(
                f"neither the lake nor anything above makes a {kind} {name!r} with {model} "
                f"(there are: {known or 'none'})."
            )


def _sheets(source: Call) -> list[str]:
    """Of further labels: its own, and those that its dataset remembers."""
    options = source.options
    lake = Lake.open(options["lake"]) if Lake.exists(options["lake"]) else None
    earlier = decoded_runs(lake, job="embed", dataset=options["dataset"])[:1] if lake else []
    return [
        *filter(None, [options.get("labels")]),
        *(s for run in earlier for s in run["parameters"].get("sheets", ())),
    ]


def _check_columns(source: Call, calls: Sequence[Call], mistakes: Mistakes) -> None:
    """Reads only until each label that a step needs has turned up."""
    options = source.options
    steps = [
        call
        for call in calls
        if call.job in ("audit", "debias", "likelihood") and call.options["dataset"] == options["dataset"]
    ]
    named = {
        column_name(name)
        for call in steps
        for name in (*call.options.get("attributes", ()), *call.options.get("gate_on", ()))
    }
    wanted = named - {INTERSECTION} | (_USUAL_ATTRIBUTES if INTERSECTION in named else set())
    needs_usual = [call for call in steps if call.job != "likelihood" and not call.options.get("attributes")]
    reading = SourceOptions(**{name: options[name] for name in SourceOptions.__annotations__ if name in options})
    seen = {name for sheet in _sheets(source) for _, cells in read_label_sheet(sheet) for name in cells}
    for records in read_source(locate_source(options["source"]), reading):
        seen |= {name for name, cells in records.columns.items() if name not in seen and labels(cells).count()}
        if wanted <= seen and (seen & _USUAL_ATTRIBUTES or not needs_usual):
            break
    seen |= {INTERSECTION} if seen >= _USUAL_ATTRIBUTES else set()
    for call in steps:
        with mistakes.noted(call.where):
            further = [column_name(name) for name in call.options.get("attributes", ())]
            audited = sorted(seen & {*_USUAL_ATTRIBUTES, INTERSECTION}) + further
            if (absent := [name for name in further if name not in seen]) or (call in needs_usual and not audited):
                raise UsageError(
                    f"dataset {options['dataset']!r} has no {repr(absent[0]) if absent else 'gender or race'} labels "
                    f"(found: {', '.join(sorted(seen)) or 'none'}). Check the name, or name another `dataset`."
                )
            gated_attributes(call.options.get("gate_on", ()), audited)
