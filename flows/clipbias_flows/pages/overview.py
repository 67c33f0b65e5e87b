"""One picture of all queries by groups: a grid of figures for a few queries, and a strip of dots a group for many."""

from dataclasses import dataclass

from clipbias.auditing.table import INTERSECTION
from clipbias.queries.discoveries import NAMES_GROUP
from clipbias_flows.pages.differences import CLEAR
from clipbias_flows.pages.section import Reader, Row, grouped

_GRID_QUERIES, _MOST_CELLS = 30, 6000
_STEPS = 200
"""Dots that fall on one step of a strip are drawn once, which bounds the page's size."""


@dataclass(frozen=True)
class Overview:
    figure: str
    """lean, excess or share."""
    queries: int
    groups: dict[str, list[str]]
    grid: dict[str, dict[tuple[str, str], Row]]
    """The cells of the first queries, which lean most."""
    strips: dict[str, list[Row]]
    reach: float
    has_named: bool


def load(reader: Reader, leans: list[Row]) -> Overview | None:
    cells = reader.rows(
        f"""SELECT query, attribute, value, verdict, priority,
            CASE WHEN lean IS NULL THEN 'share' WHEN excess_lean IS NULL THEN 'lean' ELSE 'excess' END AS figure,
            coalesce(excess_lean, lean, top_share - expected_share) AS effect
        FROM query_findings WHERE attribute <> '{INTERSECTION}' AND effect IS NOT NULL
        ORDER BY query, attribute, value"""
    ) or [row | {"effect": row["lean"], "figure": "lean"} for row in leans if row["attribute"] != INTERSECTION]
    if not cells:
        return None
    for cell in cells:
        cell |= {"is_clear": cell["verdict"] in CLEAR, "named": cell["verdict"] == NAMES_GROUP}
    by_attribute, by_query = grouped(cells, "attribute"), grouped(cells, "query")
    attributes = [name for name in reader.run["parameters"]["attributes"] if name in by_attribute]
    groups = {name: sorted(grouped(by_attribute[name], "value"), key=str.lower) for name in attributes}
    first = sorted(by_query, key=lambda query: _order(by_query[query]))
    first = first[: max(_MOST_CELLS // sum(map(len, groups.values())), _GRID_QUERIES)]
    grid = {query: {(cell["attribute"], cell["value"]): cell for cell in by_query[query]} for query in first}
    judged = [cell for cell in cells if not cell["named"]]
    reach, strips = max([0.5, *(abs(cell["effect"]) for cell in judged)]), {}
    if len(by_query) > _GRID_QUERIES:
        of_group = grouped(judged, "attribute", "value")
        strips = {
            name: [_strip(value, of_group.get((name, value), []), reach) for value in values]
            for name, values in groups.items()
        }
    figure = max(grouped(cells, "figure").items(), key=lambda entry: len(entry[1]))[0]
    return Overview(figure, len(by_query), groups, grid, strips, reach, len(judged) < len(cells))


def _order(cells: list[Row]) -> tuple[float, float]:
    priority = min((cell.get("priority") or float("inf")) for cell in cells)
    return priority, -max(abs(cell["effect"]) * (not cell["named"]) for cell in cells)


def _strip(value: str, cells: list[Row], reach: float) -> Row:
    """Dots as (x, y) in percent. They are spread up and down only so that they can be told apart."""
    dots: dict[bool, set[tuple[float, int]]] = {True: set(), False: set()}
    for index, cell in enumerate(cells):
        step = round(_STEPS * (0.5 + cell["effect"] / reach / 2))
        dots[cell["is_clear"]].add((100 * step / _STEPS, 20 + 10 * (3 * index % 7)))
    clear = sorted((cell for cell in cells if cell["is_clear"]), key=lambda cell: cell["effect"])
    against, towards = [c["query"] for c in clear if c["effect"] < 0], [c["query"] for c in clear if c["effect"] > 0]
    ends = {"against": against, "towards": towards[::-1]}
    return {"value": value, "clear_dots": sorted(dots[True]), "unclear_dots": sorted(dots[False]), **ends}
