"""StyleCLIP's global directions (Patashnik et al., 2021): one move in style space for each text."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from clipbias.editing.editor import Editor, Recipe, Texts
from clipbias.editing.generator import Generator
from clipbias.editing.losses import Critics
from clipbias.editing.pixels import arithmetic, resized, squared
from clipbias.errors import ClipbiasError
from clipbias.vectors import Floats

_PROBE_FACES = 8
_CHANNELS = 100
_INVERSION_SIDE = 256


class StyleCLIP(Editor):
    """`table` is StyleCLIP's fs3.npy. Without it, each channel's relevance is a gradient over a few faces."""

    learning_rate, most_steps = 0.2, 100

    def __init__(
        self, generator: Generator, critics: Critics, texts: Texts, table: Floats | None, alpha: float, beta: float
    ) -> None:
        self.generator, self._critics, self._texts = generator, critics, texts
        self._table, self._alpha, self._beta = table, alpha, beta
        self.template, self._neutral = ("{} person", "person") if generator.whole_body else ("face of {}", "face")
        self._directions: dict[tuple[str, bool], Tensor] = {}

    def edit(self, original: Tensor, query: str, recipe: Recipe, seed: int) -> Tensor:
        key = query, recipe.debiased_edit
        self.prepare([key])
        return original + self._alpha * recipe.strength * self._directions[key]

    def render(self, code: Tensor, *, draft: bool = False) -> Tensor:
        return self.generator.synthesise(code, draft=draft)

    def prepare(self, wanted: list[tuple[str, bool]]) -> None:
        """Find the directions of (query, debiased) pairs. Finding them together shares the drawing of the probes."""
        wanted = [key for key in dict.fromkeys(wanted) if key not in self._directions]
        if not wanted:
            return
        pairs = [self._texts.vectors([self.prompt(query), self._neutral], debiased) for query, debiased in wanted]
        changes = functional.normalize(
            torch.stack([torch.tensor(target - neutral) for target, neutral in pairs]).float()
        )
        changes = changes.to(self.generator.device)
        relevances = self._from_gradients(changes) if self._table is None else self._from_table(changes)
        for key, relevance in zip(wanted, relevances, strict=True):
            if not relevance.any():
                raise ClipbiasError(f"No style channel has a relevance of {self._beta} to {key[0]!r}. Lower --beta.")
            self._directions[key] = relevance / relevance.abs().max() * self.generator.deviation

    def invert(self, photo: Tensor, steps: int) -> Tensor:
        """The styles that best redraw an aligned photo, sought with one w for each layer."""
        generator = self.generator
        target = resized(squared(photo), _INVERSION_SIDE)
        distance = self._critics.distance_from(target)
        shared = generator.mean_w.clone().requires_grad_()
        apart = shared.new_zeros(len(generator.widths), shared.shape[1], requires_grad=True)
        optimiser = torch.optim.Adam([shared, apart], 0.06)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for _ in range(steps):
            styles = generator.layer_styles(shared + apart)
            with arithmetic(generator.device, exact=False):
                drawn = resized(squared(self.render(styles, draft=True)), _INVERSION_SIDE)
                # The last term keeps the layers together, where edit directions still work.
                loss = distance(drawn) + (drawn - target).square().mean() + 0.3 * apart.square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        return generator.layer_styles(shared + apart).detach()

    @cached_property
    def _channels(self) -> Tensor:
        return self.generator.editable.nonzero()[:, 0]

    def _from_table(self, changes: Tensor) -> Tensor:
        table = torch.tensor(self._table, dtype=torch.float32, device=changes.device)
        if table.ndim != 2 or table.shape[1] != changes.shape[1] or len(table) > len(self._channels):
            raise ClipbiasError(
                f"The table of directions has shape {tuple(table.shape)}. This generator and model need up to "
                f"{len(self._channels)} rows of {changes.shape[1]}."
            )
        relevances = changes.new_zeros(len(changes), len(self.generator.editable))
        relevances[:, self._channels[: len(table)]] = (changes @ table.T).nan_to_num()
        return relevances * (relevances.abs() >= self._beta)

    def _from_gradients(self, changes: Tensor) -> Tensor:
        slopes = changes.new_zeros(len(changes), len(self.generator.editable))
        for probe in range(_PROBE_FACES):
            styles = self.generator.sample(2**30 + probe).requires_grad_()
            with arithmetic(changes.device, exact=False):
                (vector,) = self._critics.clip_vector(self.render(styles, draft=True))
            for index, change in enumerate(changes):
                slopes[index] += torch.autograd.grad(vector @ change, styles, retain_graph=True)[0][0]
        relevances = slopes * self.generator.deviation * self.generator.editable
        return relevances * (relevances.abs() >= relevances.abs().topk(_CHANNELS).values[:, -1:])
