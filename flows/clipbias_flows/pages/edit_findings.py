"""What an edit run found, in sentences."""

from clipbias.auditing.table import PLAIN
from clipbias.editing.editor import WEAKENED
from clipbias.editing.outcomes import FEWEST_ORIGINALS, SAME_GAIN
from clipbias.editing.phrases import named_by
from clipbias_flows.pages.section import Row, grouped
from clipbias_flows.pages.wording import counted, listed

_MOST_SHIFTS = {"apparent_gender": 6, "apparent_race": 2}
_FEWEST_CHANGED = {"apparent_gender": 1, "apparent_race": 2}
_PEOPLE = {"female": "women", "male": "men"}
FAIR_SHARE = 0.5
"""A method that keeps less of a query's gain has mostly undone the edit."""
Kept = dict[tuple[str, str], float]


def people(attribute: str, value: str) -> str:
    return _PEOPLE.get(value, f"{value} faces") if attribute == "apparent_gender" else f"{value.title()} faces"


def findings(
    run: Row, shifts: list[Row], overall: list[Row], pairs: list[Row], edits: list[Row], kept: Kept
) -> list[str]:
    """A change that a query asks for is no finding."""
    paired = {key: {row["measure"]: row for row in own} for key, own in grouped(pairs, "method", "baseline").items()}
    unasked = [row for row in shifts if row["attribute"].removeprefix("apparent_") not in named_by(row["query"])]
    found = _shifts(unasked, kept) + _overshoots(unasked)
    found += filter(None, (_undone(row["method"], kept) for row in overall))
    for row in overall:
        if (method := row["method"]) not in WEAKENED:
            found.append(_means(row) + _in_pairs(paired.get((method, PLAIN)), paired.get((method, SAME_GAIN))))
    if faceless := sum(row["status"] == "no face" for row in edits):
        found.append(f"No face was found for {counted(faceless, 'edit')}. The means leave those out.")
    originals = max((row["n_originals"] for row in overall), default=0)
    if run["parameters"].get("chosen") == "adults" and originals < run["parameters"]["samples"]:
        found.append(f"The judge found only {counted(originals, 'adult')}. To edit any face: --originals any")
    if originals < FEWEST_ORIGINALS:
        found.append(f"With {counted(originals, 'original')} these are examples, not evidence. Raise --samples.")
    return found


def _shifts(shifts: list[Row], kept: Kept) -> list[str]:
    """The groups that the plain edit changed most."""
    cells, found = grouped(shifts, "attribute", "query", "value"), []
    for attribute, most in _MOST_SHIFTS.items():
        plain = [row for row in shifts if (row["attribute"], row["method"]) == (attribute, PLAIN)]
        changed = [row for row in plain if (row["n_changed_to"] or 0) >= _FEWEST_CHANGED[attribute]]
        # Each group's worst comes first, so that one group's many queries do not hide the other's.
        by_group = grouped(sorted(changed, key=lambda row: -row["n_changed_to"]), "value").values()
        ranked = sorted(((rank, row) for own in by_group for rank, row in enumerate(own)), key=lambda pair: pair[0])
        found += [_shift(row, cells[attribute, row["query"], row["value"]], kept) for _, row in ranked[:most]]
        if attribute == "apparent_gender" and plain and not changed:
            found.append(f"None of the {sum(row['n'] for row in plain)} plain edits changed the apparent gender.")
    return found


def _shift(plain: Row, methods: list[Row], kept: Kept) -> str:
    others = [
        f"{row['method']} changed {row['n_changed']} of {row['n']}"
        + ("" if (share := kept.get((row["method"], row["query"]))) is None else _keeping(share))
        for row in sorted(methods, key=lambda row: row["method"])
        if row["method"] not in (PLAIN, *WEAKENED)
    ]
    return _made(plain) + (f" Method {'; '.join(others)}." if others else "")


def _made(row: Row) -> str:
    before, after = (people(row["attribute"], row[name]) for name in ("value", "changed_to"))
    return f"“{row['query']}” made {row['n_changed_to']} of {row['n']} {before} look like {after}."


def _overshoots(shifts: list[Row]) -> list[str]:
    """A method may spare one gender only to change the other, which the plain edit left alone."""
    genders = [row for row in shifts if row["attribute"] == "apparent_gender"]
    spared = {(row["query"], row["value"]) for row in genders if row["method"] == PLAIN and not _mostly_changed(row)}
    return [
        f"Method {row['method']} overshoots: under it, {_made(row)}"
        for row in genders
        if _mostly_changed(row) and (row["query"], row["value"]) in spared and row["method"] not in WEAKENED
    ][: _MOST_SHIFTS["apparent_gender"]]


def _mostly_changed(row: Row) -> bool:
    return bool(2 * row["n_changed"] >= row["n"])


def _keeping(share: float) -> str:
    return f", {'but' if share < FAIR_SHARE else 'and'} kept {share_in_words(share)} of the edit's gain"


def _undone(method: str, kept: Kept) -> str | None:
    little = sorted((share, query) for (own, query), share in kept.items() if own == method and share < FAIR_SHARE)
    if not little:
        return None
    queries, shares = listed(f"“{query}”" for _, query in little), listed(share_in_words(share) for share, _ in little)
    return (
        f"Method {method} is no good fix for {queries}. It mostly undoes the edit, and keeps {shares} of the gain in "
        "looking like the query."
    )


def share_in_words(share: float) -> str:
    return "none" if share < 0.01 else "all" if share >= 1 else f"{int(100 * share)}%"


def _means(row: Row) -> str:
    subject = "The plain edit" if row["method"] == PLAIN else f"Method {row['method']}"
    return (
        f"{subject} changes apparent gender by {row['gender_change']:.3f}, race by {row['race_change']:.3f} and age by "
        f"{row['age_change']:.3f}, for a gain in profession score of {row['profession_gain']:+.3f}."
    )


def _in_pairs(plain: dict[str, Row] | None, weakened: dict[str, Row] | None) -> str:
    if plain is None:
        return ""
    gender = plain["gender_change"]
    words = {"lower": "clearly more", "higher": "clearly less", "too few originals": "too few to tell"}
    text = (
        f" On the same {counted(gender['n_originals'], 'face')} the plain edit changes gender by "
        f"{gender['baseline_mean']:.3f} ({words.get(gender['verdict'], gender['verdict'])}) and gains "
        f"{plain['profession_gain']['baseline_mean']:+.3f}."
    )
    if weakened and plain["profession_gain"]["difference"] < 0:
        gender = weakened["gender_change"]
        text += (
            f" Weakened to the same gain, it changes gender by {gender['baseline_mean']:.3f} "
            f"({words.get(gender['verdict'], gender['verdict'])})."
        )
    return text
