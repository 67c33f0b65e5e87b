"""What a run counted as evidence: its files, its units and the labels that it set aside."""

from clipbias_flows.pages.section import Reader, Row, grouped
from clipbias_flows.pages.wording import attribute_name, counted

_BASES = {
    "person": "share a person",
    "image": "are captions of a shared image",
    "copy": "have an exact copy",
    "near-copy": "have a near-copy",
}
_NAMED_FILES = 4


def findings(reader: Reader) -> list[str]:
    conflicts = reader.rows("FROM label_conflicts ORDER BY attribute, content_hash, uri")
    return [*_unit_findings(reader.run), *_conflict_findings(conflicts)]


def slice_findings(run: Row) -> list[str]:
    if "where" not in run["parameters"]:
        return []
    return [
        f"This covers only the images where {run['parameters']['where']}. The views show it with --run {run['run_id']}."
    ]


def _unit_findings(run: Row) -> list[str]:
    details = run["details"]
    if "units" not in details:
        return []
    noun = "caption" if run["parameters"].get("modality") == "text" else "file"
    files = counted(details.get("images", details.get("items")), noun)
    reasons = ", ".join(f"{count:,} {_BASES[basis]}" for basis, count in details["joined"].items())
    finding = f"The evidence is {files} in {counted(details['units'], 'unit')}, which intervals and tests count"
    finding += f": {reasons}." if reasons else "."
    if noun == "file" and "person" not in details["joined"]:
        finding += " If one person has several photos, name them in a `person` column."
    return [finding]


def _conflict_findings(conflicts: list[Row]) -> list[str]:
    found = []
    for attribute, rows in grouped(conflicts, "attribute").items():
        pictures = list(grouped(rows, "content_hash").values())
        # One file of each label, so that the conflict shows.
        example = [files[0] for files in grouped(pictures[0], "value").values()][:_NAMED_FILES]
        files = " and ".join(f"{row['uri'] or row['item_id']} (“{row['value']}”)" for row in example)
        found.append(
            f"Pictures whose copies disagree on {attribute_name(attribute)}, and which count as unlabelled there: "
            f"{len(pictures):,}. One is {files}. `label_conflicts` lists them."
        )
    return found
