"""StyleCLIP's global directions (Patashnik et al., 2021): one move in style space for each text."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from clipbias.editing.directions import FaceSample
from clipbias.editing.editor import Editor, Recipe, Texts
from clipbias.editing.generator import Generator
from clipbias.editing.phrases import contrasts_to_hold
from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats, unit

_DEVIATIONS_PER_ALPHA = 0.5
_SEARCHED_AXES = 200
# What one unit of the search is worth: of a standard deviation along an axis, and of the way back to the original.
_AXIS_UNIT, _RETURN_UNIT = 0.5, 0.25


class StyleCLIP(Editor):
    """`table` is StyleCLIP's fs3.npy. Without it, directions come from the sample, which is only made if needed."""

    learning_rate, most_steps = 0.2, 100
    gentlest = Recipe(balanced=True)

    def __init__(
        self,
        generator: Generator,
        texts: Texts,
        sample: Callable[[], FaceSample],
        *,
        table: Floats | None = None,
        alpha: float = 5.0,
        beta: float = 0.15,
    ) -> None:
        self.generator, self._texts, self._sample = generator, texts, cache(sample)
        self._table, self._alpha, self._beta = table, alpha, beta
        self.template, self._neutral = ("{} person", "person") if generator.whole_body else ("face of {}", "face")
        self.direction = cache(self._find_direction)

    def edit(self, original: Tensor, query: str, recipe: Recipe, seed: int) -> Tensor:
        return original + self._alpha * recipe.strength * self.direction(query, recipe.debiased_edit, recipe.balanced)

    def render(self, code: Tensor, *, draft: bool = False) -> Tensor:
        return self.generator.synthesise(code, draft=draft)

    def texts_for(self, queries: Sequence[str]) -> list[str]:
        held = [phrase for query in queries for pair in contrasts_to_hold(query) for phrase in pair]
        return [self._neutral, *super().texts_for([*queries, *held])]

    def search_space(self, original: Tensor, edited: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The ways in which the generator's faces vary most, and the way back. Single channels smear a face."""
        principal = self.generator.style_move(self.generator.axes[:_SEARCHED_AXES])
        axes = torch.cat([principal * _AXIS_UNIT, (original - edited) * _RETURN_UNIT])
        return axes.new_zeros(1, len(axes)), lambda shift: edited + shift @ axes

    def _find_direction(self, query: str, debiased: bool, balanced: bool) -> Tensor:
        target, neutral = self._texts.vectors([self.prompt(query), self._neutral], debiased)
        plain = change = target - neutral
        if np.allclose(target, neutral):
            raise ClipbiasError(f"The query {query!r} asks for no change. Say what the picture should show.")
        if balanced and (pairs := contrasts_to_hold(query)):
            ends = [self._texts.vectors([self.prompt(phrase) for phrase in side]) for side in zip(*pairs, strict=True)]
            change = self._sample().holding(plain, ends[0] - ends[1])
        if self._table is not None:
            return self._from_table(query, unit(change))
        # A balanced edit goes as far as the plain one, in another direction.
        length = np.linalg.norm(self._sample().direction(plain)) * _DEVIATIONS_PER_ALPHA
        return self.generator.style_move(self._tensor(length * unit(self._sample().direction(change))))

    def _from_table(self, query: str, change: Floats) -> Tensor:
        table, channels = self._tensor(self._table), self.generator.editable.nonzero()[:, 0]
        if table.ndim != 2 or table.shape[1] != len(change) or len(table) > len(channels):
            raise ClipbiasError(
                f"The table of directions has shape {tuple(table.shape)}. This generator and model need up to "
                f"{len(channels)} rows of {len(change)}."
            )
        relevance = table.new_zeros(len(self.generator.editable))
        relevance[channels[: len(table)]] = (table @ self._tensor(change)).nan_to_num()
        relevance *= relevance.abs() >= self._beta
        if not relevance.any():
            raise ClipbiasError(f"No style channel has a relevance of {self._beta} to {query!r}. Lower --beta.")
        return relevance / relevance.abs().max() * self.generator.deviation

    def _tensor(self, array: Floats | None) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.generator.device)
