"""Linear and convolution layers whose weights are laid out once for the device's fastest kernel.

On x86 these call oneDNN as torch's own compiler does. Eager torch re-packs the weights on every
call, and sends float32 products to MKL, which runs at half speed on AMD processors.
Those operators are private, so each layer is checked against torch's public ones as it is made.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from clipbias.errors import UsageError

_ACTIVATIONS: dict[str, Any] = {
    "none": lambda x: x,
    "swish": functional.silu,
    "gelu none": functional.gelu,
    "gelu tanh": partial(functional.gelu, approximate="tanh"),
}
_TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 6e-2}
"""As a share of a vector's length. Rounding alone stays under a third of each."""
_TYPICAL_ROWS = 800


def pick_device(name: str | None) -> torch.device:
    """The named device, or else the best that this machine has."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name is None:
        return accelerator or torch.device("cpu")
    kinds = ["cpu", accelerator.type] if accelerator else ["cpu"]
    if name.partition(":")[0] not in kinds:
        raise UsageError(f"This machine has no device {name!r}. Use {' or '.join(kinds)}.")
    return torch.device(name)


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively; emulating it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = (
            uses_onednn(device)
            and torch.cpu.get_capabilities().get("avx512_bf16", False)
            and getattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", bool)()
        )
    return torch.bfloat16 if native else torch.float32


def uses_onednn(device: torch.device) -> bool:
    on_x86 = torch.cpu.get_capabilities().get("architecture") == "x86_64"
    return device.type == "cpu" and on_x86 and torch.backends.mkldnn.is_available()


def check_agreement(ours: Tensor, theirs: Tensor, dtype: torch.dtype) -> None:
    """Of two arrays with a row for each input."""
    errors, lengths = ((ours - theirs).flatten(1).norm(dim=1), theirs.flatten(1).norm(dim=1))
    if not (errors <= _TOLERANCES[dtype] * lengths).all():
        raise ArithmeticError(f"their results differ by {float((errors / lengths).max()):.1%}")


def _probe(*shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


class PackedLinear:
    """activation(x @ weight' + bias), computed and returned in `dtype`. In float32 it has a gradient."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype, activation: str = "none") -> None:
        self.dtype, self.activation = dtype, activation
        self.onednn = uses_onednn(weight.device)
        self.weight = weight.to(dtype).contiguous()
        # oneDNN adds the bias to its float32 accumulator, so it need not be rounded.
        self.bias = bias.contiguous() if self.onednn else bias.to(dtype)
        if self.onednn:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, _TYPICAL_ROWS)
            x = _probe(2, weight.shape[1])
            check_agreement(self(x), _ACTIVATIONS[activation](functional.linear(x, weight, bias)), dtype)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        if self.onednn and not x.requires_grad:
            activation, _, algorithm = self.activation.partition(" ")
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, activation, [], algorithm)
        return _ACTIVATIONS[self.activation](functional.linear(x, self.weight.to_dense(), self.bias))


class PackedConvolution:
    """A convolution, its batch norm, an optional shortcut and an optional ReLU, as one kernel."""

    def __init__(self, conv: Any, norm: Any, *, stride: int = 1, relu: bool = True) -> None:
        statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
        weight, bias = fuse_conv_bn_weights(conv.weight, None, *statistics)
        self.relu, self.onednn = relu, uses_onednn(weight.device)
        self.geometry: Any = ([weight.shape[2] // 2] * 2, [stride] * 2, [1, 1], 1)
        self.weight, self.bias = weight.detach().contiguous(memory_format=torch.channels_last), bias.detach()
        self.packed: dict[torch.Size, Tensor] = {}
        if self.onednn:
            x = _probe(1, 2, 2, weight.shape[1]).permute(0, 3, 1, 2)
            check_agreement(self(x), y := self._portable(x, None), torch.float32)
            check_agreement(self(x, y.clone()), self._portable(x, y), torch.float32)
            self.packed.clear()

    def _portable(self, x: Tensor, shortcut: Tensor | None) -> Tensor:
        padding, stride, *_ = self.geometry
        y = functional.conv2d(x, self.weight, self.bias, stride, padding)
        y = y if shortcut is None else y.add_(shortcut)
        return y.relu_() if self.relu else y

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """The shortcut's memory is reused for the result."""
        if not self.onednn:
            return self._portable(x, shortcut)
        if x.shape not in self.packed:  # oneDNN's layout depends on the input's size.
            self.packed[x.shape] = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *self.geometry, x.shape)
        layer = (self.packed[x.shape], self.bias, *self.geometry)
        if shortcut is None:
            return torch.ops.mkldnn._convolution_pointwise(x, *layer, "relu" if self.relu else "none", [], "")
        activation = "relu" if self.relu else None
        return torch.ops.mkldnn._convolution_pointwise_.binary(shortcut, x, *layer, "add", 1.0, activation, [], "")
