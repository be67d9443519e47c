"""Sums over all binary trees of a chart, where a tree weighs the exponential of its spans' total."""

import numpy as np
from numpy import ndarray

from ctdist.compiling import compiled


@compiled
def marginals(chart: ndarray) -> tuple[float, ndarray]:
    """The log of all trees' weight, and each span's share of it. Single words' scores are ignored."""
    n = len(chart) - 1
    inside, shares = np.zeros((n + 1, n + 1)), np.zeros((n + 1, n + 1))
    for start in range(n - 2, -1, -1):
        for end in range(start + 2, n + 1):
            top, total = inside[start + 1, end], 0.0
            for split in range(start + 2, end):
                top = max(top, inside[start, split] + inside[split, end])
            for split in range(start + 1, end):
                total += np.exp(inside[start, split] + inside[split, end] - top)
            inside[start, end] = chart[start, end] + top + np.log(total)
    shares[0, n] = 1.0
    for start in range(n - 1):
        for end in range(n, start + 1, -1):
            below = inside[start, end] - chart[start, end]
            for split in range(start + 1, end):
                share = shares[start, end] * np.exp(inside[start, split] + inside[split, end] - below)
                shares[start, split] += share
                shares[split, end] += share
    return inside[0, n], np.triu(shares, 2)
