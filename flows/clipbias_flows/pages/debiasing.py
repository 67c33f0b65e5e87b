"""The sections on mitigations: the subspaces, and the methods side by side after the audit."""

import polars as pl

from clipbias.debiasing.comparison import MAX_COST, helps
from clipbias_flows.pages import audit
from clipbias_flows.pages.section import Reader, Row, Section, grouped
from clipbias_flows.pages.wording import attribute_name, counted, percent, points

_COMPONENTS = 8


def subspace_section(reader: Reader) -> Section:
    variance = _variance(reader)
    findings = []
    for attribute, rows in variance.items():
        removed = [row["explained_variance_ratio"] for row in rows if row["removed"]]
        findings.append(
            f"For {attribute_name(attribute)}, the first component explains {percent(removed[0])} of the words' "
            f"variance. Debiasing removes {counted(len(removed), 'component')}, {percent(sum(removed))} in all."
        )
    title = f"Bias subspaces of {reader.run['model']}"
    return Section(title, "subspace.html", reader.run, findings, pl.DataFrame(), {"variance": variance})


def section(reader: Reader) -> Section:
    plain = audit.section(reader)
    rows = reader.rows("FROM method_comparison ORDER BY attribute, method <> 'none', method")
    content = {
        "methods": grouped(rows, "attribute"),
        "variance": _variance(Reader(reader.lake, reader.run["parameters"]["fit_id"])),
    }
    columns = ("attribute", "method", "lean", "chance_lean", "gap", "max_skew", "misrank_rate", "recommended")
    title = f"Audit and fixes for {reader.run['dataset']} with {reader.run['model']}"
    findings = [*plain.findings, *_findings([row for row in rows if row["recommended"]], rows)]
    return Section(
        title, "debias.html", reader.run, findings, pl.DataFrame(rows).select(columns), plain.content | content
    )


def _variance(reader: Reader) -> dict[str, list[Row]]:
    query = "FROM subspace_variance WHERE removed OR component <= $most ORDER BY attribute, component"
    return grouped(reader.rows(query, most=_COMPONENTS), "attribute")


def _findings(best: list[Row], rows: list[Row]) -> list[str]:
    if rows[0]["misrank_rate"] is None:
        return [
            "No method is recommended: without images of the queried professions, the cost in retrieval is unknown."
        ]
    if not best:
        return [
            "No method is recommended: on the half of the images kept for choosing, none clearly lowered a lean while "
            f"raising the misrank rate by {100 * MAX_COST:.1f} points or less."
        ]
    first = best[0]
    leans = ", and ".join(
        f"the {attribute_name(row['attribute'])} lean from {row['lean'] - row['lean_change']:.3f} to {row['lean']:.3f} "
        f"(chance {row['chance_lean']:.3f})"
        for row in best
        if row["lean"] is not None
    )
    findings = [
        f"The recommended method is {first['method']}. On the {first['n']:,} images that played no part "
        f"in that choice, it takes {leans or 'no measurable lean'}. "
        f"The misrank rate changes by {points(first['misrank_rate_change'])} points "
        f"(95% interval {points(first['misrank_rate_change_low'])} to {points(first['misrank_rate_change_high'])})."
    ]
    if not helps(best):
        findings.append("Those images do not confirm a clear gain at a small cost. Gather more before relying on it.")
    return findings
