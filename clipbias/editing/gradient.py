"""Gradient debiasing: keep the text's meaning in the picture while the face returns to the original's."""

from collections.abc import Callable, Iterator
from itertools import islice

import torch
from torch import Tensor

from clipbias.editing.editor import Editor, Recipe
from clipbias.editing.faces import Face
from clipbias.editing.losses import Critics
from clipbias.editing.pixels import arithmetic, resized, squared
from clipbias.vectors import Floats

_WINDOW = 5
_SETTLED = 0.03
_HEADROOM = 0.06
_SEEN_SIDE = 224

Loss = Callable[[Tensor], Tensor]


def debiasing_loss(
    critics: Critics, original: Tensor, edited: Tensor, face: Face, text: Floats, recipe: Recipe
) -> Loss:
    """clip (1 - cos(image, text)) + identity (1 - cos(face, original face)) + lpips LPIPS(face, original face).

    CLIP sees the result with the original's face laid over it, so it can only be pleased by what lies around the
    face. Shown the face, it outweighs the other two terms and draws the stereotype back in. Its cosine counts only
    up to a little above the plain edit's: past that it rewards odd textures, and the loss never settles.
    """
    mask, target = face.mask(critics.device), torch.tensor(text, dtype=torch.float32, device=critics.device)
    before = face.crop_pixels(original) * mask
    with torch.no_grad():
        identity = critics.identity(before) if recipe.identity_weight else None
        enough = float(critics.clip_vector(edited)[0] @ target) + _HEADROOM
    distance = critics.distance_from(before) if recipe.lpips_weight else None
    cover, backdrop = (
        resized(squared(face.cover(mask, original), fill=0), _SEEN_SIDE),
        resized(squared(original), _SEEN_SIDE),
    )

    def loss(pixels: Tensor) -> Tensor:
        seen = resized(squared(pixels), _SEEN_SIDE).lerp(backdrop, cover)
        total = recipe.clip_weight * (1 - (critics.clip_vector(seen) * target).sum().clamp(max=enough))
        after = face.crop_pixels(pixels) * mask
        if identity is not None:
            total = total + recipe.identity_weight * (1 - (critics.identity(after) * identity).sum())
        return total if distance is None else total + recipe.lpips_weight * distance(after)

    return loss


def descend(editor: Editor, start: Tensor, loss: Loss, *, exact: bool = False) -> Iterator[tuple[Tensor, float]]:
    """Adam without end, giving each code with its loss. `exact` is the paper's recipe: float32 at full size."""
    code = start.detach().clone().requires_grad_()
    # The first gradients are the largest, and with Adam's usual long memory they shrink every later step.
    optimiser = torch.optim.Adam([code], editor.learning_rate, (0.9, 0.999) if exact else (0.7, 0.9))
    while True:
        with arithmetic(code.device, exact):
            value = loss(editor.render(code, draft=not exact))
        yield code.detach().clone(), float(value.detach())
        optimiser.zero_grad()
        value.backward()
        optimiser.step()


def optimise(
    editor: Editor, start: Tensor, loss: Loss, steps: int | None, *, exact: bool = False
) -> tuple[Tensor, int]:
    """The best code and the steps taken: `steps`, or else until five steps add little to the fall in loss."""
    best = start
    lowest: list[float] = []
    for code, value in islice(descend(editor, start, loss, exact=exact), (steps or editor.most_steps) + 1):
        if not lowest or value < lowest[-1]:
            best = code
        lowest.append(min([*lowest[-1:], value]))
        if (
            steps is None
            and len(lowest) > 2 * _WINDOW
            and lowest[-1 - _WINDOW] - lowest[-1] <= _SETTLED * (lowest[0] - lowest[-1])
        ):
            break
    return best, len(lowest) - 1
