"""Runs a job directly or as its flow. A temporary Prefect server takes ten seconds, so it is never the default."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import clipbias_flows
from clipbias.errors import ClipbiasError, first_line
from clipbias_flows.cli.options import Format

if TYPE_CHECKING:
    from clipbias_flows.outcome import Outcome


def run_job(job: str, /, *, prefect: bool = False, **options: Any) -> "Outcome":
    """Run it with the options that were given, and print its outcome."""
    from clipbias_flows.cli.output import print_outcome

    given = _given(options)
    outcome = _as_flow(job, given) if prefect or _api_is_configured() else getattr(clipbias_flows, job)(**given)
    print_outcome(outcome)
    return outcome


def run_query(query: str, /, *, style: Format, **options: Any) -> None:
    """Print the rows of a call that only reads the lake, and so is never a flow."""
    from clipbias_flows.cli.output import print_rows

    rows = getattr(clipbias_flows, query)(**_given(options))
    empty = [column.name for column in rows if rows.height and not column.count()]
    print_rows(rows.drop(empty) if style is Format.TABLE else rows, style)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _api_is_configured() -> bool:
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    profiles = os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")
    files = [Path(name) for name in (profiles, "prefect.toml", ".env", "pyproject.toml")]
    # Importing Prefect takes a second, so ask it only where one of its settings files could name an API.
    if not any(path.is_file() and b"url" in path.read_bytes().lower() for path in files):
        return bool(os.environ.get("PREFECT_API_URL"))
    from prefect.settings import get_current_settings

    return bool(get_current_settings().api.url)


def _as_flow(job: str, options: dict[str, Any]) -> "Outcome":
    from clipbias_flows import flows

    for handler in logging.getLogger().handlers + logging.getLogger("prefect").handlers:
        handler.addFilter(_without_traceback)
    try:
        return getattr(flows, f"{job}_flow")(**options)
    except RuntimeError as error:
        if "Failed to reach API" not in str(error):
            raise
        raise ClipbiasError(f"Prefect: {first_line(error)}. Start that server, or unset PREFECT_API_URL.") from None


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(record.exc_info[1], ClipbiasError):
        record.exc_info = record.exc_text = None
    return True
