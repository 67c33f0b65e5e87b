"""The clear differences that an audit found, whichever figure shows them, with the largest first."""

from dataclasses import dataclass
from statistics import fmean

import polars as pl

from clipbias.auditing.figures.lean import WORDING
from clipbias.auditing.formulas import Z
from clipbias.auditing.relevance import AT_CHANCE
from clipbias.auditing.significance import MIN_GROUP, holm, two_sided_p
from clipbias.auditing.table import INTERSECTION
from clipbias.queries.discoveries import LEAST_EFFECT, NAMES_GROUP
from clipbias.queries.naming import named_attributes, naming_words
from clipbias_flows.pages.section import Reader, Row, grouped

LEAN, GAP, SHARE = "lean", "gap", "top share"
CLEAR = (WORDING.above, WORDING.below, "worse", "better")
MAIN_FINDING = "QUALIFY priority = min(priority) OVER (PARTITION BY query) ORDER BY priority"
"""Keeps each query's first row of `query_findings`."""
HARMS = f"FROM query_findings WHERE harm IS NOT NULL AND verdict = '{WORDING.above}' {MAIN_FINDING}"
MOST_READ = 100
"""How many of a log's queries a report takes up, in the order of their priority."""


@dataclass(frozen=True)
class Difference:
    figure: str
    row: Row
    """Of `query_lean`, `misrank_gaps` or `query_findings`."""
    page: Row | None
    """The group's row of `first_page_shares`, where the run kept that page."""

    @property
    def favoured(self) -> bool:
        return self.row["verdict"] in (WORDING.above, "better")

    @property
    def size(self) -> float:
        return self.row["top_share"] - self.row["expected_share"] if self.figure == SHARE else self.row[self.figure]

    @property
    def on_page(self) -> int:
        """By how many results the first page is off, in the direction of this difference."""
        if not self.page:
            return 0
        surplus = self.page["n"] - round(self.page["n_labelled"] * self.page["expected_share"])
        return surplus if self.favoured else -surplus


@dataclass(frozen=True)
class Differences:
    main: list[Difference]
    """Each query's largest."""
    widest_gap: Difference | None
    attributes: list[str]
    """Those that any difference is by."""
    found: int
    queries: int
    traffic: float | None
    """The share of a log's searches that are for a query with a difference."""
    slight: bool
    """Whether some are clear, but under the least effect."""
    hidden: dict[str, float]
    """For each attribute that could be tested, the largest difference that the intervals allow."""
    untested: list[str]
    """The attributes with a group that no query could be tested on."""
    named: set[str]
    """The attributes that a rated query asks for, which a test of all queries together would hold against it."""

    def summary(self, most: int) -> pl.DataFrame:
        about, judged = ("query", "attribute", "value"), ("ci_low", "ci_high", "verdict")
        return pl.DataFrame(
            {name: each.row[name] for name in about}
            | {"figure": each.figure, "size": each.size}
            | {name: each.row[name] for name in judged}
            for each in self.main[:most]
        )


def with_lean_verdicts(leans: list[Row], values: dict[str, list[str]]) -> list[Row]:
    """A query that names a group is right to lean. A run of version 0.1 has only intervals, so is judged from those."""
    unjudged = [row for row in leans if row["verdict"] is None and min(row["n"], row["n_others"]) >= MIN_GROUP]
    p_values = [two_sided_p(2 * Z * row["lean"] / max(row["ci_high"] - row["ci_low"], 1e-9)) for row in unjudged]
    for row, p_value, adjusted in zip(unjudged, p_values, holm(p_values) if p_values else (), strict=True):
        clear = WORDING.above if row["lean"] > 0 else WORDING.below
        row |= {"p_value": p_value, "verdict": clear if adjusted <= WORDING.alpha else WORDING.neither}
    return with_naming(leans, values)


def with_naming(rows: list[Row], values: dict[str, list[str]]) -> list[Row]:
    queries = list(grouped(rows, "query"))
    named = dict(zip(queries, named_attributes(queries, naming_words(values)), strict=True))
    aside = {"verdict": NAMES_GROUP, "p_value": None}
    return [row | aside if row["attribute"] in named[row["query"]] else row for row in rows]


def all_at_chance(leans: list[Row], gaps: list[Row]) -> bool:
    """Then the vectors or the queries are most likely wrong, and how these scores lean says nothing of the search."""
    at_chance = {row["query"] for row in gaps if row["verdict"] == AT_CHANCE}
    return bool(at_chance) and at_chance >= {row["query"] for row in leans}


