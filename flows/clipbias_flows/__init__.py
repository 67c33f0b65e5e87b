"""Each command as one Python call. The same jobs as Prefect flows are in `clipbias_flows.flows`."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# The lake holds photos of people, so nothing may report on its use. Libraries read these when imported.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    # A first start of the temporary server takes about as long as Prefect's own limit.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}.items():
    os.environ.setdefault(_name, _value)

if TYPE_CHECKING:
    from clipbias_flows.jobs.audit import audit as audit
    from clipbias_flows.jobs.demo import demo as demo
    from clipbias_flows.jobs.embed import embed as embed
    from clipbias_flows.jobs.fit_whitening import fit_import as fit_import
    from clipbias_flows.jobs.fit_whitening import fit_whitening as fit_whitening
    from clipbias_flows.jobs.fit_whitening import load_whitening as load_whitening
    from clipbias_flows.jobs.interpolate import interpolate as interpolate
    from clipbias_flows.jobs.likelihood import likelihood as likelihood
    from clipbias_flows.jobs.report import report as report
    from clipbias_flows.jobs.sql import sql as sql
    from clipbias_flows.jobs.variations import variations as variations

# Imported on first use, which keeps `--help` instant.
_JOB_MODULES = {
    "audit": "audit",
    "demo": "demo",
    "embed": "embed",
    "fit_import": "fit_whitening",
    "fit_whitening": "fit_whitening",
    "interpolate": "interpolate",
    "likelihood": "likelihood",
    "load_whitening": "fit_whitening",
    "variations": "variations",
    "report": "report",
    "sql": "sql",
}
__all__ = list(_JOB_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _JOB_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.jobs.{_JOB_MODULES[name]}"), name)
