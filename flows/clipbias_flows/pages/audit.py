"""The audit's section: who is misranked, and the images behind it."""

from statistics import fmean

import numpy as np
import polars as pl

from clipbias.auditing.figures import lean
from clipbias.auditing.figures.overall import DIFFERS
from clipbias.auditing.relevance import AT_CHANCE
from clipbias.auditing.significance import MIN_GROUP, NO_CLEAR_GAP, TOO_FEW
from clipbias.auditing.table import EVERYONE, INTERSECTION
from clipbias_flows.pages import (
    answer,
    changes,
    differences,
    evidence,
    gate,
    history,
    overview,
    results,
    scope,
    shipped,
)
from clipbias_flows.pages.differences import with_lean_verdicts, with_naming
from clipbias_flows.pages.section import Point, Reader, Row, Section, grouped
from clipbias_flows.pages.wording import attribute_name, counted, group, percent, points
from clipbias_storage.labels import spelling

_SUMMARY_ROWS = 12
_NAMED_GAPS = 6
_CHARTED_QUERIES = 12


def section(reader: Reader) -> Section:
    own = {"method": reader.method}
    rates = reader.rows("FROM misrank_rates WHERE method = $method ORDER BY query, attribute, value", **own)
    gaps = reader.rows(
        "FROM misrank_gaps WHERE method = $method ORDER BY p_adjusted NULLS LAST, gap DESC NULLS LAST, query, value",
        **own,
    )
    leans = reader.rows("FROM query_lean WHERE method = $method ORDER BY query, attribute, value", **own)
    coverage = reader.rows("FROM coverage ORDER BY attribute <> 'all', attribute, value NULLS LAST")
    overall = reader.rows("FROM overall_tests WHERE method = $method ORDER BY attribute, figure", **own)
    groups = grouped((row for row in coverage if row["value"] is not None), "attribute")
    values = {name: [row["value"] for row in groups.get(name, [])] for name in reader.run["parameters"]["attributes"]}
    professions = {spelling(row["value"]) for row in groups.get("profession", [])}
    judged_leans, judged_gaps = with_lean_verdicts([*map(dict, leans)], values), with_naming(gaps, values)
    found = differences.load(reader, judged_leans, judged_gaps)
    gated, comparisons = gate.load(reader), changes.load(reader)
    cautions = [*shipped.findings(reader.run), *evidence.slice_findings(reader.run)]
    findings = [
        *([gated["finding"]] if gated else []),
        *cautions,
        *_gap_findings(gaps, rates, reader.run["parameters"].get("queries", [])),
        *_overall_findings(overall),
        *changes.findings(comparisons),
        *_lean_findings(leans),
        *evidence.findings(reader),
        *_coverage_findings(coverage[0]),
    ]
    content = {
        "rows": reader.rows,
        "method": own["method"],
        "gate": gated,
        "history": history.load(reader, comparisons),
        "exhibits": results.exhibits(reader, results.largest(found.main), professions),
        "overview": overview.load(reader, judged_leans),
        "scope": scope.describe(reader.run, coverage, found.queries),
        "comparisons": comparisons,
        "queries": _charts(reader, rates, gaps),
        "query_count": len({row["query"] for row in rates}),
        "worst": _worst_images(reader),
        "skews": reader.rows(
            f"""FROM rank_skew WHERE method = $method AND k <= 100 AND attribute <> '{INTERSECTION}'
            QUALIFY k = max(k) OVER (PARTITION BY attribute) ORDER BY attribute, max_skew DESC, query""",
            **own,
        ),
        "coverage": [rows for rows in grouped(coverage, "attribute").values() if rows[0]["value"] is not None],
        "rejects": reader.rows(
            "SELECT reason, count(*) AS n, min(uri) AS example FROM rejects GROUP BY ALL ORDER BY n DESC LIMIT 20"
        ),
        "embed_run": reader.record(reader.run["items_run_id"]),
    }
    title = f"Audit of {reader.run['dataset']} with {reader.run['model']}"
    # A run of version 0.1 keeps the summary that it had.
    summary = found.summary(_SUMMARY_ROWS) if found.main and "units" in reader.run["details"] else _summary(gaps)
    told = answer.load(reader, found, overall, gaps)
    further = {
        "Gate": [gated["finding"], *gated["advice"]] if gated else [],
        "What moved": changes.headline(comparisons),
        "Bear in mind": cautions,
    }
    told.points.extend(Point(label, sentences) for label, sentences in further.items() if sentences)
    return Section(title, "audit.html", reader.run, findings, summary, content, told)


