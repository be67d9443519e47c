"""Batched CKY over unlabelled binary trees. `scores[i, j]` belongs to the words i to j - 1."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ctdist.trees import Span


def inside(scores: Tensor, combine: Callable[[Tensor, int], Tensor] = torch.amax) -> Tensor:
    """The inside table [batch, start, width] of `scores` [batch, n + 1, n + 1].

    `combine` is the semiring's sum: `torch.amax` gives each span's best tree, and
    `torch.logsumexp` its log partition. Padding never reaches a sentence's own cells.
    """
    n = scores.shape[1] - 1
    # With a second table, by end and falling width, both children of every split are slices.
    by_start, by_end = torch.zeros_like(scores), torch.zeros_like(scores)
    for width in range(1, n + 1):
        cells = scores.diagonal(width, 1, 2)
        if width > 1:
            splits = by_start[:, : n - width + 1, 1:width] + by_end[:, width:, n - width + 1 : n]
            cells = cells + combine(splits, 2)
        by_start[:, : n - width + 1, width] = cells
        by_end[:, width:, n - width] = cells
    return by_start


def best_trees(charts: Sequence[np.ndarray]) -> list[list[Span]]:
    """The spans of two words or more in each chart's best tree. Ties branch right."""
    size = max(map(len, charts), default=1)
    padded = np.zeros((len(charts), size, size))
    for row, chart in zip(padded, charts, strict=True):
        row[: len(chart), : len(chart)] = chart
    tables = inside(torch.from_numpy(padded)).numpy()
    return [_backtrack(table, len(chart) - 1) for table, chart in zip(tables, charts, strict=True)]


def _backtrack(table: np.ndarray, length: int) -> list[Span]:
    spans, pending = [], [(0, length)]
    while pending:
        start, end = pending.pop()
        if end - start > 1:
            spans.append((start, end))
            splits = np.arange(start + 1, end)
            split = int(splits[(table[start, splits - start] + table[splits, end - splits]).argmax()])
            pending += [(split, end), (start, split)]
    return spans
