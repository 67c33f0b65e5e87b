"""Attention of every token to every other. In bfloat16, two oneDNN products are far faster than torch's CPU kernel."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from clipbias.encoding import kernels

_LONGEST = 196
"""The products round the logits, which adds 60% to the error of likelihoods with ViT-L/14's 257 tokens."""
_CACHED_LOGITS = 320_000
_LARGEST_LOGIT = 16


def attend(query: Tensor, key: Tensor, value: Tensor, *, causal: bool) -> Tensor:
    """Each of (n, heads, length, width) gives (n, length, heads * width)."""
    n, heads, length, width = query.shape
    if query.dtype != torch.bfloat16 or length > _LONGEST or not kernels.uses_onednn(query.device):
        return functional.scaled_dot_product_attention(query, key, value, is_causal=causal).transpose(1, 2).flatten(2)
    result, totals = query.new_empty(n, length, heads, width), query.new_empty(n, heads, length, 1)
    mixed, step = result.transpose(1, 2), max(_CACHED_LOGITS // (heads * length**2), 1)
    for part in (slice(start, start + step) for start in range(0, n, step)):
        queries, keys, values = (side[part].flatten(0, 1).contiguous() for side in (query, key, value))
        # bfloat16 has float32's range, so softmax need not find each row's largest logit, which is most of its time.
        weights = query.new_empty(len(keys), length, length)
        weights.baddbmm_(queries, keys.mT, beta=0, alpha=width**-0.5 / math.log(2)).exp2_()
        torch.sum(weights.tril_() if causal else weights, -1, keepdim=True, out=totals[part].flatten(0, 1))
        torch.div(torch.bmm(weights, values).unflatten(0, (-1, heads)), totals[part], out=mixed[part])
    # Large logits lose the most by rounding, and may overflow. The few heads that have them are done again.
    again = ~(totals.log().abs_() < _LARGEST_LOGIT).flatten(2).all(2)
    if again.any():
        queries, keys, values = (side[again][None] for side in (query, key, value))
        mixed[again] = functional.scaled_dot_product_attention(queries, keys, values, is_causal=causal)[0]
    return result.flatten(2)
