"""`serve`: Prefect deployments of a pipeline and of each job, run by this process or by a work pool."""

import re
from typing import Any

import prefect
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import DeploymentApplyError, EntrypointType
from prefect.exceptions import ObjectNotFound

from clipbias.errors import ClipbiasError, UsageError
from clipbias_flows.environment import QUIET
from clipbias_flows.flows import FLOWS
from clipbias_flows.schedules.checks import checked_calls
from clipbias_flows.schedules.config import Config, read_config
from clipbias_flows.schedules.server import configured_api, prefect_server
from clipbias_flows.schedules.timetable import catch_up, prefect_schedule
from clipbias_storage.places import Location


def serve(config: Location, *, work_pool: str | None = None, port: int = 4200) -> list[str]:
    """Serve until interrupted. Where no Prefect API is configured, start a server for this machine alone at `port`.

    With `work_pool`, only register the deployments, for its workers to run. Returns their names.
    """
    settings = read_config(config)
    if work_pool and not configured_api():
        raise UsageError("A work pool lives on a Prefect server. Name that with PREFECT_API_URL.")
    deployments = _deployments(settings, work_pool)
    with prefect_server(port):
        if work_pool:
            _register(deployments, work_pool)
        else:
            if "every_seconds" in settings.schedule:
                catch_up(deployments[0], settings.schedule["every_seconds"])
            prefect.serve(*deployments)
    return [f"{deployment.flow_name}/{deployment.name}" for deployment in deployments]


def _deployments(config: Config, work_pool: str | None) -> list[Any]:
    def deployment(job: str, name: str, parameters: dict[str, Any], limit: Any = 1, schedule: Any = None) -> Any:
        return FLOWS[job].to_deployment(
            name,
            parameters=parameters,
            tags=["clipbias"],
            entrypoint_type=EntrypointType.MODULE_PATH,
            work_pool_name=work_pool,
            # A worker imports Prefect before clipbias can switch its telemetry off.
            job_variables={"env": QUIET} if work_pool else None,
            concurrency_limit=limit,
            paused=False,  # An earlier `serve` paused it when it stopped.
            schedules=[schedule] if schedule else [],
        )

    calls, schedule = checked_calls(config), prefect_schedule(config.schedule)
    # A run that falls due during another is dropped. Queued, a slow pipeline would fall ever further behind.
    alone = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
    deployments = [deployment("pipeline", config.name, {"config": str(config.file)}, alone, schedule)]
    for job in (job for job in FLOWS if job not in ("pipeline", "demo")):
        own = [call for call in calls if call.job == job]
        for number, call in enumerate(own, 1):
            suffix = re.sub(
                r"[^\w.]+", "-", f" {number} {call.options.get('dataset', '')} {call.options.get('model', '')[-30:]}"
            )
            deployments.append(deployment(job, config.name + suffix.rstrip("-") * (len(own) > 1), call.options))
        if not own:
            deployments.append(deployment(job, config.name, {"lake": config.lake}))
    return deployments


def _register(deployments: list[Any], work_pool: str) -> None:
    with prefect.get_client(sync_client=True) as client:
        try:
            client.read_work_pool(work_pool)
        except ObjectNotFound:
            raise ClipbiasError(
                f"There is no work pool {work_pool!r}. Make it with: prefect work-pool create --type process NAME"
            ) from None
    for deployment in deployments:
        try:
            deployment.apply()
        except DeploymentApplyError as error:
            raise ClipbiasError(f"Prefect refused {deployment.flow_name}/{deployment.name}: {error}") from None
