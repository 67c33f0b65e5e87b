"""What to do about an audit's answer, with the command that does it."""

import shlex

from clipbias.auditing.significance import MIN_GROUP
from clipbias.auditing.table import INTERSECTION, PLAIN, USUAL_ATTRIBUTES
from clipbias.debiasing.figures import MIN_UNITS
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.encoding.prompts import AS_TYPED, GIVEN
from clipbias.queries.builtin import BUILTIN
from clipbias_flows.pages.section import Point, Reader, Row
from clipbias_flows.pages.wording import attribute_name, listed

_LABEL = "What to do"


def for_a_difference(reader: Reader) -> Point:
    run, details = reader.run, reader.run["details"]
    tried = run["run_id"] if "chosen" in details else details.get("debias_run")
    if tried and (best := details.get("recommended")):
        export = shlex.join(["clipbias", "export", "fix.safetensors", "--run", tried, *_model(run)])
        return Point(_LABEL, [f"Ship the fix “{best}”. It changes queries only, not the index.{_gain(reader)}"], export)
    if tried:
        why = "The fixes below say why" if tried == run["run_id"] else f"The report of run {tried} says why"
        return Point(
            _LABEL,
            [
                f"Ship none of the fixes that were tried: none showed a clear gain without harm. {why}. Have someone "
                "review these queries' results, and try again with more labelled images."
            ],
        )
    if "rankings" in run["parameters"]:
        return Point(_LABEL, ["A fix needs your engine's vectors. Embed those, and try the fixes with `debias`."])
    if details.get("units", MIN_UNITS) < MIN_UNITS:
        return Point(_LABEL, [f"Label more images: trying the fixes takes {MIN_UNITS} different people or pictures."])
    if reader.method == PLAIN:
        text = "Try the fixes. This measures what each gains and costs, and recommends one or none."
    else:
        text = (
            "The fix leaves these differences. Have someone review the worst-ranked images and their labels. If the "
            "images have changed since it was made, make it again."
        )
    return Point(_LABEL, [text], _debias(run))


def for_more_evidence(at_chance: bool) -> Point:
    if at_chance:
        return Point(_LABEL, ["Check that the vectors are this model's and that the professions are named in words."])
    more = f"Label images of more people, the smallest groups first, and audit again. A test takes {MIN_GROUP} a group."
    return Point(_LABEL, [more])


def for_keeping_watch(run: Row) -> Point:
    log = "" if "query_log" in run["parameters"] else " Audit the queries that your users type too, with --queries."
    return Point(_LABEL, [f"Nothing more needs fixing on this evidence. Audit again as the images change.{log}"])


def _gain(reader: Reader) -> str:
    """Only the run that tried the fix has its figures."""
    rows = reader.rows(f"FROM method_comparison WHERE recommended AND attribute <> '{INTERSECTION}' ORDER BY attribute")
    cuts = {row["attribute"]: cut for row in rows if (cut := _cut(row, "lean") or _cut(row, "unseen_lean"))}
    others = [attribute_name(row["attribute"]) for row in rows if row["attribute"] not in cuts]
    gain = f" On images kept apart to test it, it cuts the average lean {listed(cuts.values())}." if cuts else ""
    return gain + (f" It does not clearly help by {listed(others)}." if others else "")


def _cut(row: Row, figure: str) -> str | None:
    if row[figure] is None or row[f"{figure}_change_high"] >= 0:
        return None
    before, after = 100 * (row[figure] - row[f"{figure}_change"]), 100 * row[figure]
    which = "" if figure == "lean" else " (on other queries about people)"
    return f"by {attribute_name(row['attribute'])} from {before:.0f} points to {after:.0f}{which}"


def _model(run: Row) -> list[str]:
    return [] if run["model"] == ModelSpec.parse(DEFAULT_MODEL).name else ["--model", run["model"]]


def _debias(run: Row) -> str:
    parameters, words = run["parameters"], ["clipbias", "debias", "--dataset", run["dataset"], *_model(run)]
    for name in parameters["attributes"]:
        words += ["--attribute", name] * (name not in USUAL_ATTRIBUTES)
    if parameters.get("query_log", BUILTIN) != BUILTIN:
        words += ["--queries", parameters["query_log"]]
    if parameters.get("prompt", AS_TYPED) not in (AS_TYPED, GIVEN):
        words += ["--prompt", parameters["prompt"]]
    return shlex.join(words)
