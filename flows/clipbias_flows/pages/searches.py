"""What an audit says of the search as it is really run: how queries were encoded, and which of a log's are biased."""

from dataclasses import replace

import polars as pl

from clipbias.auditing.figures.lean import WORDING
from clipbias.auditing.significance import ALPHA, MIN_GROUP
from clipbias.auditing.table import INTERSECTION
from clipbias.queries.excess import MIN_CONTROLS
from clipbias_flows.pages import audit
from clipbias_flows.pages.answer import CUT_LISTS
from clipbias_flows.pages.differences import HARMS, MAIN_FINDING
from clipbias_flows.pages.scope import how_encoded
from clipbias_flows.pages.section import Reader, Row, Section
from clipbias_flows.pages.wording import group, listed, members, percent

_NAMED_FINDINGS, _NAMED_HARMS, _SUMMARY_ROWS, _PAGE_ROWS = 5, 8, 12, 100
_SUMMARY = (
    "priority",
    "query",
    "count",
    "attribute",
    "value",
    "lean",
    "excess_lean",
    "top_share",
    "expected_share",
    "harm",
)
_NOTES = {
    "cut_lists": "Lists that lack some labelled images, and so have top shares and skew but no lean or misrank rate",
    "unknown_files": "Files in the rankings that the dataset lacks, which count as unlabelled results",
    "queries_without_results": "Queries left out, having no vector and no results",
    "unscored_professions": "Professions that have no misrank rate, for want of a query vector or a whole ranking",
    "unknown_professions": "Queries whose `profession` is that of no image",
    "unrated_queries": "Queries with a profession that were searched too seldom to get a misrank rate",
}


def section(reader: Reader) -> Section:
    plain, details = audit.section(reader), reader.run["details"]
    notes = [f"{note}: {details[name]:,}." for name, note in _NOTES.items() if details.get(name)]
    notes.append(how_encoded(reader.run))
    if "queries_screened" not in details:
        return replace(plain, findings=[*plain.findings, *notes])
    (counts,) = reader.rows(
        """SELECT count(DISTINCT query) AS queries, count(DISTINCT query) FILTER (names_group) AS named,
            count(DISTINCT query) FILTER (priority IS NOT NULL) AS biased, count(p_value) AS tested,
            count(DISTINCT query) FILTER (verdict = 'favoured' AND harm IS NOT NULL) AS harmful,
            max(count) > 1 AS has_traffic
        FROM query_findings"""
    )
    found = reader.rows(f"FROM query_findings {MAIN_FINDING} LIMIT {_PAGE_ROWS}")
    harms = reader.rows(f"{HARMS} LIMIT {_PAGE_ROWS}")
    controls = reader.rows("FROM control_leans ORDER BY attribute, lean DESC")
    own = [
        _headline(counts, details),
        *(_sentence(row, counts["has_traffic"]) for row in found[:_NAMED_FINDINGS]),
        *_harm_findings(harms, counts["harmful"]),
        *([f"Queries set aside for the attribute that they name: {counts['named']:,}."] if counts["named"] else []),
        *_control_findings(controls, details),
    ]
    gate = int(bool(plain.content["gate"]))
    summary = pl.DataFrame([{name: row[name] for name in _SUMMARY} for row in found[:_SUMMARY_ROWS]])
    named = reader.rows(
        f"""SELECT query, list(DISTINCT attribute ORDER BY attribute) AS attributes FROM query_findings
        WHERE names_group AND attribute <> '{INTERSECTION}'
        GROUP BY query ORDER BY max(count) DESC, query LIMIT {_PAGE_ROWS}"""
    )
    return replace(
        plain,
        findings=[*plain.findings[:gate], *own, *plain.findings[gate:], *notes],
        summary=summary.select(column for column in summary if column.count()) if found else plain.summary,
        content=plain.content
        | {"control_findings": _control_findings(controls, details)}
        | {"logged": found, "harms": harms, "controls": controls, "named": named, "counts": counts},
    )


def _headline(counts: Row, details: Row) -> str:
    least = details["least_effect"]
    if not counts["tested"]:
        return f"No query could be tested: that takes {MIN_GROUP} people or pictures on each side."
    if not counts["biased"] and details.get("cut_lists"):
        return f"None of the {counts['queries']:,} queries clearly favours a group. {CUT_LISTS}"
    if not counts["biased"]:
        return f"None of the {counts['queries']:,} queries clearly leans by more than {least}. Few images can hide one."
    order = "size and traffic" if counts["has_traffic"] else "size"
    return (
        f"{counts['biased']:,} of {counts['queries']:,} queries lean by more than {least}, with at most {ALPHA:.0%} of "
        f"the findings expected to be false. `query_findings` has them all, by {order}."
    )


def _sentence(row: Row, has_traffic: bool) -> str:
    searches = f" ({row['count']:,} searches)" if has_traffic else ""
    figures = [
        f"{name} {row[column]:+.2f}"
        for column, name in (("lean", "lean"), ("excess_lean", "beyond the controls"))
        if row[column] is not None
    ]
    if row["top_share"] is not None:
        figures.append(
            f"{percent(row['top_share'])} of the first {row['k']} against {percent(row['expected_share'])} expected"
        )
    return (
        f"“{row['query']}”{searches} {'favours' if row['verdict'] == WORDING.above else 'disfavours'} "
        f"{group(row['attribute'], row['value'])}: {', '.join(figures)}."
        + (" This association is harmful." if row["harm"] and row["verdict"] == WORDING.above else "")
    )


def _harm_findings(harms: list[Row], count: int) -> list[str]:
    pairs = ", ".join(f"“{row['query']}” with {group(row['attribute'], row['value'])}" for row in harms[:_NAMED_HARMS])
    return [f"Harmful associations: {pairs}{f', and {count - _NAMED_HARMS} more' * (count > _NAMED_HARMS)}."] * bool(
        harms
    )


def _control_findings(controls: list[Row], details: Row) -> list[str]:
    if not controls and details.get("cut_lists", 0) < details["queries_screened"]:
        return [
            f"Under {MIN_CONTROLS} control queries could be scored, so a lean here may be the photos' doing and not "
            "the query's. Add the control queries to your file."
        ]
    clear = [row for row in controls if row["verdict"] in WORDING[:2] and row["attribute"] != INTERSECTION]
    parts = [f"{100 * row['lean']:+.0f} points for {members(row['attribute'], row['value'])}" for row in clear]
    if not parts:
        return []
    return [
        f"Some groups' photos score higher or lower for everything: {details['controls']} queries about no person "
        f"lean {listed(parts)}. Users get that too, but it is in no query's finding."
    ]
