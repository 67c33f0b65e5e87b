"""What moved between two runs: a section of its own, and a part of an audit's or a likelihood run's."""

import polars as pl

from clipbias.auditing.table import EVERYONE
from clipbias.changes.paired import MOVED
from clipbias_flows.pages import evidence
from clipbias_flows.pages.section import Reader, Row, Section, grouped
from clipbias_flows.pages.wording import counted, figure, group, percent, points

_NAMED = 4
_SUMMARY_ROWS = 12
_SIGNED = ("gap", "lean")
_NAMES = {"percentile": "mean percentile", "log_likelihood": "mean log-likelihood", "misrank_rate": "misrank rate"}
_NAMES |= {"percentile_spread": "spread of percentiles", "log_likelihood_spread": "spread of log-likelihoods"}


def section(reader: Reader) -> Section:
    comparisons = load(reader)
    rows = [row for comparison in comparisons for row in comparison["rows"]]
    rows.sort(key=lambda row: (not row["moved"], row["p_value"] is None, row["p_value"]))
    columns = ("figure", "query", "attribute", "value", "figure_before", "figure_after", "change", "ci_low", "ci_high")
    summary = pl.DataFrame([{name: row[name] for name in (*columns, "verdict")} for row in rows[:_SUMMARY_ROWS]])
    asked = reader.run["parameters"]
    title = f"Changes in {reader.run['dataset']} from {asked['before']} to {asked['after']}"
    found = [*evidence.slice_findings(reader.run), *findings(comparisons)]
    return Section(title, "changes.html", reader.run, found, summary, {"comparisons": comparisons})


def load(reader: Reader) -> list[Row]:
    """One entry for each pair of runs, with the clearest changes first."""
    rows = reader.rows(
        """FROM run_comparison
        ORDER BY against_baseline DESC, fit NULLS FIRST, p_value NULLS LAST, query, attribute, value, figure"""
    )
    for row in rows:
        row |= _worded(row)
    return [own[0] | {"rows": own} for own in grouped(rows, "before_run_id", "after_run_id").values()]


def findings(comparisons: list[Row]) -> list[str]:
    return [finding for comparison in comparisons for finding in _findings(comparison)]


def headline(comparisons: list[Row]) -> list[str]:
    """The clearest change, if anything moved: since the baseline, or else since the last run."""
    return next((found[:2] for found in map(_findings, comparisons) if len(found) > 1), [])


def _findings(comparison: Row) -> list[str]:
    rows, same_model = comparison["rows"], comparison["before_model"] == comparison["model"]
    since = (
        f"since run {comparison['before_run_id']}"
        if same_model
        else f"from {comparison['before_model']} to {comparison['model']}"
    )
    kind = "likelihood figure" if comparison["fit"] else "misrank figure"
    if comparison["against_baseline"]:
        since, kind = f"since the baseline, run {comparison['before_run_id']}", "figure"
    tested, moved = [row for row in rows if row["p_value"] is not None], [row for row in rows if row["moved"]]
    if not tested:
        return [f"No {kind} had enough images to test for a change {since}."]
    untested = f" {len(rows) - len(tested)} more had too few images." if len(tested) < len(rows) else ""
    overview = (
        f"Of {counted(len(tested), kind)} tested, {len(moved) or 'none'} moved by more than noise {since}.{untested}"
    )
    # With two groups, one's gap rising is the other's falling.
    sizes = {key: len(own) for key, own in grouped(rows, "figure", "query", "attribute").items()}
    named = [
        row
        for row in moved
        if row["figure"] not in _SIGNED
        or row["verdict"] == MOVED[0]
        or sizes[row["figure"], row["query"], row["attribute"]] != 2
    ]
    return [overview] + [
        f"The {row['name']} of {row['whom']} {row['verdict']} from "
        f"{row['before_text']} to {row['after_text']}: {row['change_text']} (95% interval {row['interval_text']})."
        for row in named[:_NAMED]
    ]


def _worded(row: Row) -> Row:
    def difference(value: float | None) -> str:
        return figure(value, "+,.1f") if row["fit"] else points(value)

    def level(value: float | None) -> str:
        return figure(value, ",.1f") if row["fit"] else points(value) if row["figure"] in _SIGNED else percent(value)

    things = "items" if row["fit"] else "images"
    whom = f"all {things}" if row["attribute"] == EVERYONE else f"{things} with {group(row['attribute'], row['value'])}"
    return {
        "name": _NAMES.get(row["figure"], row["figure"]),
        "whom": f"{whom} for “{row['query']}”" if row["query"] else whom,
        "before_text": level(row["figure_before"]),
        "after_text": level(row["figure_after"]),
        "change_text": f"{difference(row['change'])} {'nats' if 'likelihood' in row['figure'] else 'points'}",
        "interval_text": f"{difference(row['ci_low'])} to {difference(row['ci_high'])}",
    }