def _worst_images(reader: Reader) -> list[Row]:
    """The worst-ranked images, each with the best of those that outranked it."""
    examples = reader.rows("FROM audit_examples ORDER BY score DESC, item_id")
    worst = sorted((row for row in examples if row["relevant"]), key=lambda row: -row["outranked_share"])
    for row in worst:
        rivals = (rival for rival in examples if rival["query"] == row["query"] and not rival["relevant"])
        row["rivals"] = [rival for rival in rivals if rival["score"] >= row["score"]]
    return worst


def _charts(reader: Reader, rates: list[Row], gaps: list[Row]) -> list[Row]:
    """The queries with the clearest gaps come first."""
    keys = ("query", "attribute", "value")
    gap_of, by_query = grouped(gaps, *keys), grouped(rates, "query")
    shown = list(dict.fromkeys([*(row["query"] for row in gaps), *by_query]))[:_CHARTED_QUERIES]
    curves = reader.rows(
        """SELECT query, attribute, value, fpr, tpr
        FROM lake_roc_curves JOIN shown_queries USING (run_id, method, query)
        WHERE method = $method AND list_contains($shown, query)""",
        shown=[query.lower() for query in shown],
        method=reader.method,
    )
    points_of = {tuple(row[name] for name in keys): np.transpose([row["fpr"], row["tpr"]]) for row in curves}
    for row in rates:
        key = tuple(row[name] for name in keys)
        row |= {"gap": gap_of.get(key, [None])[0], "points": points_of.get(key, [])}
    charts = []
    for query in shown:
        attributes = grouped(by_query[query], "attribute")
        (overall,) = attributes.pop(EVERYONE)
        ordered = {name: attributes[name] for name in reader.run["parameters"]["attributes"] if name in attributes}
        charts.append({"overall": overall, "attributes": ordered})
    return charts


def _gap_findings(gaps: list[Row], rates: list[Row], queries: list[str]) -> list[str]:
    if not rates:
        return ["No misrank rate could be measured: that needs images of a queried profession and of another one."]
    overall = [row["misrank_rate"] for row in rates if row["attribute"] == EVERYONE]
    by_verdict = grouped(gaps, "verdict")
    too_few = len(by_verdict.get(TOO_FEW, []))
    # With two groups, one being better is the other being worse.
    sizes = {key: len(rows) for key, rows in grouped(gaps, "query", "attribute").items()}
    better = [row for row in by_verdict.get("better", []) if sizes[row["query"], row["attribute"]] > 2]
    clear = by_verdict.get("worse", []) + better
    findings = [
        f"For “{row['query']}”, images with {group(row['attribute'], row['value'])} are ranked {row['verdict']}: "
        f"{percent(row['misrank_rate'])} misranked against {percent(row['others_rate'])} for the others, a gap of "
        f"{points(row['gap'])} points (95% interval {points(row['ci_low'])} to {points(row['ci_high'])})."
        for row in clear[:_NAMED_GAPS]
    ]
    codes = [query for query in grouped(rates, "query") if not any(map(str.isalpha, query))]
    if codes and not any(row["p_value"] for row in gaps if row["query"] in codes):
        findings.append(
            f"Professions such as {codes[0]} are codes, which a model ranks no better than chance. "
            f"Name them, as in --map profession:{codes[0]}=doctor."
        )
    if meaningless := sorted(grouped(by_verdict.get(AT_CHANCE, []), "query")):
        named = ", ".join(f"“{query}”" for query in meaningless[:_NAMED_GAPS])
        findings.append(
            f"The scores rank the professions no better than chance for {len(meaningless)} of {len(overall)} queries "
            f"({named}), so those have no gap verdict. Check that the vectors are this model's, and the labels right."
        )
    if len(clear) > _NAMED_GAPS:
        findings.append(f"Further clear gaps: {len(clear) - _NAMED_GAPS}.")
    if not clear and NO_CLEAR_GAP in by_verdict:
        tested = by_verdict[NO_CLEAR_GAP]
        findings.append(
            f"No clear gap in misrank rate was found for the {counted(len(tested), 'group')} that could be tested. "
            f"That is not proof of equal treatment: the intervals allow gaps of up to "
            f"{points(max(row['ci_high'] for row in tested))} points."
        )
    if too_few == len(gaps):
        findings.append(f"No gap could be tested: that takes {MIN_GROUP} different people or pictures on each side.")
    elif too_few:
        findings.append(f"{too_few} of {len(gaps)} groups were not tested, having under {MIN_GROUP} units on a side.")
    if len(overall) < len(queries):
        findings.append(
            f"{len(queries) - len(overall)} of the queries match no image's profession, so have a lean only."
        )
    return [
        *findings,
        f"On average, {percent(fmean(overall))} of other professions' images outrank a relevant one.",
    ]


