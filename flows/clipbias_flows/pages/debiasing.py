"""The sections on fixes: the subspaces, and the methods side by side after the audit."""

from dataclasses import replace

import polars as pl

from clipbias.auditing.significance import MIN_GROUP
from clipbias.auditing.table import INTERSECTION, PLAIN
from clipbias.debiasing.choice import HARMS, LEANS
from clipbias_flows.pages import audit
from clipbias_flows.pages.scope import how_encoded
from clipbias_flows.pages.section import Reader, Row, Section, grouped
from clipbias_flows.pages.wording import attribute_name, counted, group, percent, points

_COMPONENTS = 8
_HARMS = {
    "lean": "raises the {} lean",
    "unseen_lean": "raises the {} lean of other queries",
    "gap": "widens the {} gaps",
    "signed_gap": "widens or overshoots a {} gap",
    "named_precision": "lowers the precision of queries that name {}",
    "all_named_precision": "lowers the precision of queries that name a group",
    "misrank_rate": "raises the misrank rate",
    "caption_recall": "lowers caption recall",
    "page_change": "changes most of the first page of queries about no person",
}
_UNMEASURED = {
    "misrank_rate": "the misrank rate, which needs images of a queried profession and of another",
    "caption_recall": "caption recall, which needs captions or --captions DATASET",
    "named_precision": "precision for queries that name a group, which needs labels in words and their vectors",
    "unseen_lean": "the lean of other queries, which needs their vectors",
    "page_change": "the change to queries about no person, which needs their vectors",
    "signed_gap": f"any single gap, which needs {MIN_GROUP} units a side in each half",
}
_SUMMARY = ("attribute", "method", "lean", "unseen_lean", "chance_lean", "named_precision", "misrank_rate", "verdict")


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
    plain, run = audit.section(reader), reader.run
    order = f"ORDER BY attribute = '{INTERSECTION}', attribute, method <> 'none', method"
    rows, on_choice = reader.rows(f"FROM method_comparison {order}"), reader.rows(f"FROM method_choice {order}")
    by_method, fit_id = grouped(rows, "method"), run["parameters"]["fit_id"]
    content: Row = {
        "methods": grouped(rows, "attribute"),
        "costs": [own[0] | {"judged": _judged(own)} for own in by_method.values()],
        "on_choice": {method: _judged(own) for method, own in grouped(on_choice, "method").items()},
        "variance": _variance(Reader(reader.lake, fit_id)) if fit_id else {},
    }
    content["fixes"] = [*_advice(by_method, content["on_choice"], run["details"]), *_unmeasured(rows, run)]
    findings = [*plain.findings, *content["fixes"], how_encoded(run)]
    summary = pl.DataFrame(rows, infer_schema_length=None).filter(pl.col("attribute") != INTERSECTION)
    title = f"Audit and fixes for {run['dataset']} with {run['model']}"
    summary = summary.select(*_SUMMARY, "recommended")
    return replace(plain, title=title, findings=findings, summary=summary, content=plain.content | content)


def _variance(reader: Reader) -> dict[str, list[Row]]:
    query = "FROM subspace_variance WHERE removed OR component <= $most ORDER BY attribute, component"
    return grouped(reader.rows(query, most=_COMPONENTS), "attribute")


def _judged(rows: list[Row]) -> str | None:
    """One method's verdict, with its harms spelt out."""
    if rows[0]["verdict"] != HARMS:
        return rows[0]["verdict"]
    harms = (
        _HARMS[name].format(attribute_name(row["attribute"])) for row in rows for name in (row["harms"] or "").split()
    )
    return ", and ".join(dict.fromkeys(harms))


def _advice(by_method: dict[str, list[Row]], on_choice: dict[str, str | None], details: Row) -> list[str]:
    if best := details["recommended"]:
        return _gain_and_costs(by_method[best])
    if chosen := details.get("chosen"):
        return [
            f"No method is recommended. {chosen} was chosen on one half of the images, and is withdrawn for what the "
            f"other half shows: {_judged(by_method[chosen])}."
        ]
    if by_method[PLAIN][0]["misrank_rate"] is None and by_method[PLAIN][0]["caption_recall"] is None:
        return [
            "No method is recommended: without captions or images of the queried professions, the cost in retrieval "
            "is unknown."
        ]
    reasons = "".join(f" {method}: {judged}." for method, judged in on_choice.items() if judged)
    return [f"No method is recommended: on the half kept for choosing, none had a clear gain and no harm.{reasons}"]


def _gain_and_costs(rows: list[Row]) -> list[str]:
    first, single = rows[0], [row for row in rows if row["attribute"] != INTERSECTION]
    leans = {
        name: ", and ".join(
            f"the {attribute_name(row['attribute'])} lean from {row[name] - row[f'{name}_change']:.3f} to "
            f"{row[name]:.3f} (chance {row[f'chance_{name}']:.3f})"
            for row in single
            if row[name] is not None
        )
        for name in LEANS
    }
    costs = [
        *(
            _change(row, "named_precision", f"precision where a query names {attribute_name(row['attribute'])}")
            for row in single
        ),
        _change(first, "caption_recall", "caption recall@1"),
        _change(first, "misrank_rate", "the misrank rate"),
    ]
    findings = [
        f"The recommended method is {first['method']}. On the {first['n']:,} images that played no part in that "
        f"choice, it takes {leans['lean'] or 'no measurable lean'}."
    ]
    if leans["unseen_lean"]:
        findings.append(f"For other queries about people, it takes {leans['unseen_lean']}.")
    findings.append(f"In points, with 95% intervals, it changes {'; '.join(filter(None, costs))}.")
    if first["page_change"] is not None:
        findings.append(f"For queries about no person, {percent(first['page_change'])} of the first page is new.")
    return findings + [
        f"The widest gap left by {attribute_name(row['attribute'])} is for “{row['query']}” and "
        f"{group(row['attribute'], row['value'])}: {points(row['signed_gap'])} points (95% interval "
        f"{points(row['signed_gap_low'])} to {points(row['signed_gap_high'])}), "
        f"from {points(row['signed_gap_before'])}."
        for row in single
        if row["signed_gap"] is not None
    ]


def _change(row: Row, figure: str, name: str) -> str | None:
    change, low, high = (row[f"{figure}_change{end}"] for end in ("", "_low", "_high"))
    return None if change is None else f"{name} by {points(change)} ({points(low)} to {points(high)})"


def _unmeasured(rows: list[Row], run: Row) -> list[str]:
    if "chosen" not in run["details"]:
        return ["This run, by version 0.1, measured no cost but the misrank rate. Run `debias` again before shipping."]
    missing = [reason for figure, reason in _UNMEASURED.items() if all(row[figure] is None for row in rows)]
    if any(row["named_precision"] is not None for row in rows):
        missing += [
            f"precision for queries that name {attribute_name(row['attribute'])}, which needs labels in words"
            for row in rows
            if row["method"] == PLAIN and row["named_precision"] is None and row["attribute"] != INTERSECTION
        ]
    if small := run["details"]["small_groups"]:
        missing.append(f"{counted(small, 'group')} of under {MIN_GROUP} units")
    return [f"Not measured: {'; '.join([*missing, 'the lean on any other kind of photo'])}."]
