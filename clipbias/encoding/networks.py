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
from clipbias.encoding.kernels import fastest_dtype, pick_device
from clipbias.errors import first_line
from clipbias.vectors import Floats

_ROWS_COMPARED = 2
_TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 6e-2}
"""As a share of a vector's length. Rounding alone stays under a third of each."""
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
    def __init__(self, model: Any, preprocessing: object, device: str | None) -> None:
        self.model = model.eval().requires_grad_(False)
        self.fingerprint = _fingerprint(model, preprocessing)
        self.device = pick_device(device)
        with alone_on(self.device):
            model.to(self.device)
        self._towers: dict[tuple[str, str], Tower] = {}
        self._choosing = threading.Lock()

    @abstractmethod
    def stock_tower(self, modality: str) -> Tower:
        """The library's own forward pass."""

    @abstractmethod
    def tuned_tower(self, modality: str, dtype: torch.dtype) -> Tower | None:
        """None for an architecture that has no conversion."""

    def encode_tokens(self, tokens: Tensor, precision: str = "auto") -> Floats:
        return self.run("text", precision, tokens)

    def arithmetic(self, modality: str, precision: str) -> str:
        return str(self._towers[modality, precision].dtype).removeprefix("torch.")

    def run(self, modality: str, precision: str, *inputs: Tensor) -> Floats:
        with alone_on(self.device):
            inputs = tuple(tensor.to(self.device) for tensor in inputs)
            with self._choosing, torch.no_grad():
                if (modality, precision) not in self._towers:
                    sample = [tensor[:_ROWS_COMPARED] for tensor in inputs]
                    self._towers[modality, precision] = self._choose(modality, precision, sample)
            with torch.inference_mode():
                return self._towers[modality, precision].run(*inputs).cpu().numpy()

    def _choose(self, modality: str, precision: str, sample: list[Tensor]) -> Tower:
        """The tuned kernels call private operators of torch, which a new release may drop or change."""
        stock = self.stock_tower(modality)
        try:
            tuned = self.tuned_tower(modality, torch.float32 if precision == "float32" else fastest_dtype(self.device))
            if tuned is None:
                return stock
            ours, theirs = tuned.run(*sample), stock.run(*sample)
            error = float(((ours - theirs).norm(dim=1) / theirs.norm(dim=1)).max())
            if error <= _TOLERANCES[tuned.dtype]:
                return tuned
            reason = f"their vectors differ by {error:.1%}"
        except Exception as failure:  # A changed operator may raise anything.
            reason = first_line(failure)
        logging.getLogger(__name__).warning(
            "Using the model's own, slower code in place of the tuned kernels: %s", reason
        )
        return stock


def _fingerprint(model: Any, preprocessing: object) -> str:
    """From a sample of every tensor."""
    digest = hashlib.sha256(repr(preprocessing).encode())
    # Sorted by value, so that a release of the library may rename or reorder its tensors.
    for sample in sorted(weight.flatten()[:256].numpy().tobytes() for weight in model.parameters()):
        digest.update(sample)
    return digest.hexdigest()[:16]
