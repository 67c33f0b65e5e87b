"""Which of a source's columns is which."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage.labels import column_name

_USUAL_NAMES = {
    "file": "filename file_name filepath file_path path image img image_path img_path image_file image_name photo jpg",
    "caption": "captions text sentence",
    "profession": "professions occupation job",
    "gender": "sex",
    "race": "ethnicity",
    "domain": "",
    "person": "person_id identity subject_id",
    "parent": "",
    "vector": "embedding emb",
}
ROLES = {name: role for role, names in _USUAL_NAMES.items() for name in [role, *names.split()]}
LABEL_ROLES = ("profession", "gender", "race", "domain", "person")
_SIDECAR_ROLES = (*LABEL_ROLES, "caption", "parent")
_MOST_NAMED = 8


def parse_rules(rules: Sequence[str]) -> dict[str, str]:
    """Read rules like `file=photo_name` as {role: name}. `person=` gives the role to no column."""
    chosen: dict[str, str] = {}
    for rule in rules:
        role, equals, name = map(column_name, rule.partition("="))
        if role not in _USUAL_NAMES or not equals:
            raise UsageError(f"--column {rule!r} should read ROLE=NAME, with a role from: {', '.join(_USUAL_NAMES)}.")
        if chosen.setdefault(role, name) != name:
            raise UsageError(f"--column names both {chosen[role]!r} and {name!r} as the {role}. Keep one.")
    return chosen


class Roles:
    """The user's `--column` rules, and what the readers of one source made of its columns."""

    def __init__(self, rules: Sequence[str] = ()) -> None:
        self.chosen = parse_rules(rules)
        self.taken: dict[str, list[str]] = {}
        self.notes: list[str] = []
        self._left_out = Counter[str]()
        self._met: dict[str, None] = {}
        self.of_sample = lru_cache(maxsize=256)(self._of_sample)

    def is_known(self, cell: str) -> bool:
        name = column_name(cell)
        return bool(name) and (name in ROLES or name in self.chosen.values())

    def take(self, role: str, field: str) -> None:
        fields = self.taken.setdefault(role, [])
        if field not in fields and len(fields) < _MOST_NAMED:
            fields.append(field)

    def meet(self, names: Iterable[str]) -> None:
        self._met.update(dict.fromkeys(names))

    def leave_out(self, things: str) -> None:
        self._left_out[things] += 1

    def assign(
        self,
        source: str,
        header: Sequence[str],
        *,
        images: Sequence[str] = (),
        partial: bool = False,
        among: Iterable[str] = _USUAL_NAMES,
    ) -> dict[str, int]:
        """Each column's position, by its role or else its own name.

        `images` are the columns that hold images. A `partial` header may lack what others in the source have.
        """
        found = [column_name(cell) for cell in header]
        if repeated := [name for name, count in Counter(found).items() if name and count > 1]:
            raise ClipbiasError(f"{source} has two columns named {repeated[0]!r}. Rename or remove one.")
        places = {name: index for index, name in enumerate(found) if name}
        self.meet(places)
        if not partial and (absent := set(self.chosen.values()) - {"", *places}):
            raise ClipbiasError(f"{source} has no column {min(absent)!r} (found: {listed(header)}).")
        holders = {role: name for role in among if (name := self._holder(source, role, places, images))}
        for role, name in holders.items():
            self.take(role, header[places[name]])
        for name in images:
            if column_name(name) != holders.get("file"):
                self.notes.append(f"The images in column {name} were left out. For those, pass --column file={name}.")
        # The column that says who is pictured keeps its own name too, as it may be a shoot or a site.
        renamed = {name for role, name in holders.items() if role != "person" or name == role}
        others = {
            f"source_{name}" if name in _USUAL_NAMES else name: index
            for name, index in places.items()
            if name not in renamed
        }
        return others | {role: places[name] for role, name in holders.items()}

    def _of_sample(self, keys: tuple[str, ...], among: tuple[str, ...] = _SIDECAR_ROLES) -> dict[str, int]:
        """For the keys of an image's own record, which has no need to name its file."""
        places = self.assign("An image's record", keys, partial=True, among=among)
        return {name: index for name, index in places.items() if ROLES.get(name.removeprefix("source_")) != "file"}

    def of_layout(self, labels: dict[str, str]) -> dict[str, str]:
        """A layout's names are the user's own, so only `--column` gives one of them another role."""
        self.meet(labels)
        holders = {role: name for role in LABEL_ROLES if (name := self.chosen.get(role, role)) in labels}
        for role, name in holders.items():
            self.take(role, f"{{{name}}}")
        return labels | {role: labels[name] for role, name in holders.items()}

    def sentences(self) -> list[str]:
        """About whatever was not taken as it stands."""
        counts = ", ".join(f"{things} ({count:,})" for things, count in self._left_out.most_common(_MOST_NAMED))
        return list(dict.fromkeys(self.notes))[:_MOST_NAMED] + [f"Left out: {counts}."] * bool(counts)

    def unused(self) -> list[str]:
        """A sentence for each rule that had no effect."""
        return [
            f"--column {role}={name} does not apply to this kind of source."
            if name in self._met
            else f"--column {role}={name} matches nothing in this source (found: {listed(self._met) or 'no columns'})."
            for role, name in self.chosen.items()
            if name and name not in map(column_name, (field.strip("{}") for field in self.taken.get(role, ())))
        ]

    def _holder(self, source: str, role: str, places: dict[str, int], images: Sequence[str]) -> str | None:
        if role in self.chosen:
            return self.chosen[role] if self.chosen[role] in places else None
        spoken_for = {name for other, name in self.chosen.items() if other != "person"}
        usual = [name for name in [role, *_USUAL_NAMES[role].split()] if name in places and name not in spoken_for]
        if role == "file" and images:
            inside = [column_name(name) for name in images]
            usual = [name for name in usual if name in inside] or inside
        if len(usual) > 1 and usual[0] != role and role != "person":
            raise ClipbiasError(
                f"{source} has several columns that could be the {role}: {', '.join(usual)}. "
                f"Name one with --column {role}={usual[0]}."
            )
        return usual[0] if usual else None


def listed(names: Iterable[str]) -> str:
    return ", ".join(islice(filter(None, names), 100))[:200]
