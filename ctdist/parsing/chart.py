"""Charts: a score for every span of a sentence, from the judgments of its tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch

from ctdist.charts.cky import best_trees
from ctdist.judge.scorer import Scorer
from ctdist.parsing import constituency
from ctdist.trees import Span

_BOUNDARIES = frozenset(", ; : --".split())


@dataclass(frozen=True)
class Chart:
    words: list[str]
    tests: np.ndarray  # [tests, 3], from `constituency.plan`
    log_odds: np.ndarray  # [tests]

    def scores(self, bonus: float = 0.0) -> np.ndarray:
        """[n + 1, n + 1] mean judgments, or 1 for a span with no tests, plus the boundary bonus."""
        size = len(self.words) + 1
        cells = self.tests[:, 0] * size + self.tests[:, 1]
        counts = np.bincount(cells, minlength=size * size)
        sums = np.bincount(cells, torch.from_numpy(self.log_odds).sigmoid().numpy(), size * size)
        means = np.where(counts > 0, sums / np.maximum(counts, 1), 1.0).reshape(size, size)
        at_boundary = np.array([word in _BOUNDARIES for word in self.words] + [True])
        return means + bonus * at_boundary


def cost(length: int) -> int:
    """Roughly the words in all of a sentence's tests."""
    return 4 * length * (length - 1) * (length + 4)


def score_charts(
    scorer: Scorer, sentences: Sequence[list[str]], advance: Callable[[int], object] | None = None
) -> list[Chart]:
    """The charts of normalised sentences, whose tests are scored as one stream."""
    plans = [constituency.plan(words) for words in sentences]
    log_odds = scorer.log_odds(chain.from_iterable(map(constituency.build, sentences, plans)), advance)
    parts = np.split(log_odds, np.cumsum([len(rows) for rows in plans], dtype=int))
    return list(map(Chart, sentences, plans, parts))


def decode(charts: Sequence[Chart], bonus: float) -> list[list[Span]]:
    return best_trees([chart.scores(bonus) for chart in charts])
