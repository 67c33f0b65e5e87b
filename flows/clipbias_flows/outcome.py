"""What a job hands back."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from clipbias.errors import ClipbiasError
from clipbias_storage.places import Place


@dataclass(frozen=True)
class Outcome:
    run_id: str
    dataset: str | None
    findings: list[str]
    """The result in plain sentences."""
    table: pl.DataFrame = field(default_factory=pl.DataFrame)
    """A short summary. The views hold the rest."""
    report: "Place | None" = None
    details: dict[str, Any] = field(default_factory=dict)
    """Counts and settings, as in the `details` column of the `runs` view."""


class OutcomeError(ClipbiasError):
    """The job ran to its end and has an `outcome`, but must not count as a success."""

    def __init__(self, message: str, outcome: Outcome) -> None:
        super().__init__(message)
        self.outcome = outcome
