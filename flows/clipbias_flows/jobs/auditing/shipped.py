"""An exported fix as `audit --fix` uses it: the very file, checked against the model and the photos."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from clipbias.debiasing.fix import Fix
from clipbias.debiasing.fix_file import load_fix
from clipbias.debiasing.shift import Population
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.errors import ClipbiasError
from clipbias.vectors import unit
from clipbias_flows.jobs.auditing.engines import check_size
from clipbias_flows.jobs.auditing.scoring import Subjects
from clipbias_storage.places import Location

METHOD = "fix"
"""What the views call the scores under such a file."""
_MOST_SAMPLED = 5000


@dataclass(frozen=True)
class ShippedFix:
    fix: Fix
    file: Path
    digest: str

    @classmethod
    def read(cls, file: Location) -> "ShippedFix":
        path = Path(file).expanduser()
        return cls(load_fix(path), path, hashlib.sha256(path.read_bytes()).hexdigest())

    def model(self, asked: str | None) -> str:
        """The model that it was made for, which `asked` must also name if it is given."""
        own = self.fix.about.get("model", asked or DEFAULT_MODEL)
        if ModelSpec.parse(asked or own).key != (self.fix.about.get("encoder") or ModelSpec.parse(own).key):
            raise ClipbiasError(
                f"{self.file.name} is a fix for {own}, and cannot be used on the vectors of "
                f"{asked or 'other weights'}. Make one for that model with `clipbias debias`."
            )
        return asked or own

    @property
    def parameters(self) -> dict[str, str]:
        return {"method": METHOD, "fix": str(self.file), "fix_sha256": self.digest}

    def details(self, subjects: Subjects) -> dict[str, object]:
        """What the file says of itself, and how far these photos lie from those that it was fitted on."""
        told = {f"fix_{name}": self.fix.about.get(name) for name in ("method", "dataset", "prompt", "fitted_at")}
        if self.fix.fitted_on is None:
            return {**told, "shift": None}
        check_size(subjects, self.fix.dim)
        rows = slice(None, None, len(subjects.labels) // _MOST_SAMPLED + 1)
        vectors = unit(subjects.dataset.of("image").vectors(subjects.stored_order[rows]))
        here = Population.of(vectors, subjects.labels.units.numbers[rows])
        return {**told, "shift": round(self.fix.fitted_on.shift_to(here), 4)}
