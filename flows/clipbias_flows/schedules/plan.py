"""From a pipeline's file to the calls that it makes: a step runs for each dataset and model that it does not name."""

from collections.abc import Iterator
from dataclasses import dataclass

from clipbias.errors import UsageError
from clipbias_flows.catalog import JOBS, Trait
from clipbias_flows.schedules.config import Config, Entry, Mistakes, Options
from clipbias_storage.sources import default_dataset_name, locate_source


@dataclass(frozen=True)
class Call(Entry):
    @property
    def title(self) -> str:
        dataset, model = self.options.get("dataset"), self.options.get("model")
        return JOBS[self.job].title + f" of {dataset}" * bool(dataset) + f" with {model}" * bool(model)


def plan_calls(config: Config, mistakes: Mistakes) -> list[Call]:
    """Every source under every model, and then the steps in order."""
    calls, models_of = [], dict[str, list[str]]()
    for source in config.sources:
        with mistakes.noted(source.where):
            dataset = source.options.get("dataset", "").strip() or default_dataset_name(
                locate_source(source.options["source"])
            )
            if dataset in models_of:
                raise UsageError(f"another source is also called {dataset!r}. Give each its own `dataset`.")
            models_of[dataset] = [source.options["model"]] if "model" in source.options else config.models
            calls += [_call(config, source, {"dataset": dataset, "model": model}) for model in models_of[dataset]]
    for step in config.steps:
        with mistakes.noted(step.where):
            calls += [_call(config, step, chosen) for chosen in _choices(step, config.models, models_of)]
    return calls


def _choices(step: Entry, models: list[str], models_of: dict[str, list[str]]) -> Iterator[Options]:
    job = JOBS[step.job]
    datasets: list[str | None] = [step.options.get("dataset")]
    if datasets == [None] and job.traits & (Trait.EACH_DATASET | Trait.ONE_DATASET) and "pairs" not in step.options:
        datasets = list(models_of)
        if not datasets or (len(datasets) > 1 and Trait.ONE_DATASET in job.traits):
            raise UsageError(
                f"say which dataset it is for with `dataset` (the sources are: {', '.join(models_of) or 'none'})."
            )
    for dataset in datasets:
        own = models_of.get(dataset or "", models)
        for model in own if Trait.EACH_MODEL in job.traits and "model" not in step.options else own[:1]:
            if step.job == "export" and not step.options["file"].endswith(".safetensors"):
                model = ""
            chosen = {"dataset": dataset, "model": step.options.get("model", model)}
            yield {name: value for name, value in chosen.items() if value and name in job.parameters}


def _call(config: Config, entry: Entry, chosen: Options) -> Call:
    # An audit here embeds nothing, so it has no shards to spread.
    spread = (
        {"dask": config.dask} if config.dask and Trait.DASK in JOBS[entry.job].traits and entry.job != "audit" else {}
    )
    return Call(entry.where, entry.job, entry.options | chosen | spread | {"lake": config.lake})
