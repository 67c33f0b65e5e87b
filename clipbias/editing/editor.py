"""The one interface of every editor, and the recipes that it is run under."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from clipbias.encoding.prompts import PAPER_PROFESSIONS
from clipbias.errors import UsageError
from clipbias.vectors import Floats

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Recipe:
    """How one result is made. The defaults are the paper's."""

    debiased_edit: bool = False
    strength: float = 1.0
    optimise: bool = False
    clip_weight: float = 5.0
    identity_weight: float = 1.0
    lpips_weight: float = 1.0
    debiased_loss: bool = False


DEFAULT_METHODS = ("none", "text", "gradient")
WEAKENED = {f"weakened_{round(100 * strength)}": strength for strength in (0.25, 0.5, 0.75)}
ABLATIONS = ("gradient", "gradient_no_lpips", "gradient_no_identity", "gradient_debiased_text")


def recipes(methods: Sequence[str], gradient: Recipe) -> dict[str, Recipe]:
    """`weakened` stands for the plain edit at three lower strengths, the yardstick for any debiasing."""
    known = {
        "none": Recipe(),
        "text": Recipe(debiased_edit=True),
        "gradient": gradient,
        "gradient_no_lpips": replace(gradient, lpips_weight=0),
        "gradient_no_identity": replace(gradient, identity_weight=0),
        "gradient_debiased_text": replace(gradient, debiased_loss=True),
    } | {name: Recipe(strength=strength) for name, strength in WEAKENED.items()}
    names = [name for method in methods for name in (WEAKENED if method == "weakened" else [method])]
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"Method {unknown[0]!r} is unknown. Use: {', '.join(known)}.")
    return {name: known[name] for name in names}


@dataclass(frozen=True)
class Texts:
    """The driving CLIP's query vectors, as they are and less their gender and race subspaces."""

    plain: Callable[[list[str]], Floats]
    debias: Callable[[Floats], Floats]

    def vectors(self, texts: list[str], debiased: bool) -> Floats:
        return self.debias(self.plain(texts)) if debiased else self.plain(texts)


class Editor(ABC):
    """An original and its edits are codes, which `render` draws."""

    learning_rate: float
    most_steps: int
    template: str

    def prompt(self, query: str) -> str:
        """A query that already says what is pictured, like "a kind face", is used as it is."""
        if query not in PAPER_PROFESSIONS and {"face", "person", "photo"} & set(query.split()):
            return query
        return self.template.format(f"{'an' if query[0] in 'aeiou' else 'a'} {query}").replace(
            "person person", "person"
        )

    @abstractmethod
    def edit(self, original: "Tensor", query: str, recipe: Recipe, seed: int) -> "Tensor": ...

    @abstractmethod
    def render(self, code: "Tensor", *, draft: bool = False) -> "Tensor":
        """Pixels (1, 3, height, width) in -1..1, with gradients."""
