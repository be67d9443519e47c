"""The distribution over a chart's binary trees, where a tree weighs the exponential of its spans' total.

Single words' scores are ignored. All that is here reads one table of inside sums.
"""

import numpy as np
from numpy import ndarray

from ctdist.compiling import compiled


@compiled
def _inside(chart: ndarray) -> ndarray:
    n = len(chart) - 1
    inside = np.zeros((n + 1, n + 1))
    for start in range(n - 2, -1, -1):
        for end in range(start + 2, n + 1):
            top, total = inside[start + 1, end], 0.0
            for split in range(start + 2, end):
                top = max(top, inside[start, split] + inside[split, end])
            for split in range(start + 1, end):
                total += np.exp(inside[start, split] + inside[split, end] - top)
            inside[start, end] = chart[start, end] + top + np.log(total)
    return inside


@compiled
def _chance(chart: ndarray, inside: ndarray, start: int, split: int, end: int) -> float:
    """That a span of the tree is split here."""
    return np.exp(chart[start, end] + inside[start, split] + inside[split, end] - inside[start, end])


@compiled
def marginals(chart: ndarray) -> tuple[float, ndarray]:
    """The log of all trees' weight, and each span's share of it."""
    n, inside = len(chart) - 1, _inside(chart)
    shares = np.zeros((n + 1, n + 1))
    shares[0, n] = 1.0
    for start in range(n - 1):
        for end in range(n, start + 1, -1):
            for split in range(start + 1, end):
                share = shares[start, end] * _chance(chart, inside, start, split, end)
                shares[start, split] += share
                shares[split, end] += share
    return inside[0, n], np.triu(shares, 2)


@compiled
def entropy(chart: ndarray, shares: ndarray) -> tuple[float, ndarray]:
    """The trees' entropy, and its gradient by the chart. Takes the spans' shares from `marginals`."""
    n, inside = len(chart) - 1, _inside(chart)
    means = np.zeros((n + 1, n + 1))  # the expected total of a span's subtree
    for start in range(n - 2, -1, -1):
        for end in range(start + 2, n + 1):
            mean = chart[start, end]
            for split in range(start + 1, end):
                mean += _chance(chart, inside, start, split, end) * (means[start, split] + means[split, end])
            means[start, end] = mean
    # The gradient is minus the covariance of each span's presence with the tree's total.
    slopes = np.zeros((n + 1, n + 1))
    for start in range(n - 1):
        for end in range(n, start + 1, -1):
            for split in range(start + 1, end):
                excess = chart[start, end] + means[start, split] + means[split, end] - means[start, end]
                slope = slopes[start, end] - shares[start, end] * excess
                slope *= _chance(chart, inside, start, split, end)
                slopes[start, split] += slope
                slopes[split, end] += slope
    return inside[0, n] - means[0, n], np.triu(slopes, 2)


@compiled
def sample_spans(chart: ndarray, draws: ndarray) -> tuple[ndarray, ndarray]:
    """A tree [n - 1, 2] for each row of uniform draws [trees, n - 1], and its log probability."""
    n, inside = len(chart) - 1, _inside(chart)
    trees, totals = np.empty((len(draws), n - 1, 2), np.int64), np.full(len(draws), -inside[0, n])
    trees[:, :1, 0], trees[:, :1, 1] = 0, n
    for number, spans in enumerate(trees):
        for row in range(n - 1):
            start, end = spans[row, 0], spans[row, 1]
            totals[number] += chart[start, end]
            split, left = start + 1, draws[number, row]
            while split < end - 1:
                left -= _chance(chart, inside, start, split, end)
                if left < 0:
                    break
                split += 1
            # A subtree over k words takes k - 1 rows.
            if split - start > 1:
                spans[row + 1, 0], spans[row + 1, 1] = start, split
            if end - split > 1:
                spans[row + split - start, 0], spans[row + split - start, 1] = split, end
    return trees, totals
