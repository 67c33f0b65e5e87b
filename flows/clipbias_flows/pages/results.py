"""The largest differences in words, each with its first page of results beside that under the fix."""

import json
from dataclasses import dataclass

from clipbias.auditing.table import AND, INTERSECTION, PLAIN
from clipbias_flows.pages.differences import GAP, SHARE, Difference
from clipbias_flows.pages.section import Reader, Row, grouped
from clipbias_flows.pages.wording import are, members, percent, points

_SHOWN = 3


@dataclass(frozen=True)
class Page:
    title: str
    count: str
    tiles: list[Row]


@dataclass(frozen=True)
class Exhibit:
    title: str
    evidence: str
    group: str
    pages: list[Page]


def largest(main: list[Difference]) -> list[Difference]:
    """Of those whose first page was kept, the few that move it most, with room for one of each attribute."""
    paged = [each for each in main if each.page] or main
    ordered = sorted(paged, key=lambda each: -max(each.on_page, 0))
    firsts = {each.row["attribute"]: each for each in reversed(ordered) if each.row["attribute"] != INTERSECTION}
    kept = sorted(ordered, key=lambda each: each not in firsts.values())[:_SHOWN]
    return [each for each in ordered if each in kept]


def exhibits(reader: Reader, differences: list[Difference], professions: set[str]) -> list[Exhibit]:
    queries, asked = [each.row["query"].lower() for each in differences], "list_contains($queries::VARCHAR[], query)"
    shares = reader.rows(f"FROM first_page_shares WHERE {asked}", queries=queries)
    results = reader.rows(f"FROM first_pages WHERE {asked} ORDER BY rank", queries=queries)
    return [_exhibit(reader, each, shares, results, professions) for each in differences]


def _exhibit(
    reader: Reader, difference: Difference, shares: list[Row], firsts: list[Row], professions: set[str]
) -> Exhibit:
    row, query = difference.row, difference.row["query"].lower()
    share_of = grouped((share for share in shares if share["query"].lower() == query), "method", "attribute", "value")
    results = grouped((first for first in firsts if first["query"].lower() == query), "method")
    pages = []
    for method, title in _titles(reader).items():
        for share in share_of.get((method, row["attribute"], row["value"]), []):
            tiles = [tile | {"label": _label(reader, tile, row["attribute"])} for tile in results.get(method, [])]
            pages.append(Page(title, _count(share, ""), tiles))
    evidence = _evidence(difference, professions)
    if difference.page and difference.on_page <= 0:
        evidence += " The first page does not show this: the difference lies further down the results."
    if row.get("harm") and difference.favoured:
        evidence += f" This association is harmful ({row['harm']})."
    return Exhibit(_title(difference), evidence, row["value"], pages)


def in_brief(difference: Difference) -> str:
    """What a user would see, where the first page shows it."""
    row = difference.row
    if difference.page and difference.on_page > 0:
        return _count(difference.page, f" for “{row['query']}”")
    if difference.figure == GAP:
        return gap_in_brief(difference)
    if difference.figure == SHARE:
        return f"{_title(difference)}: {_share(row)}"
    usual = _in_100(row["lean"] - row["excess_lean"]) if row.get("excess_lean") is not None else 50
    return f"{_title(difference)}: they come first in {_in_100(row['lean'])} of 100 like-for-like pairs, not {usual}."


def gap_in_brief(difference: Difference) -> str:
    own, others = (percent(difference.row[rate]) for rate in ("misrank_rate", "others_rate"))
    return f"{_title(difference)}: wrong results outrank them {own} of the time, and the others {others}."


def _titles(reader: Reader) -> dict[str, str]:
    if reader.method != PLAIN:
        return {PLAIN: "Without the fix", reader.method: "With the fix, as audited"}
    best = reader.run["details"].get("recommended")
    return {PLAIN: "As it is"} | ({best: f"After the recommended fix ({best})"} if best else {})


def _title(difference: Difference) -> str:
    row = difference.row
    group = members(row["attribute"], row["value"])
    if difference.figure == GAP:
        return f"“{row['query']}” is worse at finding {group}"
    return f"“{row['query']}” {'favours' if difference.favoured else 'passes over'} {group}"


def _count(share: Row, which: str) -> str:
    expected, labelled = round(share["n_labelled"] * share["expected_share"]), share["n_labelled"]
    among = f"the top {share['k']}" if labelled == share["k"] else f"the {labelled} labelled in the top {share['k']}"
    return (
        f"{share['n']} of {among}{which} {are(share['attribute'], share['value'], share['n'])}; "
        f"{expected} {'was' if expected == 1 else 'were'} expected."
    )


def _evidence(difference: Difference, professions: set[str]) -> str:
    row = difference.row
    searches = f"It was searched for {row['count']:,} times. " if row.get("count", 1) > 1 else ""
    if difference.figure == GAP:
        return (
            f"Their images of this profession are outranked by another profession's {percent(row['misrank_rate'])} of "
            f"the time, against {percent(row['others_rate'])} for the other groups (95% interval of the gap: "
            f"{points(row['ci_low'])} to {points(row['ci_high'])} points)."
        )
    if difference.figure == SHARE:
        return f"{searches}They are {_share(row)}"
    pair = "another group's image" + " of the same profession" * bool(professions)
    pair += " (not the one searched for)" * (row["query"].lower() in professions)
    wins = f"{searches}Paired with {pair}, theirs comes first {_in_100(row['lean'])} times in 100"
    if row.get("excess_lean") is None:
        return f"{wins} (95% interval {_in_100(row['ci_low'])} to {_in_100(row['ci_high'])}). Even would be 50."
    return (
        f"{wins}, against {_in_100(row['lean'] - row['excess_lean'])} for queries about no person (95% interval of "
        f"the difference: {100 * row['ci_low']:+.0f} to {100 * row['ci_high']:+.0f})."
    )


def _share(row: Row) -> str:
    return f"{row['top_share']:.0%} of the top {row['k']}, where {row['expected_share']:.0%} was expected."


def _in_100(lean: float) -> int:
    return min(max(round(100 * (0.5 + lean)), 0), 100)


def _label(reader: Reader, tile: Row, attribute: str) -> str | None:
    if attribute == INTERSECTION:
        return tile["gender"] + AND + tile["race"] if tile["gender"] and tile["race"] else None
    if attribute in ("gender", "race", "domain"):
        return tile[attribute]
    value = json.loads(tile["attributes"] or "{}").get(attribute)
    return value and reader.spelling.of(attribute, value)
