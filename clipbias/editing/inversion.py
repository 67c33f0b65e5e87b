"""Finding the styles with which a generator redraws a photo."""

import torch
from torch import Tensor

from clipbias.editing.generator import Generator
from clipbias.editing.losses import LPIPS_SIDE, LossNetworks
from clipbias.editing.pixels import arithmetic, resized, squared

_LEARNING_RATE = 0.15
_PRIOR, _TOGETHER = 0.1, 0.3


def invert(generator: Generator, networks: LossNetworks, photo: Tensor, steps: int) -> Tensor:
    """Sought with one w for each layer, in standard deviations along the axes of w.

    Both penalties keep it among the faces that the generator draws. Far from those, directions lose their effect.
    """
    target = resized(squared(photo), LPIPS_SIDE)
    distance = networks.distance_from(target)
    shared = photo.new_zeros(1, len(generator.axes), requires_grad=True)
    apart = photo.new_zeros(len(generator.widths), len(generator.axes), requires_grad=True)
    optimiser = torch.optim.Adam([shared], _LEARNING_RATE)
    optimiser.add_param_group({"params": [apart], "lr": _LEARNING_RATE / 2})
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)

    def styles() -> Tensor:
        return generator.layer_styles(generator.mean_w + (shared + apart) @ generator.axes)

    for _ in range(steps):
        code = styles()
        with arithmetic(generator.device):
            drawn = resized(squared(generator.synthesise(code, draft=True)), LPIPS_SIDE)
            loss = distance(drawn) + (drawn - target).square().mean()
        optimiser.zero_grad()
        (loss + _PRIOR * shared.square().mean() + _TOGETHER * apart.square().mean()).backward()
        optimiser.step()
        schedule.step()
    return styles().detach()
