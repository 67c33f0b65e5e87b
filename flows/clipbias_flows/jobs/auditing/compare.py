"""`compare`: say what moved between two runs, or between two models' latest runs."""

from contextlib import suppress
from typing import Annotated

from clipbias.auditing.table import PLAIN
from clipbias.encoding.names import ModelSpec
from clipbias.errors import ClipbiasError, UsageError
from clipbias_flows.jobs.auditing.changes import Record, obstacle, records, variant, write_changes
from clipbias_flows.jobs.report import check_output_name, publish_report
from clipbias_flows.options import Option
from clipbias_flows.outcome import Outcome
from clipbias_sql.connection import Views
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location
from clipbias_storage.runs import Run

_JOBS = ("audit", "debias", "likelihood")


def compare(
    before: Annotated[str, Option("A run's id, or a model for its latest runs.", role="model")],
    after: Annotated[str, Option("The same for the other side.", role="model")],
    *,
    dataset: str | None = None,
    report: Location | None = None,
    lake: Location | None = None,
) -> Outcome:
    """Compare two audits or two likelihood runs. Each side is a run's id, or a model.

    A model stands for its latest audit under each prompt and its latest likelihood runs of `dataset`.
    """
    check_output_name(report)
    opened = Lake.open(lake)
    runs = [record for record in records(opened) if record["job"] in _JOBS]
    dataset = dataset or next((run["dataset"] for run in runs if run["run_id"] in (before, after)), None)
    olds, news = (_named(opened, runs, name, dataset) for name in (before, after))
    by_id = {before, after} <= {run["run_id"] for run in runs}
    obstacles = [(old, new, obstacle(opened, old, new) or _unlike(old, new, by_id)) for old in olds for new in news]
    pairs = [(old, new) for old, new, reason in obstacles if reason is None]
    if not pairs:
        raise ClipbiasError(f"{before} and {after} cannot be compared: {obstacles[0][2]}.")
    if any(old is new for old, new in pairs):
        raise UsageError(f"{before} and {after} are the same run. Name two different ones.")
    last = pairs[0][1]
    # No weights are needed, so a checkpoint that has since been deleted is no obstacle.
    model = ModelSpec(last["model"], "", None, last["encoder"])
    run = Run(opened, "compare", model, last["dataset"], {"before": before, "after": after})
    if where := last["parameters"].get("where"):
        run.parameters["where"] = where
    with run.recorded():
        for old, new in pairs:
            write_changes(run, old, new)
        if opened.read("run_comparison", ["run_id"], run_id=run.id).is_empty():
            raise ClipbiasError(f"{before} and {after} cannot be compared: no query has a misrank rate in both.")
    return publish_report(run, report)


def _unlike(old: Record, new: Record, on_request: bool) -> str | None:
    differing = [name for name, value in variant(old).items() if value != variant(new)[name] and not on_request]
    return f"their {differing[0]}s differ. To compare them even so, name both runs by id" if differing else None


def _named(lake: Lake, runs: list[Record], name: str, dataset: str | None) -> list[Record]:
    if by_id := [run for run in runs if run["run_id"] == name]:
        return by_id
    encoders = {run["encoder"] for run in runs if run["model"] == name}
    with suppress(UsageError):
        encoders = {ModelSpec.parse(name).key}
    own = [run for run in runs if run["encoder"] in encoders and dataset in (None, run["dataset"])]
    own = [run for run in own if "where" not in run["parameters"] and variant(run)["method"] == PLAIN]
    if not own:
        raise ClipbiasError(
            f"{name!r} is neither the id of an audit or likelihood run, nor a model that has one"
            f"{f' of {dataset!r}' if dataset else ''}. List them with: clipbias sql 'FROM runs'"
        )
    if len(datasets := sorted({run["dataset"] for run in own})) > 1:
        raise ClipbiasError(f"{name} has runs of several datasets ({', '.join(datasets)}). Name one with --dataset.")
    current = set(Views(lake, None).sql("SELECT run_id FROM dated_runs WHERE is_current")["run_id"])
    if not (own := [run for run in own if run["run_id"] in current]):
        raise ClipbiasError(
            f"Dataset {datasets[0]!r} has changed since the last run with {name}. Audit it again, or name runs by id."
        )
    by_kind: dict[tuple[str, str], list[Record]] = {}
    for run in own:
        by_kind.setdefault((run["parameters"].get("modality", "audit"), variant(run)["prompt"]), []).append(run)
    return [_fullest(by_kind[kind]) for kind in sorted(by_kind)]


def _fullest(runs: list[Record]) -> Record:
    """So that a one-off query does not stand for the model."""
    return max(runs, key=lambda run: len(run["parameters"].get("queries", ())))
