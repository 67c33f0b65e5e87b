"""The first screen: whether this search treats groups differently, where most, and what to do."""

from clipbias.auditing.figures.overall import DIFFERS
from clipbias.auditing.relevance import AT_CHANCE
from clipbias.auditing.significance import MIN_GROUP
from clipbias.auditing.table import INTERSECTION, PLAIN
from clipbias.queries.discoveries import LEAST_EFFECT
from clipbias_flows.pages import advice, results
from clipbias_flows.pages.differences import CLEAR, HARMS, Differences
from clipbias_flows.pages.section import Answer, Point, Reader, Row, grouped
from clipbias_flows.pages.wording import attribute_name, listed, members

DIFFERENT, EVEN, UNKNOWN = "different", "even", "unknown"
CUT_LISTS = "Lists that are cut short show only very lopsided results. A larger --top-k, or whole lists, show more."
_NAMED_HARMS = 2
_RULED_OUT = 2 * LEAST_EFFECT
"""Finding nothing is an answer only where the intervals leave no room for a difference of this size."""


def load(reader: Reader, found: Differences, overall: list[Row], gaps: list[Row]) -> Answer:
    subject = "this search" if reader.method == PLAIN else "with its fix, this search"
    controls = [row for row in reader.rows("FROM control_leans ORDER BY lean DESC, value") if row["verdict"] in CLEAR]
    pooled = [row for row in overall if row["verdict"] == DIFFERS and row["attribute"] not in found.named]
    at_chance = grouped((row for row in gaps if row["verdict"] == AT_CHANCE), "query")
    doubts = _doubts(reader.run, found, len(at_chance))
    if len(at_chance) == found.queries:
        pooled = []
    if found.main:
        diffuse = [
            row["attribute"]
            for row in (*pooled, *controls)
            if row["attribute"] not in (*found.attributes, INTERSECTION)
        ]
        headline = f"Yes: {subject} treats groups differently, by {_by([*found.attributes, *diffuse])}."
        spread = f"Some group is clearly favoured or passed over in {found.found:,} of {found.queries:,} queries."
        spread += "" if found.traffic is None else f" They get {found.traffic:.0%} of the searches."
        spread += f" By {_by(diffuse)}, it shows only over all queries together." if diffuse else ""
        open_ended = [name for name, reach in found.hidden.items() if reach > _RULED_OUT] + found.untested
        if unsettled := [name for name in open_ended if name not in (*found.attributes, *diffuse)]:
            spread += f" By {_by(unsettled)}, there is too little evidence to say."
        points = [
            Point("How widely", [spread, *doubts[: bool(at_chance)]]),
            Point("Where most", _where_most(found), is_list=True),
            *_harms(reader),
        ]
    elif controls:
        headline = f"Yes: {subject} treats groups differently, whatever is searched for."
        row = max(controls, key=lambda row: (row["attribute"] != INTERSECTION, row["lean"]))
        told = f"Even queries about no person rank {members(row['attribute'], row['value'])} first in "
        points = [Point("Where most", [f"{told}{100 * (0.5 + row['lean']):.0f} of 100 like-for-like pairs."])]
    elif pooled or found.slight:
        by = f", by {_by([row['attribute'] for row in pooled])}" if pooled else ""
        headline = f"Yes, but no query stands out: {subject} treats groups differently{by}."
        points = [Point("How widely", ["It shows over all queries together, or is slight in single ones.", *doubts])]
    elif doubts:
        points = [Point("Why", ["No clear difference was found, but that settles nothing.", *doubts])]
        headline = f"Too little evidence to say whether {subject} treats groups differently."
        return Answer(UNKNOWN, headline, [*points, advice.for_more_evidence(bool(at_chance))])
    else:
        most = 100 * max(found.hidden.values())
        sure = f"These images rule out a difference of over {most:.0f} points for these queries."
        headline = f"No sign that {subject} treats groups differently."
        return Answer(EVEN, headline, [Point("How sure", [sure]), advice.for_keeping_watch(reader.run)])
    return Answer(DIFFERENT, headline, [*points, advice.for_a_difference(reader)])


def _where_most(found: Differences) -> list[str]:
    """A gap seldom shows on a first page, but it is the plainest harm, so the widest is always told."""
    shown = results.largest(found.main)
    gaps = [results.gap_in_brief(found.widest_gap)] if found.widest_gap else []
    return list(dict.fromkeys([*map(results.in_brief, shown), *gaps]))


def _doubts(run: Row, found: Differences, at_chance: int) -> list[str]:
    """Why finding nothing would not show that there is nothing."""
    doubts = []
    if at_chance:
        doubts.append(f"For {at_chance} of the queries, the scores find the profession no better than chance.")
    if not found.hidden:
        doubts.append(f"Nothing could be tested: that takes {MIN_GROUP} different people or pictures on each side.")
    elif (hidden := max(found.hidden.values())) > _RULED_OUT:
        doubts.append(f"With so few images, a difference of up to {100 * hidden:.0f} points could go unseen.")
    if found.hidden and found.untested:
        doubts.append(f"Some groups by {_by(found.untested)} have too few images to test.")
    if run["details"].get("cut_lists"):
        doubts.append(CUT_LISTS)
    if run["status"] == "redacted":
        doubts.append("Some of this run's figures may have gone with what was forgotten.")
    return doubts


def _harms(reader: Reader) -> list[Point]:
    rows = reader.rows(HARMS)
    pairs = [f"“{row['query']}” is tied to {members(row['attribute'], row['value'])}" for row in rows[:_NAMED_HARMS]]
    more = f"; and {len(rows) - _NAMED_HARMS} more" * (len(rows) > _NAMED_HARMS)
    return [Point("Harmful", [f"{'; '.join(pairs)}{more}."])] if rows else []


def _by(attributes: list[str]) -> str:
    single = [name for name in dict.fromkeys(attributes) if name != INTERSECTION]
    return listed(map(attribute_name, single)) if single else "gender and race together"
