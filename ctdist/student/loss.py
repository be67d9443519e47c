"""The student's loss: minus the log probability of the binary trees that hold the teacher's brackets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ctdist.charts.inside import marginals
from ctdist.charts.scores import charts_of, with_slopes
from ctdist.judge.batch import under_budget
from ctdist.student.model import Reading

# The compiled loops assume finite numbers.
_FORBIDDEN = -1e4


def _crossing(spans: np.ndarray, size: int) -> np.ndarray:
    """[size, size], true for each span that crosses one of these."""
    crossed = np.zeros((size, size), bool)
    for start, end in spans.tolist():
        crossed[:start, start + 1 : end] = crossed[start + 1 : end, end + 1 :] = True
    return crossed


@dataclass(frozen=True)
class TreeLoss:
    """`weight` times the summed loss. Where a teacher's tree is flat, any way to split it will do."""

    readings: Sequence[Reading]
    trees: Sequence[np.ndarray]
    """Spans [k, 2] of units."""
    weight: float

    @property
    def tokens(self) -> int:
        return sum(len(reading.rows) for reading in self.readings)

    def split(self, tokens: int) -> list[TreeLoss]:
        return [
            TreeLoss([self.readings[i] for i in group], [self.trees[i] for i in group], self.weight)
            for group in under_budget([len(reading.rows) for reading in self.readings], tokens)
        ]

    def __call__(self, head: nn.Module, device: torch.device) -> Tensor:
        scores = head(self.readings)
        value, slopes = 0.0, []
        charts = charts_of(scores, [len(reading.units) for reading in self.readings])
        for chart, tree in zip(charts, self.trees, strict=True):
            every, expected = marginals(chart)
            agreeing, wanted = marginals(chart + _FORBIDDEN * _crossing(tree, len(chart)))
            value += every - agreeing
            slopes.append(expected - wanted)
        return self.weight * with_slopes(value, scores, slopes)
