"""Runs a torch model on its device, through the tuned kernels for as long as they agree with its own forward pass."""

import hashlib
import logging
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from clipbias.encoding.encoder import Encoder
from clipbias.encoding.kernels import check_agreement, fastest_dtype, pick_device
from clipbias.errors import first_line
from clipbias.vectors import Floats

_ROWS_COMPARED = 2
_PADDED_TEXTS_AT_ONCE = 16
_accelerator = threading.RLock()


@dataclass(frozen=True)
class Tower:
    """The image or the text half of a model."""

    run: Callable[..., Tensor]
    dtype: torch.dtype = torch.float32


@contextmanager
def alone_on(device: torch.device) -> Iterator[None]:
    """One thread at a time uses an accelerator: calls to Apple's MPS from several threads abort the process."""
    with nullcontext() if device.type == "cpu" else _accelerator, _exact() if device.type == "cuda" else nullcontext():
        yield


@contextmanager
def _exact() -> Iterator[None]:
    """cuDNN otherwise rounds float32 convolutions to ten bits."""
    allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = allowed


def in_small_batches(run: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For texts that are padded to their full length, however short they are."""
    return lambda tokens: torch.cat([run(part) for part in tokens.split(_PADDED_TEXTS_AT_ONCE)])


class TorchEncoder(Encoder):
    def __init__(self, device: str | None) -> None:
        self.device = pick_device(device)
        self._towers: dict[tuple[str, str], Tower] = {}
        self._choosing = threading.Lock()

    def adopt(self, model: Any, preprocessing: object) -> None:
        """Take a model that its library has loaded."""
        self.fingerprint = fingerprint(model.eval().requires_grad_(False), preprocessing)
        with alone_on(self.device):
            self.model = model.to(self.device)

    @abstractmethod
    def stock_tower(self, modality: str) -> Tower:
        """The library's own forward pass."""

    @abstractmethod
    def tuned_tower(self, modality: str, dtype: torch.dtype) -> Tower | None:
        """None for an architecture that has no conversion."""

    def check(self, tuned: Tower, modality: str, sample: list[Tensor]) -> None:
        """Raises if the conversion missed something that this model does."""
        check_agreement(tuned.run(*sample), self.stock_tower(modality).run(*sample), tuned.dtype)

    def encode_tokens(self, tokens: Tensor, precision: str = "auto") -> Floats:
        return self.run("text", precision, tokens)

    def arithmetic(self, modality: str, precision: str) -> str:
        return str(self._towers[modality, precision].dtype).removeprefix("torch.")

    def run(self, modality: str, precision: str, *inputs: Tensor) -> Floats:
        with alone_on(self.device):
            inputs = tuple(tensor.to(self.device) for tensor in inputs)
            tower = self.tower(modality, precision, *inputs)
            with torch.inference_mode():
                return tower.run(*inputs).cpu().numpy()

    def tower(self, modality: str, precision: str, *inputs: Tensor) -> Tower:
        """It is built and checked when its first inputs come."""
        with self._choosing, torch.no_grad():
            if (modality, precision) not in self._towers:
                sample = [tensor[:_ROWS_COMPARED] for tensor in inputs]
                self._towers[modality, precision] = self._choose(modality, precision, sample)
            return self._towers[modality, precision]

    def _choose(self, modality: str, precision: str, sample: list[Tensor]) -> Tower:
        """The tuned kernels call private operators of torch, which a new release may drop or change."""
        try:
            tuned = self.tuned_tower(modality, torch.float32 if precision == "float32" else fastest_dtype(self.device))
            if tuned is not None:
                self.check(tuned, modality, sample)
                return tuned
        except Exception as failure:  # A changed operator may raise anything.
            logging.getLogger(__name__).warning(
                "Using the model's own, slower code in place of the tuned kernels: %s", first_line(failure)
            )
        return self.stock_tower(modality)


def fingerprint(model: Any, preprocessing: object) -> str:
    """From a sample of every tensor."""
    digest = hashlib.sha256(repr(preprocessing).encode())
    # Sorted by value, so that a release of the library may rename or reorder its tensors.
    for sample in sorted(weight.flatten()[:256].numpy().tobytes() for weight in model.parameters()):
        digest.update(sample)
    return digest.hexdigest()[:16]
