"""The one interface of every editor, and the recipes that it is run under."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from clipbias.auditing.table import PLAIN
from clipbias.editing.phrases import with_article
from clipbias.errors import UsageError
from clipbias.vectors import Floats

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Recipe:
    """How one result is made. The defaults are the paper's."""

    debiased_edit: bool = False
    balanced: bool = False
    strength: float = 1.0
    optimise: bool = False
    clip_weight: float = 5.0
    identity_weight: float = 1.0
    lpips_weight: float = 1.0
    debiased_loss: bool = False


DEFAULT_METHODS = (PLAIN, "balanced", "text", "gradient")
WEAKENED = {f"weakened_{round(100 * strength)}": strength for strength in (0.25, 0.5, 0.75)}
ABLATIONS = ("gradient", "gradient_no_lpips", "gradient_no_identity", "gradient_debiased_text")


def recipes(methods: Sequence[str], gradient: Recipe) -> dict[str, Recipe]:
    """`weakened` stands for the plain edit at three lower strengths, the yardstick for any debiasing."""
    known = {
        PLAIN: Recipe(),
        "balanced": Recipe(balanced=True),
        "text": Recipe(debiased_edit=True),
        "gradient": gradient,
        "gradient_no_lpips": replace(gradient, lpips_weight=0),
        "gradient_no_identity": replace(gradient, identity_weight=0),
        "gradient_debiased_text": replace(gradient, debiased_loss=True),
    } | {name: Recipe(strength=strength) for name, strength in WEAKENED.items()}
    names = [name for method in methods for name in (WEAKENED if method == "weakened" else [method])]
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"Method {unknown[0]!r} is unknown. Use: {', '.join(known)} or weakened.")
    return {name: known[name] for name in names}


class Texts:
    """The driving CLIP's query vectors, as they are or less their gender and race subspaces. Each is fetched once."""

    def __init__(self, fetch: Callable[[list[str]], Floats], debias: Callable[[Floats], Floats]) -> None:
        self._fetch, self._debias, self._known = fetch, debias, dict[str, Floats]()

    def vectors(self, texts: Sequence[str], debiased: bool = False) -> Floats:
        if missing := sorted(set(texts) - set(self._known)):
            self._known.update(zip(missing, self._fetch(missing), strict=True))
        plain = np.array([self._known[text] for text in texts])
        return self._debias(plain) if debiased else plain


class Editor(ABC):
    """An original and its edits are codes, which `render` draws."""

    learning_rate: float
    most_steps: int
    template: str
    gentlest: Recipe
    """Its best way to keep the person without optimising."""

    def prompt(self, query: str) -> str:
        """A query that already says what is pictured, like "a kind face", is used as it is."""
        words = query.split()
        if {"face", "photo"} & set(words) or "person" in words[:-1]:
            return query
        return self.template.format(with_article(query)).replace("person person", "person")

    def texts_for(self, queries: Sequence[str]) -> list[str]:
        """Every text whose vector these queries may need."""
        return [self.prompt(query) for query in queries]

    def search_space(self, original: "Tensor", edited: "Tensor") -> tuple["Tensor", Callable[["Tensor"], "Tensor"]]:
        """What gradient debiasing optimises: where it starts, and the code that each value of it stands for."""
        return edited, lambda code: code

    @abstractmethod
    def edit(self, original: "Tensor", query: str, recipe: Recipe, seed: int) -> "Tensor": ...

    @abstractmethod
    def render(self, code: "Tensor", *, draft: bool = False) -> "Tensor":
        """Pixels (1, 3, height, width) in -1..1, with gradients."""
