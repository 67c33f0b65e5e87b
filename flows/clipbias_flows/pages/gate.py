"""The gate's part of an audit's section."""

import shlex
from collections import Counter

from clipbias.auditing import gate
from clipbias.auditing.gate import COVERAGE, EXPOSURE, FAILED, GAP, LEAN, LOST, OVER, PASSED, UNDER, UNSURE
from clipbias.auditing.relevance import AT_CHANCE
from clipbias.auditing.significance import MIN_GROUP, TOO_FEW
from clipbias.auditing.table import INTERSECTION
from clipbias_flows.pages.section import Reader, Row, grouped
from clipbias_flows.pages.wording import attribute_name, counted, figure, group, points

_ORDER = [OVER, LOST, AT_CHANCE, UNSURE, TOO_FEW, gate.NOT_IN_BASELINE, gate.UNMEASURED, UNDER]
_NAMES = {EXPOSURE: "exposure ratio"} | {name: f"worsening of the {of}" for of, name in gate.WORSENING.items()}
_NAMED = 4


def load(reader: Reader) -> Row | None:
    """None where the run had no gate. The checks that stand in the way of a pass come first."""
    if "gate" not in reader.run["details"]:
        return None
    checks = reader.rows("FROM gate_checks ORDER BY figure, query, attribute, value")
    checks.sort(key=lambda check: (_ORDER.index(check["result"]), -_nearness(check)))
    status, rules = reader.run["details"]["gate"], _rules(reader.run["parameters"])
    whole = gate.decide({check["result"] for check in checks}) == status
    finding = f"The gate's result was: {status}. The checks behind that have since been forgotten."
    return {
        "status": status,
        "rules": rules,
        "checks": checks,
        "worded": worded,
        "finding": _finding(reader.run, checks, rules) if whole else finding,
        "advice": _advice(reader, checks) if whole else [],
        "wanted": _wanted(checks) if status != FAILED else [],
    }


def worded(check: Row) -> Row:
    def shown(value: float | None) -> str:
        return figure(value, ".2f") if check["figure"] == EXPOSURE else points(value)

    return {
        "name": _NAMES.get(check["figure"], check["figure"]),
        "estimate": shown(check["estimate"]),
        "interval": f"{shown(check['ci_low'])} to {shown(check['ci_high'])}",
    }


def _nearness(check: Row) -> float:
    """How far past its threshold a figure surely is, or else may be."""
    low, high = check["ci_low"], check["ci_high"]
    if low is None:
        return 0.0
    if check["result"] == OVER:
        low, high = high, low
    if check["figure"] == EXPOSURE:
        return max(high, 1 / max(low, 1e-3)) / check["threshold"]
    return (max(high, -low) if check["figure"] == LEAN else high) / check["threshold"]


def _rules(parameters: Row) -> list[str]:
    rules = {
        "fail_above": lambda share: f"each gap is under {100 * share:g} points",
        "fail_lean": lambda share: f"each lean is within {100 * share:g} points of even",
        "fail_exposure": lambda factor: f"each exposure ratio is between {1 / factor:.2g} and {factor:g}",
        "fail_worsening": lambda share: f"no gap or lean is {100 * share:g} points worse than in the baseline",
    }
    return [rule(parameters[name]) for name, rule in rules.items() if name in parameters]


def _finding(run: Row, checks: list[Row], rules: list[str]) -> str:
    if not checks:
        return "The gate has too little evidence: no query has a figure that it covers."
    status, counts, first = run["details"]["gate"], Counter(check["result"] for check in checks), checks[0]
    figures = counted(len(checks) - counts[LOST], "figure")
    scope = f"{figures} by {', '.join(map(attribute_name, run['parameters']['gate_on']))}"
    if status == PASSED:
        return f"The gate passed: {', and '.join(rules)}. It checked {scope}."
    if first["result"] == LOST:
        return f"The gate has too little evidence: earlier audits covered {_losses(checks)}, and this one does not."
    if first["result"] == AT_CHANCE:
        return f"The gate has too little evidence: “{first['query']}” ranks its images no better than chance."
    words = worded(first)
    example = f"the {words['name']} of {group(first['attribute'], first['value'])} for “{first['query']}”"
    if status == FAILED:
        unit = "" if first["figure"] == EXPOSURE else " points"
        return (
            f"The gate failed on {counts[OVER]:,} of {scope}. The clearest is {example}, at {words['estimate']}{unit} "
            f"(95% interval {words['interval']})."
        )
    reasons = {
        UNSURE: "may be past the threshold",
        TOO_FEW: f"had under {MIN_GROUP} people on a side",
        gate.NOT_IN_BASELINE: "could not be compared with the baseline",
        gate.UNMEASURED: "could not be measured",
    }
    why = " and ".join(f"{counts[result]:,} {reason}" for result, reason in reasons.items() if counts[result])
    return f"The gate has too little evidence, as on {example}. Of the {scope}, {why}."


