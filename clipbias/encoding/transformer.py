"""A transformer's layers, converted for inference.

The matrix products run in the chosen dtype. The residual stream, the norms and the pooling stay
in float32: rounding those barely moves a cosine, but shifts a likelihood by over a hundred nats.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from clipbias.encoding.attention import attend
from clipbias.encoding.kernels import PackedLinear

_QUICK_GELU_SLOPE = 1.702
_TOKENS_AT_ONCE = 1100


class Layer(NamedTuple):
    """The weights of one pre-norm layer, whichever library holds them."""

    norms: tuple[Any, Any]
    weight: Tensor
    """Of the queries, keys and values, one above the other."""
    bias: Tensor
    output: Any
    """A linear layer, of which only `weight` and `bias` are read. So are the two below."""
    heads: int
    feed_forward: tuple[Any, Any]
    gelu: str
    """Either "quick", or torch's approximation: "none" or "tanh"."""


class OneQueryAttention:
    """Attention for a single query token, without projecting every token to a key and a value.

    The query goes back through the key weights, and the tokens are mixed before the value weights.
    The key bias shifts all logits alike, so it drops out.
    """

    def __init__(self, weights: Sequence[Tensor], biases: Sequence[Tensor], output: Any, heads: int) -> None:
        width = len(weights[0])
        scale = (width // heads) ** -0.5
        self.query = PackedLinear(weights[0] * scale, biases[0] * scale, torch.float32)
        self.keys, self.values = (weight.view(heads, -1, width) for weight in weights[1:])
        self.output = PackedLinear(
            output.weight, functional.linear(biases[2], output.weight, output.bias), torch.float32
        )

    def __call__(self, token: Tensor, tokens: Tensor, hidden: Tensor | None = None) -> Tensor:
        """token (n, width) attends to tokens (n, length, width), less those that are hidden (n, length)."""
        query = self.query(token).view(len(token), len(self.keys), -1)
        logits = torch.einsum("nhd,hdw->nhw", query, self.keys) @ tokens.mT
        if hidden is not None:
            logits.masked_fill_(hidden[:, None], -torch.inf)
        return self.output(torch.einsum("nhw,hdw->nhd", logits.softmax(-1) @ tokens, self.values).flatten(1))


class _FeedForward:
    def __init__(self, layer: Layer, dtype: torch.dtype) -> None:
        # QuickGELU(x) = SiLU(1.702 x) / 1.702, and SiLU runs inside the product's kernel.
        slope, activation = (_QUICK_GELU_SLOPE, "swish") if layer.gelu == "quick" else (1.0, f"gelu {layer.gelu}")
        up, down = layer.feed_forward
        self.norm = layer.norms[1]
        self.up = PackedLinear(up.weight * slope, up.bias * slope, dtype, activation)
        self.down = PackedLinear(down.weight / slope, down.bias, dtype)

    def __call__(self, x: Tensor) -> Tensor:
        change = self.down(self.up(self.norm(x)))
        return x + change if x.requires_grad else x.add_(change)


class _Block:
    def __init__(self, layer: Layer, dtype: torch.dtype, causal: bool) -> None:
        self.norm, self.heads, self.causal = layer.norms[0], layer.heads, causal
        self.project = PackedLinear(layer.weight, layer.bias, dtype)
        self.output = PackedLinear(layer.output.weight, layer.output.bias, dtype)
        self.feed_forward = _FeedForward(layer, dtype)

    def __call__(self, x: Tensor) -> None:
        """Adds to x."""
        query, key, value = self.project(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        self.feed_forward(x.add_(self.output(attend(query, key, value, causal=self.causal))))


class _Body:
    """Gives the last state of every token: (n, length, width), which is overwritten."""

    def __init__(self, layers: Sequence[Layer], dtype: torch.dtype, *, causal: bool) -> None:
        self.blocks = [_Block(layer, dtype, causal) for layer in layers]

    def __call__(self, x: Tensor) -> Tensor:
        # On a CPU, larger temporaries are handed back to the system after each layer, and faulted in again.
        parts = x.chunk(math.ceil(x[..., 0].numel() / _TOKENS_AT_ONCE)) if x.device.type == "cpu" else [x]
        for block in self.blocks:
            for part in parts:
                block(part)
        return x


class TunedTransformer:
    """Gives the last state of one token per row, which is all that CLIP's heads read."""

    def __init__(self, layers: Sequence[Layer], dtype: torch.dtype, *, causal: bool) -> None:
        *body, last = layers
        self.causal = causal
        self.body = _Body(body, dtype, causal=causal)
        self.norm = last.norms[0]
        self.attend = OneQueryAttention(last.weight.chunk(3), last.bias.chunk(3), last.output, last.heads)
        self.feed_forward = _FeedForward(last, torch.float32)

    def __call__(self, x: Tensor, positions: Tensor | int) -> Tensor:
        """x (n, length, width), which is overwritten, and the position in each row or in all give (n, width)."""
        return self.last(self.body(x), positions)

    def last(self, x: Tensor, positions: Tensor | int) -> Tensor:
        rows, places = (torch.arange(size, device=x.device) for size in x.shape[:2])
        hidden = places > places[positions, None] if self.causal else None
        tokens = self.norm(x)
        return self.feed_forward(x[rows, positions] + self.attend(tokens[rows, positions], tokens, hidden))


class PooledTransformer:
    """Gives what a learned query gathers from the last states, as SigLIP's image head does."""

    def __init__(self, layers: Sequence[Layer], pool: Layer, query: Tensor, dtype: torch.dtype) -> None:
        self.body, self.norm, self.query = _Body(layers, dtype, causal=False), pool.norms[0], query.flatten()
        self.attend = OneQueryAttention(pool.weight.chunk(3), pool.bias.chunk(3), pool.output, pool.heads)
        self.feed_forward = _FeedForward(pool, torch.float32)

    def __call__(self, x: Tensor) -> Tensor:
        """x (n, length, width), which is overwritten, gives (n, width)."""
        return self.feed_forward(self.attend(self.query.repeat(len(x), 1), self.norm(self.body(x.contiguous()))))
