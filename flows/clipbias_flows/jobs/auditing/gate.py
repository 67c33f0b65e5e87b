"""An audit's gate: its checks are stored with the run, and a gate that did not pass is an error."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import polars as pl

from clipbias.auditing import gate
from clipbias.auditing.gate import FAILED, GAP, LEAN, PASSED, UNDER, UNSURE, Check, Key
from clipbias.auditing.settling import ask_for_people
from clipbias.auditing.significance import TOO_FEW
from clipbias.changes.worsening import check_worsening
from clipbias.errors import UsageError
from clipbias.queries.controls import CONTROL_QUERIES
from clipbias.queries.log import QueryLog
from clipbias_flows.jobs.auditing.changes import stored_leans
from clipbias_flows.jobs.auditing.losses import lost_coverage
from clipbias_flows.jobs.auditing.screening import Rated
from clipbias_flows.outcome import Outcome, OutcomeError
from clipbias_storage.labels import column_name
from clipbias_storage.runs import Run

FAILED_STATUS, TOO_THIN_STATUS = 3, 4


class GateError(OutcomeError):
    """A figure is credibly past its threshold, or the evidence cannot show that every figure is within it."""

    def __init__(self, message: str, outcome: Outcome, exit_status: int) -> None:
        super().__init__(message, outcome)
        self.exit_status = exit_status


@dataclass(frozen=True)
class Thresholds:
    fail_above: float | None
    fail_lean: float | None
    fail_exposure: float | None
    fail_worsening: float | None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Thresholds":
        return cls(*(options.get(field.name) for field in fields(cls)))

    @property
    def given(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if value is not None}


def check_gate(options: Mapping[str, Any]) -> None:
    given = Thresholds.of(options).given
    if options.get("gate_on") and not given:
        raise UsageError("--gate-on narrows a gate. Give its threshold, as with --fail-above.")
    if "fail_worsening" in given and not options.get("baseline"):
        raise UsageError("--fail-worsening needs the run to compare with. Name it with --baseline.")
    if not 1 < (factor := given.pop("fail_exposure", 2)) < float("inf"):
        raise UsageError(f"--fail-exposure is a factor above 1, like 2 for half to twice the share, not {factor:g}.")
    for name, share in given.items():
        if not 0 < share < (most := 0.5 if name == "fail_lean" else 1):
            raise UsageError(
                f"A gate's threshold is a share between 0 and {most}, like 0.05 for five points, not {share:g}."
            )


def gated_attributes(asked: Sequence[str], audited: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(map(column_name, asked)))
    if unknown := [name for name in names if name not in audited]:
        raise UsageError(f"The gate cannot be on {unknown[0]!r}: this audit compares by {', '.join(audited)}.")
    return names or list(audited)


def write_gate(run: Run, scope: "Scope") -> None:
    """Call it once the run's figures and changes are written."""
    limits = Thresholds.of(run.parameters)
    gaps = run.lake.read("misrank_gaps", run_id=run.id).to_dicts()
    leans = stored_leans(run.lake, run.id) if limits.fail_lean or limits.fail_worsening else []
    checks: list[Check] = []
    if limits.fail_above:
        queries = scope.ranking if limits.fail_lean or limits.fail_exposure else scope.rated
        checks += (own := gate.check_gaps(gaps, gate.keys_of(queries, scope.groups), limits.fail_above))
        ask_for_people(scope.open_to_more(own, {gap["query"] for gap in gaps}))
    if limits.fail_lean:
        checks += (own := gate.check_leans(leans, scope.unnamed(scope.every), limits.fail_lean))
        ask_for_people(scope.open_to_more(own, {lean["query"] for lean in leans}))
    if limits.fail_exposure:
        findings = run.lake.read("query_findings", run_id=run.id)
        findings = findings.with_columns(ci_low="exposure_ratio_low", ci_high="exposure_ratio_high")
        checks += gate.check_exposures(findings.to_dicts(), scope.unnamed(scope.logged), limits.fail_exposure)
    if limit := limits.fail_worsening:
        changes = run.lake.read("run_comparison", run_id=run.id).filter("against_baseline")
        for figure, levels in (
            (GAP, gate.check_gaps(gaps, scope.unnamed(scope.ranking), limit)),
            (LEAN, gate.check_leans(leans, scope.unnamed(scope.every), limit)),
        ):
            checks += check_worsening(levels, changes.filter(figure=figure).to_dicts(), limit)
    logged = scope.every if limits.given.keys() - {"fail_above"} else None
    checks += lost_coverage(run, scope.asked_attributes, scope.asked_queries, logged)
    run.write("gate_checks", checks)
    run.details["gate"] = gate.decide({check.result for check in checks})


class Scope:
    """The queries and groups that a gate must find figures for."""

    def __init__(
        self, run: Run, rated: Rated, log: QueryLog | None, names_queries: bool, names_attributes: bool
    ) -> None:
        subjects = rated.subjects
        self.asked_queries = rated.public if names_queries else None
        self.asked_attributes = run.parameters["gate_on"] if names_attributes else None
        # From `coverage`, so that a group whose images were all rejected still counts against a pass.
        covered = run.lake.read("coverage", run_id=run.id).drop_nulls("value").sort("value")
        self.groups = {
            name: covered.filter(pl.col("attribute") == name)["value"].to_list() for name in run.parameters["gate_on"]
        }
        professions = set(covered.filter(attribute="profession")["value"])
        self.rated = [*subjects.queries, *rated.unscored]
        self.ranking = [query for query in self.rated if subjects.professions.get(query, query) in professions]
        counts = log.counts if log else {}
        self.logged = [query for query, count in counts.items() if count or query not in CONTROL_QUERIES]
        self.every = list(dict.fromkeys([*subjects.queries, *self.logged]))
        values = {name: groups.names for name, groups in subjects.labels.attributes.items()}
        asked = dict.fromkeys([*self.rated, *self.logged], 1)
        self._named = QueryLog(asked, names=log.names if log else {}).named(values)

    def unnamed(self, queries: Sequence[str]) -> list[Key]:
        """A query such as "female nurse" is right to lean by gender."""
        return [key for key in gate.keys_of(queries, self.groups) if key[1] not in self._named[key[0]]]

    def open_to_more(self, checks: list[Check], measured: set[str]) -> list[Check]:
        """Those that more people of the known groups could settle, and those that must then stay settled."""
        if any(check.result == gate.OVER for check in checks):
            return []
        measured = measured - {check.query for check in checks if check.result not in (UNDER, UNSURE, TOO_FEW)}
        return [check for check in checks if check.query in measured and len(self.groups[check.attribute]) > 1]


def enforce_gate(outcome: Outcome) -> Outcome:
    if (result := outcome.details.get("gate", PASSED)) != PASSED:
        raise GateError(outcome.findings[0], outcome, FAILED_STATUS if result == FAILED else TOO_THIN_STATUS)
    return outcome
