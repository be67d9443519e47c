"""Pruned searches against whole charts, under made-up judges that know each sentence's phrases."""

from collections import Counter
from random import Random

import numpy as np
import pytest

from ctdist.charts.cky import best_trees
from ctdist.parsing import constituency, forecast
from ctdist.parsing.chart import Chart, Charting
from ctdist.parsing.pruning import find_trees
from ctdist.parsing.span_loss import needed_rows, sample_tests


class Judge:
    """Likes the spans of a hidden tree, and dislikes cuts that lie deep in it."""

    def __init__(self, lengths, confidence=1.0):
        self.sentences = [[f"{number}.{i}" for i in range(n)] for number, n in enumerate(lengths)]
        self.table, self.calls = {}, Counter()
        for words in self.sentences:
            rng, n = np.random.default_rng(len(words)), len(words)
            (tree,) = best_trees([rng.random((n + 1, n + 1))])
            plan = constituency.plan(words)
            for (start, end, _), test in zip(plan, constituency.build(words, plan), strict=True):
                broken = sum(a < start < b < end or start < a < end < b for a, b in tree)
                self.table[tuple(test)] = confidence * (2 - 4 * np.sqrt(broken) + rng.normal())

    def log_odds(self, tests, advance):
        tests = list(map(tuple, tests))
        self.calls.update(tests)
        advance(len(tests))
        return np.array([self.table[test] for test in tests], np.float32)

    def trees(self, exact, bonus=0.0, chosen=slice(None)):
        self.calls.clear()
        self.charting = Charting(self, self.sentences[chosen])
        return find_trees(self.charting, bonus, exact)


@pytest.mark.parametrize("confidence", [0.5, 1, 3])
@pytest.mark.parametrize("bonus", [0, 0.2])
def test_few_tests_find_the_exact_brackets(confidence, bonus):
    judge = Judge(range(15, 31), confidence)
    exact, total = judge.trees(True, bonus), judge.calls.total()
    pruned = judge.trees(False, bonus)
    shared = sum(len(set(a) & set(b)) for a, b in zip(exact, pruned, strict=True))
    assert shared > 0.95 * sum(map(len, exact))
    assert judge.calls.total() < total / 3
    for chart, tree in zip(judge.charting.charts, pruned, strict=True):
        assert all(np.isfinite(chart.scores()[span]) for span in tree)


def test_longer_sentences_save_more():
    judge = Judge([10, 20, 40])
    judge.trees(False)
    short, middling, long = (np.isfinite(chart.log_odds).mean() for chart in judge.charting.charts)
    assert short > middling > long


def test_boundless_optimism_is_exact(monkeypatch):
    monkeypatch.setattr(forecast, "OPTIMISM", 1e3)
    own, *others = forecast._priors(len(constituency.TESTS))
    monkeypatch.setattr(forecast, "_priors", lambda _: (np.eye(len(own)), *others))
    judge = Judge(range(1, 14), 0.3)
    assert judge.trees(False) == judge.trees(True)


def test_a_tree_depends_on_neither_neighbours_nor_earlier_searches():
    judge = Judge(range(1, 22))
    alone = [judge.trees(False, 0.3, slice(i, i + 1))[0] for i in range(21)]
    judge.trees(False, 0.0)
    assert find_trees(judge.charting, 0.3, False) == alone
    assert max(judge.calls.values()) == 1


def test_progress_adds_up_to_all_tests():
    judge, counts = Judge([2, 9, 17]), []
    charting = Charting(judge, judge.sentences, counts.append)
    for bonus in (0.0, 0.3):
        find_trees(charting, bonus, False)
        assert sum(counts) == sum(len(chart.tests) for chart in charting.charts)


def test_the_forecast_is_gaussian_conditioning():
    """One score leaves nothing for the filter to approximate but covariances between its vectors."""
    words = list("abcde")
    plan = constituency.plan(words)
    same = plan[:, None, :2] == plan[None, :, :2]
    kinds = np.ix_(plan[:, 2], plan[:, 2])
    own, start, end, sentence = (matrix[kinds] for matrix in forecast._priors(8))
    prior = sentence + same.all(2) * own + same[..., 0] * start + same[..., 1] * end
    model = forecast.Forecast(words, plan)
    model.observe(np.array([30]), np.float32([2.5]))
    found = [
        forecast._predict(model._state, span, kind, np.empty((3, 8)))[0]
        for span, kind in zip(model._spans, plan[:, 2], strict=True)
    ]
    np.testing.assert_allclose(found, prior[30] / prior[30, 30] * 2.5)


def test_sampled_tests_are_fair_and_their_spans_fully_scored():
    judge = Judge([12])
    chart, counts = Chart.blank(judge.sentences[0]), 0
    for seed in range(2_000):
        counts += sample_tests(chart, 16, Random(seed))
    expected = 2_000 * 16 / len(chart.tests)
    assert np.abs(counts - expected).max() < 4.5 * expected**0.5

    charting = Charting(judge, judge.sentences)
    sampled = sample_tests(chart, 16, Random(0))
    find_trees(charting, 0.0, False, [needed_rows(chart, sampled)])
    scores = charting.charts[0].scores()
    assert np.isfinite(scores[chart.tests[sampled, 0], chart.tests[sampled, 1]]).all()
    assert np.isnan(scores).any()
