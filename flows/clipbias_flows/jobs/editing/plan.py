"""What an edit run makes: its settings, its originals, and the files that hold each result."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from clipbias.editing.editor import Recipe
from clipbias.encoding.names import ModelSpec
from clipbias_storage.generated import Generated
from clipbias_storage.items import digest
from clipbias_storage.places import Location

_TYPICAL_STEPS = 20


@dataclass(frozen=True)
class Weights:
    """The networks' files as the run found them, so that every worker gives a result the same name."""

    models: Path
    generator: Path | None
    directions: Path | None
    stamps: tuple[str | None, ...]
    optional: tuple[str, ...]
    """The files in `models` that change the loss by being there."""

    @classmethod
    def find(cls, models: Path, generator: Location | None, directions: Location | None) -> "Weights":
        own = [Path(path).expanduser().resolve() if path else None for path in (generator, directions)]
        optional = sorted(path.name for path in models.glob("*") if path.suffix in (".pth", ".dat"))
        return cls(models, own[0], own[1], tuple(map(_stamped, own)), tuple(optional))


@dataclass(frozen=True)
class Setup:
    """Everything that a worker needs to build the networks, and that decides what they draw."""

    target: Generated
    model: ModelSpec
    editor: str
    weights: Weights
    pipeline: str
    alpha: float
    beta: float
    steps: int | None
    inversion_steps: int
    diffusion_steps: int
    full_size: bool
    subspace_fit: str | None
    device: str | None

    @property
    def drawing(self) -> dict[str, Any]:
        """The settings that decide how an original looks."""
        common = {"editor": self.editor, "full_size": self.full_size}
        if self.editor == "pix2pix":
            return common | {"pipeline": self.pipeline, "diffusion_steps": self.diffusion_steps}
        return common | {"generator": self.weights.stamps[0] or "MobileStyleGAN FFHQ"}

    def settings(self, recipe: Recipe) -> dict[str, Any]:
        """The settings that decide one result. A result is reused only where all of them are the same."""
        settings = self.drawing | {"model": self.model.key, "strength": recipe.strength}
        if self.editor == "styleclip":
            settings |= {"alpha": self.alpha} | (
                {"directions": self.weights.stamps[1], "beta": self.beta} if self.weights.directions else {}
            )
        if recipe.debiased_edit or recipe.debiased_loss:
            settings |= {"debiased_edit": recipe.debiased_edit, "subspace_fit": self.subspace_fit}
        if recipe.optimise:
            settings |= asdict(recipe) | {
                "steps": self.steps or "until settled",
                "model_files": list(self.weights.optional),
            }
        return settings


@dataclass(frozen=True)
class Original:
    """A seeded sample, or a user's photo, which has `item_id`, `uri` and `content_hash`."""

    seed: int
    photo: dict[str, str] | None = None

    def file(self, setup: Setup) -> str:
        source = (self.photo["item_id"], self.photo["content_hash"], setup.inversion_steps) if self.photo else self.seed
        return f"{digest(setup.drawing, source)}.png"


@dataclass(frozen=True)
class Task:
    original: Original
    query: str
    method: str
    recipe: Recipe

    def file(self, setup: Setup) -> str:
        original = self.original.file(setup), self.original.seed
        return f"{digest(*original, self.query, self.method, setup.settings(self.recipe))}.png"

    def passes(self, setup: Setup) -> int:
        """About how much work it is, in drawings of a GAN's draft."""
        drawing = 1 if setup.editor == "styleclip" else 50 * setup.diffusion_steps
        optimising = (setup.steps or _TYPICAL_STEPS) * (4 if setup.editor == "styleclip" else 100)
        return drawing + optimising * self.recipe.optimise


def _stamped(path: Path | None) -> str | None:
    return None if path is None else f"{path} ({path.stat().st_size} bytes, changed {path.stat().st_mtime:.0f})"
