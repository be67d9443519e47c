from collections import Counter

import numpy as np
import pytest
import torch

from ctdist.charts.cky import best_trees, ranked_spans
from ctdist.charts.inside import entropy, marginals, sample_spans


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
    assert ranked_spans(np.ones((5, 5)), 3)[0].tolist() == [[0, 4], [1, 4], [2, 4]]


@pytest.mark.parametrize("n", range(1, 8))
def test_the_k_best_match_enumeration(n):
    chart = np.random.default_rng(n).normal(size=(n + 1, n + 1))
    ranked = sorted(all_trees(0, n), key=lambda spans: -total(chart, spans))
    for count in (1, 2, 7, 200):
        assert [list(map(tuple, tree)) for tree in ranked_spans(chart, count).tolist()] == ranked[:count]


@pytest.mark.parametrize("scale", [1, 300])
@pytest.mark.parametrize("n", range(1, 8))
def test_the_partition_and_the_entropy_match_enumeration(n, scale):
    chart = np.random.default_rng(n).normal(size=(n + 1, n + 1)) * scale
    scores = torch.tensor(chart, requires_grad=True)
    totals = torch.stack([0 * scores.sum() + total(scores, spans) for spans in all_trees(0, n)])
    wanted = [totals.logsumexp(0), -(totals.softmax(0) * totals.log_softmax(0)).sum()]
    found = [marginals(chart), entropy(chart, marginals(chart)[1])]
    for (value, slopes), expected in zip(found, wanted, strict=True):
        assert value == pytest.approx(expected.item(), abs=1e-8)
        np.testing.assert_allclose(
            slopes, torch.autograd.grad(expected, scores, retain_graph=True)[0], atol=1e-8
        )


@pytest.mark.parametrize("n", [1, 2, 4, 6])
def test_trees_are_drawn_as_often_as_enumeration_says(n):
    rng, count = np.random.default_rng(n), 20_000
    chart = rng.normal(size=(n + 1, n + 1))
    weights = {tuple(spans): np.exp(total(chart, spans)) for spans in all_trees(0, n)}
    chances = {spans: weight / sum(weights.values()) for spans, weight in weights.items()}
    trees, log_chances = sample_spans(chart, rng.random((count, n - 1)))
    drawn = [tuple(map(tuple, tree)) for tree in trees.tolist()]
    np.testing.assert_allclose(np.exp(log_chances), [chances[tree] for tree in drawn])
    counts = Counter(drawn)
    for tree, chance in chances.items():
        assert abs(counts[tree] - chance * count) < 4 * (chance * count) ** 0.5 + 1
