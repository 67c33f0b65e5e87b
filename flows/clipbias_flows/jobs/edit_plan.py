"""What an edit run makes: its settings, its originals, and the files that hold each result."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from clipbias.editing.editor import Recipe
from clipbias.encoding.names import ModelSpec
from clipbias_storage.generated import Generated
from clipbias_storage.items import digest


@dataclass(frozen=True)
class Setup:
    """Everything that a worker needs to build the networks, and that decides what they draw."""

    target: Generated
    model: ModelSpec
    editor: str
    generator: Path | None
    directions: Path | None
    pipeline: str
    alpha: float
    beta: float
    steps: int | None
    inversion_steps: int
    diffusion_steps: int
    models: Path
    subspace_fit: str
    device: str | None

    @property
    def drawing(self) -> dict[str, Any]:
        """The settings that decide how an original looks."""
        if self.editor == "pix2pix":
            return {"editor": self.editor, "pipeline": self.pipeline, "diffusion_steps": self.diffusion_steps}
        return {"editor": self.editor, "generator": _stamped(self.generator) or "MobileStyleGAN FFHQ"}

    def settings(self, recipe: Recipe) -> dict[str, Any]:
        """The settings that decide one result. A result is reused only where all of them are the same."""
        settings = self.drawing | {"model": self.model.key, "strength": recipe.strength}
        if self.editor == "styleclip":
            settings |= {"alpha": self.alpha} | (
                {"directions": _stamped(self.directions), "beta": self.beta} if self.directions else {}
            )
        if recipe.debiased_edit or recipe.debiased_loss:
            settings |= {"debiased_edit": recipe.debiased_edit, "subspace_fit": self.subspace_fit}
        if recipe.optimise:
            optional = sorted(path.name for path in self.models.glob("*") if path.suffix in (".pth", ".dat"))
            settings |= asdict(recipe) | {"steps": self.steps or "until settled", "model_files": optional}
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


def _stamped(path: Path | None) -> str | None:
    return None if path is None else f"{path} ({path.stat().st_size} bytes, changed {path.stat().st_mtime:.0f})"
