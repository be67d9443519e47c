"""Charts: a score for every span of a sentence, from the judgments of its tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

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


class Team(Protocol):
    """The processes that share the scoring. All must ask for the same charts."""

    index: int
    size: int

    def each(self, action: Callable[[], np.ndarray]) -> list[np.ndarray]:
        """Every member's result, in order."""


class _Alone:
    index, size = 0, 1

    def each(self, action: Callable[[], np.ndarray]) -> list[np.ndarray]:
        return [action()]


ALONE = _Alone()


def cost(length: int) -> int:
    """Roughly the words in all of a sentence's tests."""
    return 4 * length * (length - 1) * (length + 4)


def scorers_of(tests: int, size: int) -> np.ndarray:
    """Which member scores each test: one each from every run of `size` tests.

    One long sentence can outweigh a member's fair share, so tests are dealt and not sentences.
    Each round is shuffled, or one member might get every span's longest test.
    """
    rounds = np.tile(np.arange(size), (-(-tests // size), 1))
    return np.random.default_rng(0).permuted(rounds, axis=1).ravel()[:tests]


def score_charts(
    scorer: Scorer,
    sentences: Sequence[list[str]],
    advance: Callable[[int], object] = lambda _: None,
    team: Team = ALONE,
) -> list[Chart]:
    """The charts of normalised sentences, whose tests each member scores as one stream."""
    plans = [constituency.plan(words) for words in sentences]
    ends = np.cumsum([len(rows) for rows in plans], dtype=int)
    members = scorers_of(sum(map(len, plans)), team.size)
    mine = map(np.ndarray.__getitem__, plans, np.split(members == team.index, ends))
    tests = chain.from_iterable(map(constituency.build, sentences, mine))
    shares = team.each(lambda: scorer.log_odds(tests, lambda count: advance(count * team.size)))
    log_odds = np.empty(len(members), np.float32)
    log_odds[np.argsort(members, kind="stable")] = np.concatenate(shares)
    return list(map(Chart, sentences, plans, np.split(log_odds, ends)))


def decode(charts: Sequence[Chart], bonus: float) -> list[list[Span]]:
    return best_trees([chart.scores(bonus) for chart in charts])
