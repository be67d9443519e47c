"""CKY over unlabelled binary trees. `chart[i, j]` belongs to the words i to j - 1."""

from collections.abc import Iterable

import numpy as np
from numpy import ndarray

from ctdist.compiling import compiled
from ctdist.trees import Span


@compiled
def best_spans(chart: ndarray) -> ndarray:
    """The best tree's spans [n - 1, 2] of two words or more, parents first. Ties branch right."""
    n = len(chart) - 1
    # best[i, j] is mirrored in best[j, i], so that both children of every split lie along rows.
    best, splits = np.zeros((n + 1, n + 1)), np.empty((n + 1, n + 1), np.int64)
    for start in range(n - 2, -1, -1):
        for end in range(start + 2, n + 1):
            top, where = best[end, start + 1], start + 1
            for split in range(start + 2, end):
                total = best[start, split] + best[end, split]
                if total > top:
                    top, where = total, split
            best[start, end] = best[end, start] = top + chart[start, end]
            splits[start, end] = where
    spans = np.empty((max(n - 1, 0), 2), np.int64)
    spans[:1, 0], spans[:1, 1] = 0, n
    for row in range(len(spans)):
        start, end = spans[row, 0], spans[row, 1]
        split = splits[start, end]
        # A subtree over k words takes k - 1 rows.
        if split - start > 1:
            spans[row + 1, 0], spans[row + 1, 1] = start, split
        if end - split > 1:
            spans[row + split - start, 0], spans[row + split - start, 1] = split, end
    return spans


def best_trees(charts: Iterable[ndarray]) -> list[list[Span]]:
    return [list(map(tuple, best_spans(chart).tolist())) for chart in charts]


def ranked_spans(chart: ndarray, count: int) -> ndarray:
    """The best `count` trees [trees, n - 1, 2] in order, or all if there are fewer."""
    return best_spans(chart)[None] if count == 1 else _ranked(chart, count)


@compiled
def _ranked(chart: ndarray, count: int) -> ndarray:
    n = len(chart) - 1
    found, totals = np.ones((n + 1, n + 1), np.int64), np.zeros((n + 1, n + 1, count))
    # Each of a span's best subtrees is a split, and a rank among each child's own.
    ways = np.empty((n + 1, n + 1, count, 3), np.int64)
    for start in range(n - 2, -1, -1):
        for end in range(start + 2, n + 1):
            held, best, how = 0, totals[start, end], ways[start, end]
            for split in range(start + 1, end):
                for left in range(found[start, split]):
                    for right in range(found[split, end]):
                        total = totals[start, split, left] + totals[split, end, right]
                        if held == count and total <= best[-1]:
                            break
                        held = min(held + 1, count)
                        place = held - 1
                        while place and total > best[place - 1]:
                            best[place] = best[place - 1]
                            for part in range(3):
                                how[place, part] = how[place - 1, part]
                            place -= 1
                        best[place], how[place, 0], how[place, 1], how[place, 2] = total, split, left, right
            found[start, end] = held
            best += chart[start, end]
    trees = np.empty((found[0, n], max(n - 1, 0), 2), np.int64)
    for number, spans in enumerate(trees):
        pending, row = [(0, n, number)], 0
        while pending:
            start, end, rank = pending.pop()
            if end - start > 1:
                spans[row, 0], spans[row, 1], way = start, end, ways[start, end, rank]
                pending.append((way[0], end, way[2]))
                pending.append((start, way[0], way[1]))
                row += 1
    return trees