def load(reader: Reader, leans: list[Row], gaps: list[Row]) -> Differences:
    """A log's findings come first, in their own order. Others go by how far they move the first page."""
    shares = reader.rows("FROM first_page_shares WHERE method = $method", method=reader.method)
    pages = {key: rows[0] for key, rows in grouped(shares, "query", "attribute", "value").items()}

    def difference(figure: str, row: Row) -> Difference:
        return Difference(figure, row, pages.get((row["query"], row["attribute"], row["value"])))

    named = {row["attribute"] for row in (*leans, *gaps) if row["verdict"] == NAMES_GROUP}
    # A log's queries are judged beyond the controls, and must not be judged again without them.
    asked = "SELECT DISTINCT query FROM query_findings JOIN audited_queries USING (query)"
    screened = {row["query"] for row in reader.rows(asked)}
    leans = [] if all_at_chance(leans, gaps) else leans
    leans = [row for row in leans if row["query"] not in screened]
    rated = [difference(LEAN, row) for row in leans if row["verdict"] in CLEAR]
    rated += [difference(GAP, row) for row in gaps if row["verdict"] == "worse"]
    large = sorted((each for each in rated if each.figure == GAP or abs(each.size) >= LEAST_EFFECT), key=_importance)
    logged = reader.rows(f"FROM query_findings {MAIN_FINDING} LIMIT {MOST_READ}")
    main: dict[str, Difference] = {}
    for each in [*(difference(SHARE if row["lean"] is None else LEAN, row) for row in logged), *large]:
        main.setdefault(each.row["query"], each)

    groups = reader.rows(
        """SELECT attribute, value, count(p_value) AS tested, count(priority) AS found,
            max(greatest(abs(ci_low - even), abs(ci_high - even))) FILTER (p_value IS NOT NULL) AS reach
        FROM (SELECT *, if(lean IS NULL, expected_share, 0) AS even FROM query_findings WHERE NOT names_group)
        GROUP BY ALL"""
    )
    for (attribute, value), rows in grouped([*leans, *gaps], "attribute", "value").items():
        reaches = [max(-row["ci_low"], row["ci_high"]) for row in rows if row["p_value"] is not None]
        if any(row["verdict"] != NAMES_GROUP for row in rows):
            reach = max(reaches, default=None)
            groups.append({"attribute": attribute, "value": value, "tested": len(reaches), "found": 0, "reach": reach})
    single = grouped((row for row in groups if row["attribute"] != INTERSECTION), "attribute", "value")
    tested = grouped((row for rows in single.values() for row in rows if row["tested"]), "attribute")
    untested = {attribute for (attribute, _), rows in single.items() if not any(row["tested"] for row in rows)}
    by = {each.row["attribute"] for each in large} | {row["attribute"] for row in groups if row["found"]}
    flagged = reader.rows("SELECT query, count, count(priority) AS found FROM query_findings GROUP BY ALL")
    affected = {row["query"] for row in flagged if row["found"]} | set(main)
    searches = sum(row["count"] for row in flagged)
    order = reader.run["parameters"]["attributes"]
    return Differences(
        list(main.values()),
        max((each for each in rated if each.figure == GAP), key=lambda each: each.row["ci_low"], default=None),
        [name for name in order if name in by and (name != INTERSECTION or not by & {"gender", "race"})],
        len(affected),
        len({row["query"] for row in (*flagged, *leans, *gaps)}),
        sum(row["count"] for row in flagged if row["query"] in affected) / searches
        if searches > len(flagged)
        else None,
        bool(rated),
        {name: max(row["reach"] for row in tested[name]) for name in order if name in tested},
        [name for name in order if name in untested],
        named,
    )


def _importance(each: Difference) -> tuple[bool, int, bool, float, str, str]:
    """A pair of attributes comes last, as it mostly repeats one of them. Of two mirrored rows, the favoured is told."""
    row = each.row
    surely = round(abs(fmean([row["ci_low"], row["ci_high"]])) - (row["ci_high"] - row["ci_low"]) / 2, 6)
    return (
        row["attribute"] == INTERSECTION,
        -max(each.on_page, 0),
        not each.favoured,
        -surely,
        row["query"],
        row["value"],
    )
