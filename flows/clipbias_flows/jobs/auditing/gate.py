"""An audit's gate: its checks are stored with the run, and a gate that did not pass is an error."""

from collections.abc import Sequence

import polars as pl

from clipbias.auditing.gate import FAILED, PASSED, check_gaps, decide
from clipbias.errors import UsageError
from clipbias_flows.outcome import Outcome, OutcomeError
from clipbias_storage.labels import column_name
from clipbias_storage.runs import Run


class GateError(OutcomeError):
    """A gap is credibly over the threshold, or the evidence cannot show that every gap is under it."""

    def __init__(self, message: str, outcome: Outcome, exit_status: int) -> None:
        super().__init__(message, outcome)
        self.exit_status = exit_status


def check_gate(threshold: float | None, attributes: Sequence[str]) -> None:
    if threshold is None and attributes:
        raise UsageError("--gate-on narrows a gate. Give its threshold with --fail-above.")
    if threshold is not None and not 0 < threshold < 1:
        raise UsageError(
            f"A gate's threshold is a share between 0 and 1, like 0.05 for five points, not {threshold:g}."
        )


def gated_attributes(asked: Sequence[str], audited: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(map(column_name, asked)))
    if unknown := [name for name in names if name not in audited]:
        raise UsageError(f"The gate cannot be on {unknown[0]!r}: this audit compares by {', '.join(audited)}.")
    return names or list(audited)


def write_gate(run: Run, queries: Sequence[str], attributes: Sequence[str], threshold: float) -> None:
    """The groups come from `coverage`, so one whose images were all rejected still counts against a pass."""
    covered = run.lake.read("coverage", run_id=run.id).drop_nulls("value")
    groups = {name: covered.filter(pl.col("attribute") == name)["value"].sort().to_list() for name in attributes}
    checks = check_gaps(run.lake.read("misrank_gaps", run_id=run.id).to_dicts(), queries, groups, threshold)
    run.write("gate_checks", checks)
    run.details["gate"] = decide({check.result for check in checks})


def enforce_gate(outcome: Outcome) -> Outcome:
    if outcome.details.get("gate", PASSED) != PASSED:
        raise GateError(outcome.findings[0], outcome, 3 if outcome.details["gate"] == FAILED else 4)
    return outcome
