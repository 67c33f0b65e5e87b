"""Each command as one Python call. The same jobs as Prefect flows are in `clipbias_flows.flows`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from clipbias_flows.catalog import JOBS
from clipbias_flows.environment import set_defaults

set_defaults()

if TYPE_CHECKING:
    from clipbias.debiasing.fix_file import load_fix as load_fix
    from clipbias.encoding.own import own_model as own_model
    from clipbias_flows.jobs.auditing.audit import audit as audit
    from clipbias_flows.jobs.auditing.compare import compare as compare
    from clipbias_flows.jobs.auditing.gate import GateError as GateError
    from clipbias_flows.jobs.auditing.label import label as label
    from clipbias_flows.jobs.auditing.losses import accept as accept
    from clipbias_flows.jobs.compact import compact as compact
    from clipbias_flows.jobs.debiasing.debias import debias as debias
    from clipbias_flows.jobs.debiasing.fit_subspace import fit_subspace as fit_subspace
    from clipbias_flows.jobs.demo import demo as demo
    from clipbias_flows.jobs.editing.edit import edit as edit
    from clipbias_flows.jobs.editing.fit_attributes import fit_attributes as fit_attributes
    from clipbias_flows.jobs.embedding.embed import embed as embed
    from clipbias_flows.jobs.explain import explain as explain
    from clipbias_flows.jobs.export import export as export
    from clipbias_flows.jobs.forget import forget as forget
    from clipbias_flows.jobs.likelihood.fit_whitening import fit_import as fit_import
    from clipbias_flows.jobs.likelihood.fit_whitening import fit_whitening as fit_whitening
    from clipbias_flows.jobs.likelihood.fit_whitening import load_whitening as load_whitening
    from clipbias_flows.jobs.likelihood.interpolate import interpolate as interpolate
    from clipbias_flows.jobs.likelihood.score import likelihood as likelihood
    from clipbias_flows.jobs.likelihood.variations import variations as variations
    from clipbias_flows.jobs.report import report as report
    from clipbias_flows.jobs.search import search as search
    from clipbias_flows.jobs.sql import sql as sql
    from clipbias_flows.schedules.pipeline import pipeline as pipeline
    from clipbias_flows.schedules.serve import serve as serve
    from clipbias_sql import connect as connect

# Imported on first use, which keeps `--help` instant.
_MODULES = {name: f".{job.home}" for name, job in JOBS.items()} | {
    "GateError": ".jobs.auditing.gate",
    "load_whitening": ".jobs.likelihood.fit_whitening",
    "load_fix": "clipbias.debiasing.fix_file",
    "own_model": "clipbias.encoding.own",
    "connect": "clipbias_sql",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
