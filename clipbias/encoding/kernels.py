"""Linear and convolution layers whose weights are laid out once for the device's fastest kernel.

On x86 these call oneDNN as torch's own compiler does. Eager torch re-packs the weights on every
call, and sends float32 products to MKL, which runs at half speed on AMD processors.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from clipbias.errors import UsageError

_ACTIVATIONS: dict[str, Any] = {
    "none": lambda x: x,
    "swish": functional.silu,
    "gelu none": functional.gelu,
    "gelu tanh": partial(functional.gelu, approximate="tanh"),
}
_TYPICAL_ROWS = 800
_SOFTMAX_LANES = 16
_CACHED_LOGITS = 320_000
_SHORT_SEQUENCE = 77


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


def attend(query: Tensor, key: Tensor, value: Tensor, *, causal: bool) -> Tensor:
    """Each of (n, heads, length, width) gives (n, length, heads * width).

    For short sequences in bfloat16, two oneDNN products take under half the time of torch's fused CPU kernel.
    They round the logits, which adds no error to ViT-B/32's likelihoods, but 60% to that of ViT-L/14's 257 tokens.
    """
    n, heads, length, width = query.shape
    if query.dtype != torch.bfloat16 or length > _SHORT_SEQUENCE or not uses_onednn(query.device):
        return functional.scaled_dot_product_attention(query, key, value, is_causal=causal).transpose(1, 2).flatten(2)
    padding = -length % _SOFTMAX_LANES
    mask = query.new_full((length, length + padding), -torch.inf)
    mask[:, :length] = mask[:, :length].triu(1) if causal else 0
    mixed, step = query.new_empty(n, length, heads, width), max(_CACHED_LOGITS // (heads * mask.numel()), 1)
    for part in (slice(start, start + step) for start in range(0, n, step)):
        keys, values = (functional.pad(side[part], (0, 0, 0, padding)).flatten(0, 1) for side in (key, value))
        logits = torch.baddbmm(mask, query[part].flatten(0, 1), keys.mT, alpha=width**-0.5)
        mixed[part] = torch.bmm(logits.softmax(-1), values).unflatten(0, (-1, heads)).transpose(1, 2)
    return mixed.flatten(2)


class PackedLinear:
    """activation(x @ weight' + bias), computed and returned in `dtype`."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype, activation: str = "none") -> None:
        self.dtype, self.activation = dtype, activation
        self.onednn = uses_onednn(weight.device)
        self.weight = weight.to(dtype).contiguous()
        # oneDNN adds the bias to its float32 accumulator, so it need not be rounded.
        self.bias = bias.contiguous() if self.onednn else bias.to(dtype)
        if self.onednn:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, _TYPICAL_ROWS)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        if self.onednn:
            activation, _, algorithm = self.activation.partition(" ")
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, activation, [], algorithm)
        return _ACTIVATIONS[self.activation](functional.linear(x, self.weight, self.bias))


class PackedConvolution:
    """A convolution, its batch norm, an optional shortcut and an optional ReLU, as one kernel."""

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d, *, relu: bool = True) -> None:
        fused = nn.utils.fuse_conv_bn_eval(conv, norm)
        assert fused.bias is not None
        self.relu = relu
        self.onednn = uses_onednn(fused.weight.device)
        self.geometry: Any = (list(conv.padding), list(conv.stride), list(conv.dilation), conv.groups)
        self.weight = fused.weight.detach().contiguous(memory_format=torch.channels_last)
        self.bias = fused.bias.detach()
        self.packed: dict[torch.Size, Tensor] = {}

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """The shortcut's memory is reused for the result."""
        if not self.onednn:
            padding, stride, *_ = self.geometry
            y = functional.conv2d(x, self.weight, self.bias, stride, padding)
            y = y if shortcut is None else y.add_(shortcut)
            return y.relu_() if self.relu else y
        if x.shape not in self.packed:  # oneDNN's layout depends on the input's size.
            self.packed[x.shape] = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *self.geometry, x.shape)
        layer = (self.packed[x.shape], self.bias, *self.geometry)
        activation = "relu" if self.relu else "none"
        if shortcut is None:
            return torch.ops.mkldnn._convolution_pointwise(x, *layer, activation, [], "")
        return torch.ops.mkldnn._convolution_pointwise_.binary(shortcut, x, *layer, "add", 1.0, activation, [], "")
