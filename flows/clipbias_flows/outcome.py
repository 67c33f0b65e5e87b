"""What a job hands back."""

from dataclasses import dataclass, field, replace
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
    answer: list[str] = field(default_factory=list)
    """For an audit, the first screen of its report: whether groups are treated differently, where, and what to do."""

    def with_notice(self, notice: str) -> "Outcome":
        """Said before anything else."""
        return replace(self, findings=[notice, *self.findings], answer=[notice, *self.answer] if self.answer else [])

    def _repr_html_(self) -> str:
        from clipbias_flows.pages.rendering import render

        return render("outcome.html", outcome=self)


class OutcomeError(ClipbiasError):
    """The job ran to its end and has an `outcome`, but must not count as a success."""

    def __init__(self, message: str, outcome: Outcome) -> None:
        super().__init__(message)
        self.outcome = outcome
