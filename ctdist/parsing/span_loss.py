"""Refinement's loss: cross-entropy between span scores and the tree, through a sample of tests."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
import torch
from torch import Tensor, nn

from ctdist.judge.batch import Batch, send, under_budget
from ctdist.judge.vocabulary import Vocabulary
from ctdist.parsing.chart import Chart
from ctdist.trees import Span


@dataclass(frozen=True)
class SampledSpan:
    sequences: list[list[int]]
    """The span's sampled tests."""
    sign: float
    """1 if the span is in the tree, and -1 if not."""
    others: float
    """The other tests' summed probability of agreeing with `sign`."""
    tests: int

    @property
    def tokens(self) -> int:
        return sum(map(len, self.sequences))


def sample_tests(chart: Chart, count: int, rng: Random) -> np.ndarray:
    """Marks `count` of the sentence's tests, drawn uniformly from all of them, whatever pruning skips."""
    sampled = np.zeros(len(chart.tests), bool)
    sampled[rng.sample(range(len(sampled)), min(count, len(sampled)))] = True
    return sampled


def needed_rows(chart: Chart, sampled: np.ndarray) -> np.ndarray:
    """Every test of the spans that hold a sampled one."""
    cells = chart.cells()
    return np.flatnonzero(np.isin(cells, cells[sampled]))


def sampled_spans(
    chart: Chart, tree: Collection[Span], sampled: np.ndarray, vocabulary: Vocabulary
) -> list[SampledSpan]:
    """The spans that hold the sampled tests. The chart's `needed_rows` must be scored."""
    spans = []
    for start, end in np.unique(chart.tests[sampled, :2], axis=0).tolist():
        own = (chart.tests[:, 0] == start) & (chart.tests[:, 1] == end)
        sign = 1.0 if (start, end) in tree else -1.0
        others = torch.from_numpy(sign * chart.log_odds[own & ~sampled]).sigmoid().sum().item()
        sequences = list(map(vocabulary.encode, chart.sentences(own & sampled)))
        spans.append(SampledSpan(sequences, sign, others, int(own.sum())))
    return spans


@dataclass(frozen=True)
class SpanLoss:
    """`weight` times the summed loss of these spans."""

    spans: Sequence[SampledSpan]
    weight: float

    @property
    def tokens(self) -> int:
        return sum(span.tokens for span in self.spans)

    def split(self, tokens: int) -> list[SpanLoss]:
        groups = under_budget([span.tokens for span in self.spans], tokens)
        return [SpanLoss([self.spans[i] for i in group], self.weight) for group in groups]

    def __call__(self, judge: nn.Module, device: torch.device) -> Tensor:
        log_odds = judge(Batch.of([ids for span in self.spans for ids in span.sequences], device))
        owners = send(np.array([i for i, span in enumerate(self.spans) for _ in span.sequences]), device)
        signs, others, tests = send(
            np.array([(s.sign, s.others, s.tests) for s in self.spans], np.float32), device
        ).T
        # 1 - mean(p) is mean(sigmoid(-z)), which keeps its precision when the judge is confident.
        agreement = others.index_add(0, owners, (signs[owners] * log_odds).sigmoid()) / tests
        return -self.weight * agreement.clamp_min(torch.finfo(agreement.dtype).tiny).log().sum()