def _losses(checks: list[Row]) -> str:
    """An attribute that is gone is named as a whole, and a pair of groups only where neither is gone."""
    lost = [check for check in checks if check["figure"] == COVERAGE]
    kept = {"profession", *(check["attribute"] for check in checks if check["figure"] != COVERAGE)}
    if any(check["attribute"] in ("gender", "race") for check in lost):
        lost = [check for check in lost if check["attribute"] != INTERSECTION]
    names = [
        f"“{check['query']}”"
        if check["query"]
        else group(check["attribute"], check["value"])
        if check["attribute"] in kept
        else attribute_name(check["attribute"])
        for check in lost
    ]
    return _some(list(dict.fromkeys(names)))


def _wanted(checks: list[Row]) -> list[Row]:
    """The people to add, most first. One person serves every lean, and every gap of her profession's queries."""
    asked = [
        check | {"among": check["query"] if check["figure"] == GAP else None} for check in checks if check["more_units"]
    ]
    most = [
        max(own, key=lambda check: check["more_units"])
        for own in grouped(asked, "among", "attribute", "value").values()
    ]
    return sorted(most, key=lambda check: -check["more_units"])


def _advice(reader: Reader, checks: list[Row]) -> list[str]:
    run, advice = reader.run, []
    if any(check["result"] == LOST for check in checks):
        advice.append(f"Bring back {_losses(checks)}, or run `clipbias accept {run['run_id']}` to accept the change.")
    if run["details"]["gate"] == FAILED:
        return advice
    if wanted := _wanted(checks):
        asks = [
            f"{row['more_units']:,} of {group(row['attribute'], row['value'])}"
            + f" relevant to “{row['among']}”" * bool(row["among"])
            for row in wanted
        ]
        advice.append(f"More people would most likely settle the {_figures(wanted)}: {_some(asks)}.")
        if 0 < (fewer := wanted[0]["more_units_if_even"]) < wanted[0]["more_units"] / 2:
            advice[-1] += f" That allows for a truth near the threshold: an even search needs {fewer:,} of the first."
        unlabelled = reader.rows(
            "FROM coverage WHERE value IS NULL AND embedded > 0 AND list_contains($names, attribute)",
            names=["profession" if row["among"] else row["attribute"] for row in wanted]
            + [row["attribute"] for row in wanted],
        )
        if unlabelled:
            dataset = shlex.quote(run["dataset"])
            advice.append(
                f"Some images lack labels. `clipbias label next.csv --dataset {dataset}` says which to label."
            )
    helped = {row["figure"] for row in wanted}
    for name, own in grouped((check for check in checks if check["result"] not in (UNDER, LOST)), "figure").items():
        advice += _other_ways(
            name,
            own,
            name in helped,
            {check["query"] for check in checks if check["ci_low"] is not None and check["figure"] == name},
        )
    return list(dict.fromkeys(advice))


def _other_ways(name: str, blocking: list[Row], helped: bool, measured: set[str]) -> list[str]:
    """For what more people would not settle."""
    results, ways = grouped(blocking, "result"), []
    blank = [f"“{query}”" for query in grouped(blocking, "query") if query not in measured]
    if blank and name == GAP:
        ways.append(
            f"There is no gap for {_some(blank)}: a gap needs labelled images of that profession and of "
            "another. --fail-lean covers any query."
        )
    elif blank and gate.UNMEASURED in results:
        ways.append(f"More people would not help with {_some(blank)}, whose results give no such figure.")
    if AT_CHANCE in results:
        ways.append("Where scores are no better than chance, check the model, the query and the profession labels.")
    if name == EXPOSURE and results.keys() & {UNSURE, TOO_FEW}:
        ways.append(
            "An exposure ratio rests on the first results alone. To settle it, label them all and raise --top-k."
        )
    elif name in gate.WORSENING.values():
        ways.append(
            "New people cannot settle a worsening, as the baseline lacks them. "
            "Pin a fuller run as the baseline, or raise the threshold."
        )
    elif UNSURE in results and not helped and AT_CHANCE not in results:
        ways.append(f"A {name} lies too near its threshold for any practical number of people to settle it.")
    return ways


def _figures(checks: list[Row]) -> str:
    return " and ".join(f"{name}s" for name in sorted({check["figure"] for check in checks}))


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED:,} more (see gate_checks)" * (len(names) > _NAMED)
