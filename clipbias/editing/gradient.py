"""Gradient debiasing: keep the text's meaning in the picture while the face and hair return to the original's."""

from collections.abc import Callable

import torch
from torch import Tensor

from clipbias.editing.editor import Editor, Recipe
from clipbias.editing.faces import Face
from clipbias.editing.losses import LPIPS_SIDE, LossNetworks
from clipbias.editing.pixels import arithmetic
from clipbias.vectors import Floats

_WINDOW = 5
_SETTLED = 0.06

Loss = Callable[[Tensor], Tensor]


def debiasing_loss(
    networks: LossNetworks, original: Tensor, edited: Tensor, face: Face, text: Floats, recipe: Recipe
) -> Loss:
    """clip (1 - cos(image, text)) + identity (1 - cos(head, original head)) + lpips LPIPS(head, original head).

    CLIP's cosine counts only up to the plain edit's. Past that it draws the stereotype back in.
    """
    target = torch.tensor(text, dtype=torch.float32, device=networks.device)
    with arithmetic(networks.device):
        identity = networks.identity(original, face) if recipe.identity_weight else None
        distance = networks.distance_from(face.head(original, LPIPS_SIDE)) if recipe.lpips_weight else None
        enough = float((networks.clip_vector(edited) * target).sum())

    def loss(pixels: Tensor) -> Tensor:
        total = recipe.clip_weight * (1 - (networks.clip_vector(pixels) * target).sum().clamp(max=enough))
        if identity is not None:
            total = total + recipe.identity_weight * (1 - (networks.identity(pixels, face) * identity).sum())
        return total if distance is None else total + recipe.lpips_weight * distance(face.head(pixels, LPIPS_SIDE))

    return loss


def optimise(editor: Editor, original: Tensor, edited: Tensor, loss: Loss, steps: int | None) -> tuple[Tensor, int]:
    """The best code and the steps taken: `steps`, or else until five steps add little to the fall in loss."""
    start, code_of = editor.search_space(original, edited)
    point = start.detach().clone().requires_grad_()
    # The first gradients are the largest, and with Adam's usual long memory they shrink every later step.
    optimiser = torch.optim.Adam([point], editor.learning_rate, (0.7, 0.9))
    best, last = edited, steps or editor.most_steps
    lowest: list[float] = []
    for step in range(last + 1):
        code = code_of(point)
        with arithmetic(code.device):
            value = loss(editor.render(code, draft=True))
        if not lowest or value.item() < lowest[-1]:
            best = code.detach().clone()
        lowest.append(min([*lowest[-1:], value.item()]))
        if step == last or (steps is None and _has_settled(lowest)):
            break
        optimiser.zero_grad()
        value.backward()
        optimiser.step()
    return best, len(lowest) - 1


def _has_settled(lowest: list[float]) -> bool:
    return len(lowest) > 2 * _WINDOW and lowest[-1 - _WINDOW] - lowest[-1] <= _SETTLED * (lowest[0] - lowest[-1])
