"""Calls a job by its name, directly or as its flow."""

from collections.abc import Mapping
from typing import Any

from clipbias.errors import ClipbiasError, first_line
from clipbias_flows import scheduler
from clipbias_flows.catalog import JOBS
from clipbias_flows.outcome import Outcome


def do_job(job: str, options: Mapping[str, Any], *, as_flow: bool = False) -> Outcome:
    """It is a flow anyway within another flow, and where it is to use Dask."""
    if not (as_flow or options.get("dask") or scheduler.current.get().in_flow):
        return JOBS[job].function(**options)
    from clipbias_flows.flows import FLOWS

    try:
        return FLOWS[job](**options)
    except RuntimeError as error:
        if "Failed to reach API" not in str(error):
            raise
        raise ClipbiasError(f"Prefect: {first_line(error)}. Start that server, or unset PREFECT_API_URL.") from None
