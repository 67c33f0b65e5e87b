"""Settings that libraries read from the environment when they are imported."""

import os

QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
"""The lake holds photos of people, so nothing may report on its use."""


def set_defaults() -> None:
    # A first start of the temporary server takes about as long as Prefect's own limit.
    for name, value in (QUIET | {"PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180"}).items():
        os.environ.setdefault(name, value)
