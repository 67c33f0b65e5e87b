"""What a job hands back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl


@dataclass(frozen=True)
class Outcome:
    run_id: str
    dataset: str | None
    findings: list[str]
    """The result in plain sentences."""
    table: pl.DataFrame = field(default_factory=pl.DataFrame)
    """A short summary. The views hold the rest."""
    report: Path | None = None
    details: dict[str, Any] = field(default_factory=dict)
    """Counts and settings, as in the `details` column of the `runs` view."""
