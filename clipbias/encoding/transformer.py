"""open_clip's transformer blocks, converted for inference.

The matrix products run in the chosen dtype. The residual stream, the norms and the last block stay
in float32: rounding those barely moves a cosine, but shifts a likelihood by over a hundred nats.
"""

from typing import Any

import torch
from open_clip.transformer import QuickGELU, ResidualAttentionBlock
from torch import Tensor, nn

from clipbias.encoding.kernels import PackedLinear, attend

_QUICK_GELU_SLOPE = 1.702


def is_plain(transformer: Any) -> bool:
    """Whether every block is of the one kind that `TunedTransformer` converts."""
    return hasattr(transformer, "resblocks") and all(
        type(block) is ResidualAttentionBlock
        and isinstance(block.ls_1, nn.Identity)
        and (isinstance(block.mlp.gelu, QuickGELU) or getattr(block.mlp.gelu, "approximate", "") == "none")
        for block in transformer.resblocks
    )


class OneQueryAttention:
    """Attention for a single query token, without projecting every token to a key and a value.

    The query goes back through the key weights, and the tokens are mixed before the value weights.
    The key bias shifts all logits alike, so it drops out.
    """

    def __init__(self, weights: list[Tensor], biases: list[Tensor], output: nn.Linear, heads: int) -> None:
        width = len(weights[0])
        scale = (width // heads) ** -0.5
        self.query = PackedLinear(weights[0] * scale, biases[0] * scale, torch.float32)
        self.keys, self.values = (weight.view(heads, -1, width) for weight in weights[1:])
        self.output = PackedLinear(output.weight, output(biases[2]), torch.float32)

    def __call__(self, token: Tensor, tokens: Tensor, hidden: Tensor | None = None) -> Tensor:
        """token (n, width) attends to tokens (n, length, width), less those that are hidden (n, length)."""
        query = self.query(token).view(len(token), len(self.keys), -1)
        logits = torch.einsum("nhd,hdw->nhw", query, self.keys) @ tokens.mT
        if hidden is not None:
            logits.masked_fill_(hidden[:, None], -torch.inf)
        return self.output(torch.einsum("nhw,hdw->nhd", logits.softmax(-1) @ tokens, self.values).flatten(1))


class _FeedForward:
    def __init__(self, block: Any, dtype: torch.dtype) -> None:
        # QuickGELU(x) = SiLU(1.702 x) / 1.702, and SiLU runs inside the product's kernel.
        quick = isinstance(block.mlp.gelu, QuickGELU)
        slope, activation = (_QUICK_GELU_SLOPE, "swish") if quick else (1.0, "gelu")
        up, down = block.mlp.c_fc, block.mlp.c_proj
        self.norm = block.ln_2
        self.up = PackedLinear(up.weight * slope, up.bias * slope, dtype, activation)
        self.down = PackedLinear(down.weight / slope, down.bias, dtype)

    def __call__(self, x: Tensor) -> Tensor:
        return x.add_(self.down(self.up(self.norm(x))))


class _Block:
    def __init__(self, block: Any, dtype: torch.dtype, causal: bool) -> None:
        attention = block.attn
        self.norm, self.heads, self.causal = block.ln_1, attention.num_heads, causal
        self.project = PackedLinear(attention.in_proj_weight, attention.in_proj_bias, dtype)
        self.output = PackedLinear(attention.out_proj.weight, attention.out_proj.bias, dtype)
        self.feed_forward = _FeedForward(block, dtype)

    def __call__(self, x: Tensor) -> Tensor:
        query, key, value = self.project(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return self.feed_forward(x.add_(self.output(attend(query, key, value, causal=self.causal))))


class TunedTransformer:
    """Gives the last state of one token per row, which is all that CLIP's heads read."""

    def __init__(self, transformer: Any, dtype: torch.dtype, *, causal: bool) -> None:
        *body, last = transformer.resblocks
        self.causal = causal
        self.body = [_Block(block, dtype, causal) for block in body]
        self.norm = last.ln_1
        weights, biases = last.attn.in_proj_weight.chunk(3), last.attn.in_proj_bias.chunk(3)
        self.attend = OneQueryAttention(weights, biases, last.attn.out_proj, last.attn.num_heads)
        self.feed_forward = _FeedForward(last, torch.float32)

    def __call__(self, x: Tensor, positions: Tensor) -> Tensor:
        """x (n, length, width), which is overwritten, and positions (n,) give (n, width)."""
        for block in self.body:
            x = block(x)
        rows = torch.arange(len(x), device=x.device)
        hidden = torch.arange(x.shape[1], device=x.device) > positions[:, None] if self.causal else None
        tokens = self.norm(x)
        return self.feed_forward(x[rows, positions] + self.attend(tokens[rows, positions], tokens, hidden))
