"""Self-attention over the unpadded rows of a batch."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ctdist.judge.batch import Batch
from ctdist.judge.dropout import dropout

Attend = Callable[[Tensor, Tensor | None, Batch, int, float], Tensor]
"""Takes each token's query, key and value side by side, the batch, the heads and the dropout rate.

Given first tokens' queries as its second argument, it takes keys and values, and answers those alone.
"""


def _parts(projected: Tensor, firsts: Tensor | None, heads: int) -> tuple[Tensor, ...]:
    """Query, key and value, each [..., heads, size]."""
    if firsts is None:
        return projected.unflatten(-1, (3, heads, -1)).unbind(-3)
    return firsts.unflatten(-1, (heads, -1)), *projected.unflatten(-1, (2, heads, -1)).unbind(-3)


def padded(kernel: Callable[[Tensor, Tensor, Tensor, Tensor | None, float], Tensor]) -> Attend:
    def attend(projected: Tensor, firsts: Tensor | None, batch: Batch, heads: int, rate: float) -> Tensor:
        parts = _parts(batch.pad(projected), None if firsts is None else firsts[:, None], heads)
        query, key, value = (part.transpose(1, 2) for part in parts)
        mask = batch.mask[:, None, None] if batch.ragged else None
        attended = kernel(query, key, value, mask, rate).transpose(1, 2).flatten(2)
        return batch.unpad(attended) if firsts is None else attended[:, 0]

    return attend


fused = padded(F.scaled_dot_product_attention)


@padded
def plain(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, rate: float) -> Tensor:
    scores = (query @ key.mT).mul_(query.shape[-1] ** -0.5)
    if mask is not None:
        scores.masked_fill_(~mask, -torch.inf)
    return dropout(scores.softmax(-1), rate) @ value


def variable(projected: Tensor, firsts: Tensor | None, batch: Batch, heads: int, rate: float) -> Tensor:
    """Attention with no padding, for CUDA. It takes only some head sizes."""
    query, key, value = _parts(projected, firsts, heads)
    if query.shape[2] % 8 or query.shape[2] > 128:
        return fused(projected, firsts, batch, heads, rate)
    keys, longest = batch.edges, batch.mask.shape[1]
    if firsts is None and not rate and not torch.is_grad_enabled():
        # Its tiles waste less on sequences as short as a test.
        attended, *_ = torch.ops.aten._efficient_attention_forward(
            query[None], key[None], value[None], None, keys, keys, longest, longest, 0.0, 0, False
        )
        return attended[0].flatten(1)
    queries = keys if firsts is None else torch.arange(len(keys), dtype=keys.dtype, device=keys.device)
    # What torch's `varlen_attn` calls, but with dropout.
    attended, *_ = torch.ops.aten._flash_attention_forward(
        query, key, value, queries, keys, longest if firsts is None else 1, longest, rate, False, False
    )
    return attended.flatten(1)
