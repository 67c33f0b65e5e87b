"""What StyleCLIP needs of a style-based generator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

Affine = tuple[Tensor, Tensor]

_STATISTICS_SAMPLES = 4096
_TRUNCATION = 0.7


class Generator(ABC):
    """z -> w -> a style for every channel -> an image (n, 3, height, width) in about -1..1."""

    whole_body = False
    sample_size = 512
    """How many faces its directions are worked out from."""

    def __init__(self, mapping: Sequence[Affine], styles: Sequence[Affine], in_convolution: Sequence[bool]) -> None:
        self._mapping = mapping
        self.widths = [len(bias) for _, bias in styles]
        self._weight, self._bias = (torch.cat(part) for part in zip(*styles, strict=True))
        self.device = self._bias.device
        self.editable = torch.tensor(in_convolution).repeat_interleave(torch.tensor(self.widths)).to(self.device)
        """The channels of convolutions. StyleCLIP leaves those that only set colours alone."""

    @abstractmethod
    def synthesise(self, styles: Tensor, *, draft: bool = False) -> Tensor:
        """A `draft` may be smaller, where that is cheaper."""

    def map(self, z: Tensor) -> Tensor:
        w = z * (z.square().mean(1, keepdim=True) + 1e-8).rsqrt()
        for weight, bias in self._mapping:
            w = functional.leaky_relu(functional.linear(w, weight, bias), 0.2) * 2**0.5
        return w

    def styles(self, w: Tensor) -> Tensor:
        return functional.linear(w, self._weight, self._bias)

    def style_move(self, w_move: Tensor) -> Tensor:
        return functional.linear(w_move, self._weight)

    def layer_styles(self, w_plus: Tensor) -> Tensor:
        """From a w for each layer (layers, 512), which can hold faces that no single w gives."""
        layers = zip(w_plus, self._weight.split(self.widths), strict=True)
        return (torch.cat([weight @ w for w, weight in layers]) + self._bias)[None]

    def sample(self, seed: int) -> Tensor:
        return self.styles(self.mean_w.lerp(self.map(self._draw(1, seed)), _TRUNCATION))

    @cached_property
    def mean_w(self) -> Tensor:
        return self.many_w.mean(0, keepdim=True)

    @cached_property
    def deviation(self) -> Tensor:
        """Of each style channel."""
        return self.styles(self.many_w).std(0)

    @cached_property
    def axes(self) -> Tensor:
        """The principal axes of w, largest first, each one standard deviation long."""
        variances, axes = torch.linalg.eigh(self.many_w.T.cov().cpu())
        return (axes * variances.clamp(min=0).sqrt()).T.flip(0).to(self.device)

    @cached_property
    def many_w(self) -> Tensor:
        return self.map(self._draw(_STATISTICS_SAMPLES, 2**31))

    def _draw(self, count: int, seed: int) -> Tensor:
        z = torch.randn(count, self._mapping[0][0].shape[1], generator=torch.Generator().manual_seed(seed))
        return z.to(self.device)
