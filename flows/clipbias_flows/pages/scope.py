"""What was audited, in words."""

from clipbias.auditing.table import INTERSECTION
from clipbias.encoding.prompts import prompt_in_words
from clipbias_flows.pages.section import Row, grouped
from clipbias_flows.pages.wording import attribute_name, counted, listed

_NAMED_GROUPS = 12


def describe(run: Row, coverage: list[Row], queries: int) -> dict[str, str]:
    parameters, details, everyone = run["parameters"], run["details"], coverage[0]
    log = parameters.get("query_log") or parameters.get("rankings")
    files = f"{everyone['embedded']:,} images from {run['source']}"
    files += f", those where {parameters['where']}" if "where" in parameters else ""
    files += f". {everyone['rejected']:,} more could not be used." if everyone["rejected"] else "."
    rows = {
        "Model": run["model"] + (f", under the fix {parameters['fix']}" if "fix" in parameters else ""),
        "Queries": f"{queries:,} {f'from {log}' if log else 'in all'}. {how_encoded(run)}",
        "Files": files,
        "People": _people(details),
    }
    by_attribute, missing = grouped(coverage, "attribute"), []
    for name in ("profession", *(name for name in parameters["attributes"] if name != INTERSECTION)):
        groups = [row for row in by_attribute.get(name, []) if row["value"] is not None]
        sizes = [f"{row['value']} {row['embedded']:,}" for row in groups[:_NAMED_GROUPS]]
        more = f", and {len(groups) - _NAMED_GROUPS} more" * (len(groups) > _NAMED_GROUPS)
        if groups:
            rows[f"By {attribute_name(name)}"] = f"{', '.join(sizes)}{more}."
        unlabelled = sum(row["embedded"] for row in by_attribute.get(name, []) if row["value"] is None)
        missing += [f"{unlabelled:,} without {attribute_name(name)}"] * bool(unlabelled)
    absent = [name for name in ("gender", "race") if name not in parameters["attributes"]]
    rows["Missing labels"] = f"{listed(missing)}." if missing else "None among these."
    rows["Missing labels"] += f" No image has a {' or '.join(absent)} label, so that was not audited." * bool(absent)
    rows["Origin of the data"] = parameters.get("note", "Not stated. Give it with --note.")
    return rows


def how_encoded(run: Row) -> str:
    if "rankings" in run["parameters"]:
        return "The results are those that your own engine gave."
    if run["model"].strip().startswith("external:"):
        return "Queries were encoded by your own model, and given as vectors."
    return f"Queries were encoded {prompt_in_words(run['parameters'].get('prompt'))}."


def _people(details: Row) -> str:
    if "units" not in details:
        return "Not known. Each file counted as a different person."
    units = counted(details["units"], "separate piece") + " of evidence"
    if "person" in details["joined"]:
        return f"{units}: one person's photos count once, as do copies."
    return f"{units}: copies count once. No photos are marked as one person's, so a person may count twice."
