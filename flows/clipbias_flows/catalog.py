"""Every job, declared once. Its call, command, flow and pipeline step follow from its line here and its signature.

Nothing is imported until it is used, which keeps `--help` instant.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Flag, auto
from importlib import import_module
from types import ModuleType
from typing import Any

from clipbias_flows.options import Parameter


class Trait(Flag):
    FLOW = auto()
    """It returns an `Outcome`, and can run as a Prefect flow."""
    DASK = auto()
    """Its flow takes a Dask scheduler's address."""
    STEP = auto()
    """A pipeline's file can name it. Its module's `check_step(options)`, if any, is called before anything runs."""
    EACH_DATASET = auto()
    """A step that names no dataset runs for each source."""
    ONE_DATASET = auto()
    """A step that names no dataset is for the only source."""
    EACH_MODEL = auto()
    """A step that names no model runs for each."""
    KEPT = auto()
    """A step keeps its earlier run while its options, input files, datasets and fits are unchanged."""


@dataclass(frozen=True)
class Job:
    name: str
    home: str
    summary: str
    traits: Trait = Trait(0)  # noqa: RUF009  It is immutable.

    @property
    def title(self) -> str:
        """As a command, and in the `runs` view."""
        return self.name.replace("_", " ")

    @property
    def module(self) -> ModuleType:
        return import_module(f"clipbias_flows.{self.home}")

    @property
    def function(self) -> Callable[..., Any]:
        return getattr(self.module, self.name)

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return {name: Parameter.of(each) for name, each in inspect.signature(self.function).parameters.items()}


_STEP = Trait.FLOW | Trait.STEP
_KEPT = _STEP | Trait.KEPT
_MEASURES = _KEPT | Trait.EACH_DATASET | Trait.EACH_MODEL
_FITS = _KEPT | Trait.ONE_DATASET | Trait.EACH_MODEL

_DECLARED = (
    Job("demo", "jobs.demo", "Try everything on a sample of emoji, as a Prefect flow.", Trait.FLOW),
    Job("embed", "jobs.embedding.embed", "Store a source's labels and new vectors.", Trait.FLOW | Trait.DASK),
    Job("audit", "jobs.auditing.audit", "Say who is misranked, and write a report.", _MEASURES | Trait.DASK),
    Job("compare", "jobs.auditing.compare", "Say what moved between two runs or models.", _KEPT | Trait.EACH_DATASET),
    Job("accept", "jobs.auditing.losses", "Accept that a gate no longer covers some groups or queries."),
    Job("label", "jobs.auditing.label", "Write a sheet of the images to label next."),
    Job("report", "jobs.report", "Write a run's report again from its stored figures.", Trait.FLOW),
    Job("debias", "jobs.debiasing.debias", "Try the fixes, compare them, and recommend one or none.", _MEASURES),
    Job("edit", "jobs.editing.edit", "Edit faces, measure the bias of the edit, and undo it.", _STEP | Trait.DASK),
    Job("likelihood", "jobs.likelihood.score", "Say how likely each item is beside a reference set.", _MEASURES),
    Job("variations", "jobs.likelihood.variations", "Store images made from others.", _STEP | Trait.ONE_DATASET),
    Job("interpolate", "jobs.likelihood.interpolate", "Go round the circle through two items."),
    Job("sql", "jobs.sql", "Query the views."),
    Job("search", "jobs.search", "Find the nearest stored items."),
    Job("explain", "jobs.explain", "Draw Grad-CAM: where in an image a query's score comes from."),
    Job("export", "jobs.export", "Write files that work without clipbias.", Trait.STEP),
    Job("pipeline", "schedules.pipeline", "Run a pipeline's file once, doing only what is new.", Trait.FLOW),
    Job("serve", "schedules.serve", "Run a pipeline's file on its schedule, as Prefect deployments."),
    Job("forget", "jobs.forget", "Remove items, and all that derives from them, for good."),
    Job("compact", "jobs.compact", "Reclaim space.", Trait.STEP),
    Job("fit_whitening", "jobs.likelihood.fit_whitening", "Fit the whitening of a reference set, and check it.", _FITS),
    Job("fit_import", "jobs.likelihood.fit_whitening", "Store a whitening that was made elsewhere.", _KEPT),
    Job("fit_subspace", "jobs.debiasing.fit_subspace", "Find the directions of the groups.", _KEPT | Trait.EACH_MODEL),
    Job("fit_attributes", "jobs.editing.fit_attributes", "Train probes to judge edits, on labelled faces.", _FITS),
)
JOBS = {job.name: job for job in _DECLARED}


def jobs_with(trait: Trait) -> list[Job]:
    return [job for job in _DECLARED if trait in job.traits]
