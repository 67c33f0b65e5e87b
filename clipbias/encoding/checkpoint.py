"""A safetensors file whose tensors are reached as a torch module's are, and read only when they are used."""

from collections.abc import Iterator
from functools import partial
from itertools import count, takewhile
from typing import Any

import torch
from safetensors import safe_open
from torch.nn import functional


class Checkpoint:
    """`checkpoint.visual.proj` is the tensor "visual.proj". A part named ln_* is a layer norm, and can be called."""

    eps = 1e-5
    """Of every norm. It is torch's default, as a file does not record it."""

    def __init__(self, file: str, device: torch.device, prefix: str = "", names: list[str] | None = None) -> None:
        self._file, self._device, self._prefix = file, device, prefix
        self._names = safe_open(file, "pt").keys() if names is None else names

    def __getattr__(self, name: str) -> Any:
        path = self._prefix + name
        if path in self._names:
            # Each tensor gets a mapping of its own, whose pages are given back once it has been converted.
            return safe_open(self._file, "pt").get_tensor(path).to(self._device, torch.float32)
        if not (names := [each for each in self._names if each.startswith(f"{path}.")]):
            raise AttributeError(f"{self._file} has no tensor {path}")
        part = Checkpoint(self._file, self._device, f"{path}.", names)
        if not name.startswith("ln_"):
            return part
        weight, bias = part.weight.clone(), part.bias.clone()
        return partial(functional.layer_norm, normalized_shape=weight.shape, weight=weight, bias=bias, eps=self.eps)

    def __iter__(self) -> Iterator[Any]:
        return takewhile(lambda part: part is not None, (getattr(self, str(index), None) for index in count()))

    def parameters(self) -> Iterator[torch.Tensor]:
        """The learned tensors, on the CPU."""
        learned = (name for name in self._names if not name.endswith(("_mean", "_var", "num_batches_tracked")))
        return (safe_open(self._file, "pt").get_tensor(name).float() for name in learned)
