"""`forget`: remove items from the lake for good."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import polars as pl

from clipbias.errors import ClipbiasError, UsageError
from clipbias_flows.options import Option
from clipbias_sql.filters import verdicts_on_rows
from clipbias_storage.fits import remake_command
from clipbias_storage.forgetting import selection
from clipbias_storage.forgetting.plan import Plan
from clipbias_storage.forgetting.purge import purge
from clipbias_storage.lake import Lake
from clipbias_storage.places import Location, on_s3
from clipbias_storage.runs import finished_runs

_SHOWN = dict.fromkeys(("item_id", "dataset", "modality", "uri", "caption", "why"), pl.String)


@dataclass(frozen=True)
class Forgetting:
    items: pl.DataFrame
    """Every item that goes, and `why`: the chosen ones, their copies and captions, and images made from them."""
    fits: list[str]
    """Fits that used them, and so are deleted, each with the command that makes it again."""
    exports: list[str]
    """Exports and other files that may show them, and which are not touched."""
    relabelled: list[str] = field(default_factory=list)
    """Pictures that match only under labels or a path that have since been changed. They stay."""
    resumed: bool = False

    @property
    def question(self) -> str:
        fits = ", the fits that used them" * bool(self.fits)
        return f"Remove {self.items.height:,} items, their scores{fits} and the lake's reports? This cannot be undone."

    @property
    def findings(self) -> list[str]:
        return [
            *["The earlier `forget` is now finished."] * self.resumed,
            *[f"Items forgotten: {self.items.height:,}. The source's own files were not touched."]
            * (self.items.height > 0),
            *[_relabelled(self.relabelled)] * bool(self.relabelled),
            *(f"Deleted, as it used them: {fit}" for fit in self.fits),
            *(f"A file that may still show them: {file}" for file in self.exports),
            "If jobs ran as flows, Prefect's own database still has their parameters, findings and logs.",
        ]


def forget(
    items: Annotated[Sequence[str], Option("Item ids or image paths.")] = (),
    *,
    where: Annotated[str | None, Option("Forget everyone who has ever passed this filter.", "SQL")] = None,
    dataset: Annotated[str | None, Option("Keep to this dataset. Alone, it means all of it.")] = None,
    confirm: bool | Callable[[Forgetting], bool] = False,
    lake: Location | None = None,
) -> Forgetting:
    """Remove the items that are named by id or path, or that pass `where`, or else the whole of `dataset`.

    Nothing is removed unless `confirm` is true, or is a function that returns true when shown what would go.
    With nothing named, this finishes a `forget` that was interrupted.
    """
    opened = Lake.open(lake, to_forget=True)
    with opened.alone():
        named = bool(items) or where is not None or dataset is not None
        finished = _finish_earlier(opened, named)
        if not named:
            if finished is None:
                raise UsageError("No `forget` is unfinished, so nothing was removed. Give items, --where or --dataset.")
            return _summary(opened, finished, pl.DataFrame(schema=_SHOWN), resumed=True)
        chosen = _select(opened, [items] if isinstance(items, str) else items, where, dataset)
        plan = Plan.of(opened, chosen)
        shown = chosen.rows.sort("present", descending=True, maintain_order=True).select(*_SHOWN)
        summary = _summary(
            opened,
            plan,
            shown.unique("item_id", keep="first", maintain_order=True),
            chosen.relabelled["path"].to_list(),
        )
        if confirm(summary) if callable(confirm) else confirm:
            plan.save(opened)
            purge(opened, plan)
    return summary


def _finish_earlier(lake: Lake, named: bool) -> Plan | None:
    interrupted = lake.purge_marker.exists()
    if interrupted and (saved := lake.purge_marker.read_bytes()):
        purge(lake, plan := Plan.load(saved))
        return plan
    if named and not interrupted:
        return None
    # Format 1 left fits in place, and noted that it was forgetting before it noted whom.
    plan = Plan.left_by_format_1(lake)
    if not (interrupted or plan.fits.len()):
        return None
    plan.save(lake)
    purge(lake, plan)
    if interrupted and not named:
        raise ClipbiasError(
            "An older clipbias began that `forget`, and may have stopped before it noted whom to remove. "
            "What it had noted is now gone. Run the whole command again, with its items or --where."
        )
    return plan


def _select(lake: Lake, items: Sequence[str], where: str | None, dataset: str | None) -> selection.Selection:
    rows = selection.every_row(lake)
    verdicts, firm = rows["dataset"].is_not_null() if dataset is None else rows["dataset"] == dataset, None
    if where is not None:
        verdicts &= verdicts_on_rows(lake, rows, where)
    if items:
        verdicts, firm = selection.match_names(rows, items, verdicts)
    if not verdicts.any():
        raise ClipbiasError("No item matches, so nothing was removed.")
    chosen = selection.select(lake, rows, verdicts, firm)
    if chosen.relabelled.height and not chosen.rows["banned"].any():
        raise ClipbiasError(f"Nothing was removed. {_relabelled(chosen.relabelled['path'].to_list())}")
    return chosen


def _summary(
    lake: Lake, plan: Plan, items: pl.DataFrame, relabelled: Sequence[str] = (), resumed: bool = False
) -> Forgetting:
    exports = sorted({path for path in lake.read("exports")["path"] if on_s3(path) or Path(path).exists()})
    names = dict(lake.read("fits", ["run_id", "fit"]).rows())
    fits = [
        f"{names.get(run['run_id'], run['job'])} (run {run['run_id']}). Make it again with: {remake_command(run)}"
        for run in finished_runs(lake)
        if run["run_id"] in plan.fits
    ]
    return Forgetting(items, fits, exports, list(relabelled), resumed)


def _relabelled(paths: Sequence[str]) -> str:
    return (
        f"Pictures that matched only before their labels or path were changed, and so stay: {len(paths):,}. "
        f"If they show the same person, run: clipbias forget {shlex.join(paths[:20])}"
    )
