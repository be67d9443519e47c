"""Charts: a score for every span of a sentence, from the judgments of its tests."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Protocol, Self

import numpy as np
import torch

from ctdist.charts.cky import ranked_spans
from ctdist.judge.scorer import Scorer
from ctdist.parsing import constituency
from ctdist.parsing.rules import PAPER, Rules
from ctdist.parsing.units import Units
from ctdist.trees import Span

_BOUNDARIES = frozenset(", ; : --".split())


@dataclass(frozen=True)
class Chart:
    words: list[str]
    tests: np.ndarray  # [tests, 3], from `constituency.plan`
    log_odds: np.ndarray  # [tests], and NaN where not scored
    units: Units | None = None
    penalty: float = 0.0
    templates: tuple[str, ...] = ()

    @classmethod
    def blank(cls, words: list[str], rules: Rules = PAPER) -> Self:
        units = rules.units(words)
        tests = constituency.plan(words, rules.names, units)
        unscored = np.full(len(tests), np.nan, np.float32)
        return cls(words, tests, unscored, units, rules.punctuation_penalty or 0.0, rules.templates)

    def sentences(self, rows: np.ndarray | slice) -> Iterator[list[str]]:
        """What the judge reads for these rows of the plan."""
        return constituency.build(self.words, self.tests[rows], self.templates)

    def cells(self) -> np.ndarray:
        """[tests], the place of each test's span in the flattened scores."""
        return self.tests[:, 0] * (len(self.words) + 1) + self.tests[:, 1]

    def boundaries(self) -> np.ndarray:
        """[n + 1], true where a span that ends there earns the boundary bonus."""
        return np.array([word in _BOUNDARIES for word in self.words] + [True])

    def scores(self, bonus: float = 0.0) -> np.ndarray:
        """[n + 1, n + 1] mean judgments, or 1 for a span with no tests, plus the boundary bonus."""
        size = len(self.words) + 1
        cells = self.cells()
        counts = np.bincount(cells, minlength=size * size)
        sums = np.bincount(cells, torch.from_numpy(self.log_odds).sigmoid().numpy(), size * size)
        means = np.where(counts > 0, sums / np.maximum(counts, 1), 1.0).reshape(size, size)
        return means + bonus * self.boundaries()

    def judged(self, spans: Iterable[Span]) -> dict[Span, float | None]:
        """Each of these fully scored spans' mean judgment, or None if it has no tests."""
        means, tested = self.scores(), set(self.cells().tolist())
        return {
            span: float(means[span]) if span[0] * len(means) + span[1] in tested else None for span in spans
        }

    def decode(self, scores: np.ndarray, count: int = 1) -> list[np.ndarray]:
        """The spans [k, 2] of the best trees under these scores, less the punctuation penalty."""
        if self.units is None:
            return list(ranked_spans(scores, count))
        return list(
            map(self.units.to_tokens, ranked_spans(self.units.select(scores) - self.penalties, count))
        )

    @cached_property
    def penalties(self) -> np.ndarray:
        assert self.units
        return np.float32(self.penalty) * self.units.straddles()


class Team(Protocol):
    """The processes that share the scoring."""

    index: int
    size: int

    def each[T](self, action: Callable[[], T]) -> list[T]:
        """Every member's result, in order."""


class _Alone:
    index, size = 0, 1

    def each[T](self, action: Callable[[], T]) -> list[T]:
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


class Charting:
    """The charts of normalised sentences, filled on demand. Every member must make the same demands."""

    def __init__(
        self,
        scorer: Scorer,
        sentences: Iterable[list[str]],
        advance: Callable[[int], object] = lambda _: None,
        team: Team = ALONE,
        rules: Rules = PAPER,
    ) -> None:
        """`advance` is told of tests as they are scored or skipped."""
        self.scorer, self.advance, self.team = scorer, advance, team
        self.charts = [Chart.blank(words, rules) for words in sentences]
        self._unsettled = [len(chart.tests) for chart in self.charts]

    def score(self, wanted: Mapping[int, np.ndarray]) -> None:
        """Scores these rows of these charts as one stream, but for those that are scored already."""
        charts, team = [self.charts[i] for i in wanted], self.team
        missing = [rows[np.isnan(self.charts[i].log_odds[rows])] for i, rows in wanted.items()]
        if not (total := sum(map(len, missing))):
            return
        ends, members = np.cumsum(list(map(len, missing)))[:-1], scorers_of(total, team.size)
        tests = chain.from_iterable(
            chart.sentences(rows[mine])
            for chart, rows, mine in zip(charts, missing, np.split(members == team.index, ends), strict=True)
        )
        shares = team.each(lambda: self.scorer.log_odds(tests, lambda count: self.advance(count * team.size)))
        log_odds = np.empty(total, np.float32)
        log_odds[np.argsort(members, kind="stable")] = np.concatenate(shares)
        for i, rows, found in zip(wanted, missing, np.split(log_odds, ends), strict=True):
            self.charts[i].log_odds[rows] = found
            self._unsettled[i] -= len(rows)

    def skip(self, finished: Collection[int]) -> None:
        """Counts the rest of these charts' tests as done."""
        count = sum(self._unsettled[i] for i in finished)
        for i in finished:
            self._unsettled[i] = 0
        # `advance` may raise, which it must do on all members or none.
        if count:
            self.team.each(lambda: self.advance(count))