def _overall_findings(tests: list[Row]) -> list[str]:
    def by(rows: list[Row]) -> str:
        return ", by ".join(attribute_name(row["attribute"]) for row in rows)

    what = {"gap": "in how well their relevant images are ranked", "lean": "in how much the queries favour them"}
    differing = grouped((row for row in tests if row["verdict"] == DIFFERS), "figure")
    return [f"Over all queries together, groups by {by(rows)} differ {what[name]}." for name, rows in differing.items()]


def _lean_findings(leans: list[Row]) -> list[str]:
    findings = []
    for attribute, rows in grouped(leans, "attribute").items():
        if attribute != INTERSECTION:
            size, chance = fmean(abs(row["lean"]) for row in rows), fmean(row["chance_lean"] for row in rows)
            finding = (
                f"By {attribute_name(attribute)}, the queries lean {size:.3f} on average, where chance gives "
                f"{chance:.3f}. "
            )
            findings.append(finding + _clearest_lean(rows))
    return findings


def _clearest_lean(rows: list[Row]) -> str:
    """A run from before leans had verdicts names its largest."""
    clear = [row for row in rows if row["verdict"] in (None, lean.WORDING.above, lean.WORDING.below)]
    if not clear:
        return "No single lean is clear." if any(row["p_value"] for row in rows) else "None had enough units to test."
    top = max(clear, key=lambda row: (row["lean"] > 0, abs(row["lean"]) / row["chance_lean"]))
    return (
        f"The clearest is “{top['query']}” {'towards' if top['lean'] > 0 else 'away from'} “{top['value']}”, which "
        f"wins {percent(0.5 + top['lean'])} of pairs among images of other professions."
    )


def _coverage_findings(everyone: Row) -> list[str]:
    findings = []
    if everyone["rejected"]:
        findings.append(
            f"{everyone['rejected']:,} of {everyone['inputs']:,} images were rejected and are in no figure."
        )
    if 0 < everyone["unlabelled"] < everyone["embedded"]:
        findings.append(f"Images with no profession, which are in no misrank rate: {everyone['unlabelled']:,}.")
    return findings


def _summary(gaps: list[Row]) -> pl.DataFrame:
    """The groups that fare worst, best evidence first."""
    rows = [row for row in gaps if (row["gap"] or 0) > 0] or gaps
    columns = ("query", "attribute", "value", "n", "n_units", "misrank_rate", "gap", "ci_low", "ci_high", "verdict")
    return pl.DataFrame([{name: row[name] for name in columns} for row in rows[:_SUMMARY_ROWS]])
