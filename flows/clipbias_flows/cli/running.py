"""Runs a job directly or as its flow. A temporary Prefect server takes ten seconds, so it is never the default."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clipbias_flows.catalog import JOBS
from clipbias_flows.cli.formats import Format

if TYPE_CHECKING:
    from clipbias_flows.outcome import Outcome


def run_job(job: str, /, *, prefect: bool = False, **options: Any) -> "Outcome":
    """Run it with the options that were given, and print its outcome."""
    from clipbias_flows.cli.output import print_outcome
    from clipbias_flows.outcome import OutcomeError
    from clipbias_flows.runner import do_job

    try:
        outcome = do_job(job, options, as_flow=prefect or _api_is_configured())
    except OutcomeError as error:
        print_outcome(error.outcome)
        raise
    print_outcome(outcome)
    return outcome


def run_query(job: str, /, *, style: Format | None = None, **options: Any) -> None:
    """Print the result of a call that is never a flow: rows, findings, or the file that it wrote."""
    from clipbias_flows.cli.output import print_lines, print_rows

    result = JOBS[job].function(**options)
    if style is None:
        print_lines(getattr(result, "findings", [f"Wrote {result}"]))
        return
    empty = [column.name for column in result if result.height and not column.count()]
    print_rows(result.drop(empty) if style is Format.TABLE else result, style)


def _api_is_configured() -> bool:
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    profiles = os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")
    files = [Path(name) for name in (profiles, "prefect.toml", ".env", "pyproject.toml")]
    # Importing Prefect takes a second, so ask it only where one of its settings files could name an API.
    if not any(path.is_file() and b"url" in path.read_bytes().lower() for path in files):
        return bool(os.environ.get("PREFECT_API_URL"))
    from prefect.settings import get_current_settings

    return bool(get_current_settings().api.url)
