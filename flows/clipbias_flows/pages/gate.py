"""The gate's part of an audit's section."""

from clipbias.auditing.gate import FAILED, OVER, PASSED, UNDER, UNSURE, decide
from clipbias.auditing.relevance import AT_CHANCE
from clipbias.auditing.significance import MIN_GROUP, TOO_FEW
from clipbias_flows.pages.section import Reader, Row, grouped
from clipbias_flows.pages.wording import attribute_name, counted, group, points


def load(reader: Reader) -> Row | None:
    """None where the run had no gate. The checks that stand in the way of a pass come first."""
    if "gate" not in reader.run["details"]:
        return None
    checks = reader.rows(
        """FROM gate_checks
        ORDER BY list_position($order, result), if(result = $over, ci_low, ci_high) DESC, query, attribute, value""",
        order=[OVER, UNSURE, AT_CHANCE, TOO_FEW, UNDER],
        over=OVER,
    )
    return {"status": reader.run["details"]["gate"], "checks": checks, "finding": _finding(reader.run, checks)}


def _finding(run: Row, checks: list[Row]) -> str:
    status, results = run["details"]["gate"], grouped(checks, "result")
    if not checks or decide(results) != status:
        return f"The gate's result was: {status}. The checks behind that have since been forgotten."
    first = checks[0]
    limit = f"{100 * run['parameters']['fail_above']:g} points"
    scope = f"{counted(len(checks), 'gap')} by {', '.join(map(attribute_name, run['parameters']['gate_on']))}"
    example = f"{group(first['attribute'], first['value'])} for “{first['query']}”"
    if status == PASSED:
        highest = points(first["ci_high"])
        return f"The gate passed: each of the {scope} is under {limit}. The highest upper bound is {highest}."
    if status == FAILED:
        return (
            f"The gate failed. Of the {scope}, credibly over {limit}: {len(results[OVER])}. The clearest is {example}, "
            f"at {points(first['gap'])} (95% interval {points(first['ci_low'])} to {points(first['ci_high'])})."
        )
    if AT_CHANCE in results:
        query = results[AT_CHANCE][0]["query"]
        return f"The gate has too little evidence: the scores for “{query}” rank its images no better than chance."
    return (
        f"The gate has too little evidence, as on {example}. Of the {scope}, {len(results.get(UNSURE, []))} may be "
        f"over {limit} and {len(results.get(TOO_FEW, []))} could not be tested, having under {MIN_GROUP} units on a "
        "side. Add images of other people, or narrow the gate with --query and --gate-on."
    )
