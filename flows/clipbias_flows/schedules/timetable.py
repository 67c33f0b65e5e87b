"""When a pipeline falls due."""

from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from clipbias.errors import UsageError
from clipbias_flows.schedules.config import Options

# Intervals count from a Monday's midnight. Counted from each start, one longer than the machine's uptime never ends.
_ANCHOR = datetime(2024, 1, 1)


def prefect_schedule(schedule: Options) -> Any:
    if not schedule:
        return None
    from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
    from pydantic import ValidationError

    if ("cron" in schedule) == ("every_seconds" in schedule):
        raise UsageError("give either `cron` or `every_seconds`.")
    zone = schedule.get("timezone", "UTC")
    try:
        if "cron" in schedule:
            return CronSchedule(cron=schedule["cron"], timezone=zone)
        checked = IntervalSchedule(interval=timedelta(seconds=schedule["every_seconds"]), timezone=zone)
    except ValidationError as error:
        raise UsageError(" ".join(each["msg"].removeprefix("Value error, ") for each in error.errors())) from None
    return IntervalSchedule(
        interval=checked.interval, timezone=zone, anchor_date=_ANCHOR.replace(tzinfo=ZoneInfo(zone))
    )


def catch_up(deployment: Any, every_seconds: float) -> None:
    """Queue a run if none has started for a whole interval, as when the machine was off each time that one fell due."""
    from prefect import get_client
    from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
    from prefect.exceptions import ObjectNotFound

    since = datetime.now(UTC) - timedelta(seconds=every_seconds)
    with get_client(sync_client=True) as client:
        try:
            earlier = client.read_deployment_by_name(f"{deployment.flow_name}/{deployment.name}")
        except ObjectNotFound:
            return
        started = client.read_flow_runs(
            deployment_filter=DeploymentFilter.model_validate({"id": {"any_": [earlier.id]}}),
            flow_run_filter=FlowRunFilter.model_validate({"start_time": {"after_": since}}),
            limit=1,
        )
        if earlier.created and earlier.created < since and not started:
            client.create_flow_run_from_deployment(earlier.id, parameters=deployment.parameters, tags=["overdue"])
