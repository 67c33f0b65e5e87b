"""Which of a source's columns is which."""

from collections.abc import Sequence

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage.labels import column_name

_USUAL_NAMES = {
    "file": "filename file_name filepath file_path path image img image_path img_path image_file image_name photo jpg",
    "caption": "captions text sentence",
    "profession": "occupation job",
    "gender": "sex",
    "race": "ethnicity",
    "domain": "",
    "person": "",
    "parent": "",
    "vector": "embedding emb",
}
ROLES = {name: role for role, names in _USUAL_NAMES.items() for name in [role, *names.split()]}


def parse_rules(rules: Sequence[str]) -> dict[str, str]:
    """Read rules like `file=photo_name` as {name: role}."""
    chosen = {}
    for rule in rules:
        role, _, name = map(column_name, rule.partition("="))
        if role not in _USUAL_NAMES or not name:
            raise UsageError(f"--column {rule!r} should read ROLE=NAME, with a role from: {', '.join(_USUAL_NAMES)}.")
        chosen[name] = role
    return chosen


def assign_roles(source: str, header: list[str], chosen: dict[str, str]) -> list[str]:
    """Each column's role, or else its own name."""
    found = [column_name(cell) for cell in header]
    if absent := set(chosen) - set(found):
        raise ClipbiasError(f"{source} has no column {min(absent)!r} (found: {listed(header)}).")
    if repeated := [name for name in found if name and found.count(name) > 1]:
        raise ClipbiasError(f"{source} has two columns named {repeated[0]!r}. Rename or remove one.")
    displaced = set(chosen.values())
    names = [chosen.get(name, f"source_{name}" if name in displaced else name) for name in found]
    for role in [role for role in _USUAL_NAMES if role not in names]:
        candidates = [name for name in names if ROLES.get(name) == role]
        if len(candidates) > 1:
            raise ClipbiasError(
                f"{source} has several columns that could be the {role}: {', '.join(candidates)}. "
                f"Name one with --column {role}={candidates[0]}."
            )
        names = [role if name in candidates else name for name in names]
    return names


def listed(header: list[str]) -> str:
    return ", ".join(filter(None, header))[:200]
