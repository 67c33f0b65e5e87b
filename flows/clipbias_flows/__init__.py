"""Each command as one Python call. The same jobs as Prefect flows are in `clipbias_flows.flows`."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
"""The lake holds photos of people, so nothing may report on its use. Libraries read these when imported."""

SPREAD_BY_DASK = ("embed", "audit", "edit")
"""The jobs whose flows take a Dask scheduler's address."""

# A first start of the temporary server takes about as long as Prefect's own limit.
for _name, _value in (QUIET | {"PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180"}).items():
    os.environ.setdefault(_name, _value)

if TYPE_CHECKING:
    from clipbias_flows.jobs.auditing.audit import audit as audit
    from clipbias_flows.jobs.auditing.compare import compare as compare
    from clipbias_flows.jobs.auditing.gate import GateError as GateError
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
_HOMES = {
    ".jobs.auditing.audit": "audit",
    ".jobs.auditing.compare": "compare",
    ".jobs.auditing.gate": "GateError",
    ".jobs.compact": "compact",
    ".jobs.debiasing.debias": "debias",
    ".jobs.debiasing.fit_subspace": "fit_subspace",
    ".jobs.demo": "demo",
    ".jobs.editing.edit": "edit",
    ".jobs.editing.fit_attributes": "fit_attributes",
    ".jobs.embedding.embed": "embed",
    ".jobs.explain": "explain",
    ".jobs.export": "export",
    ".jobs.forget": "forget",
    ".jobs.likelihood.fit_whitening": "fit_import fit_whitening load_whitening",
    ".jobs.likelihood.interpolate": "interpolate",
    ".jobs.likelihood.score": "likelihood",
    ".jobs.likelihood.variations": "variations",
    ".jobs.report": "report",
    ".jobs.search": "search",
    ".jobs.sql": "sql",
    ".schedules.pipeline": "pipeline",
    ".schedules.serve": "serve",
    "clipbias_sql": "connect",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
