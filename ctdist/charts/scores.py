"""Between a network's span scores, which are laid end to end in one tensor, and each sentence's chart."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor


def pair_scores(
    opening: Tensor, closing: Tensor, sizes: list[int], score: Callable[[Tensor], Tensor]
) -> Tensor:
    """Each sentence's [size, size] scores, by a hidden layer that sums a row for each edge of the span."""
    pairs = zip(opening.split(sizes), closing.split(sizes), strict=True)
    return torch.cat([score((a[:, None] + b).relu_()).flatten() for a, b in pairs]).float()


def charts_of(scores: Tensor, lengths: Sequence[int]) -> list[np.ndarray]:
    """The charts of sentences of these lengths."""
    sizes = np.array(lengths) + 1
    flat = np.split(scores.detach().cpu().numpy().astype(float), np.cumsum(sizes**2)[:-1])
    return [chart.reshape(size, size) for chart, size in zip(flat, sizes, strict=True)]


def with_slopes(value: float, scores: Tensor, slopes: Sequence[np.ndarray]) -> Tensor:
    """The value, with this gradient by each chart, so that autograd need not walk the charts."""
    flat = torch.from_numpy(np.concatenate([slope.ravel() for slope in slopes], dtype=np.float32))
    linear = (scores * flat.to(scores.device)).sum()
    return linear - linear.detach() + float(value)
