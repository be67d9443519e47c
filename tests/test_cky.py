import numpy as np
import pytest

from ctdist.charts.cky import best_trees


def all_trees(start, end):
    if end - start == 1:
        return [[]]
    return [
        [(start, end), *left, *right]
        for split in range(start + 1, end)
        for left in all_trees(start, split)
        for right in all_trees(split, end)
    ]


def total(chart, spans):
    return sum(chart[span] for span in spans)


@pytest.mark.parametrize("seed", range(5))
def test_a_ragged_batch_matches_enumeration(seed):
    rng = np.random.default_rng(seed)
    charts = [rng.normal(size=(n + 1, n + 1)) for n in rng.permutation(np.arange(1, 9))]
    for chart, found in zip(charts, best_trees(charts), strict=True):
        best = max(all_trees(0, len(chart) - 1), key=lambda spans: total(chart, spans))
        assert sorted(found) == sorted(best)


def test_ties_branch_right():
    assert best_trees([np.ones((5, 5))]) == [[(0, 4), (1, 4), (2, 4)]]
