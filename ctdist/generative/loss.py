"""The two objectives: the likelihood of given trees, and the ELBO."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ctdist.charts.inside import entropy, marginals, sample_spans
from ctdist.charts.scores import charts_of, with_slopes
from ctdist.generative.plan import Plan
from ctdist.generative.words import Example
from ctdist.judge.batch import under_budget


@dataclass(frozen=True)
class _Term:
    examples: Sequence[Example]
    given: Sequence[np.ndarray]
    """What each example comes with."""
    weight: float

    @property
    def lengths(self) -> list[int]:
        return [len(example.ids) for example in self.examples]

    @property
    def sizes(self) -> list[int]:
        return self.lengths

    @property
    def tokens(self) -> int:
        return sum(self.sizes)

    def split(self, tokens: int) -> list[Self]:
        return [
            replace(self, examples=[self.examples[i] for i in group], given=[self.given[i] for i in group])
            for group in under_budget(self.sizes, tokens)
        ]


class JointLoss(_Term):
    """`weight` times the sum of -log p(x, z) - log q(z | x). Each example comes with its spans [n - 1, 2]."""

    def __call__(self, model: Any, device: torch.device) -> Tensor:
        ids, rows, scores = model(self.examples)
        words, actions = model.p(ids, rows, Plan.of([spans[None] for spans in self.given], device))
        value, slopes = 0.0, []
        for chart, spans in zip(charts_of(scores, self.lengths), self.given, strict=True):
            total, shares = marginals(chart)
            value += total - chart[tuple(spans.T)].sum()
            shares[tuple(spans.T)] -= 1
            slopes.append(shares)
        return self.weight * (with_slopes(value, scores, slopes) - (words + actions).sum())


@dataclass(frozen=True)
class ElboLoss(_Term):
    """`weight` times the sum of minus the ELBO. Each example comes with uniform draws [samples, n - 1]."""

    prior: float = 1.0
    """What the actions' log probability and q's entropy count for, which is less while annealing."""

    @property
    def sizes(self) -> list[int]:
        """The budget of a pass allows for 8 samples."""
        return [n * -(-len(draws) // 8) for n, draws in zip(self.lengths, self.given, strict=True)]

    def __call__(self, model: Any, device: torch.device) -> Tensor:
        ids, rows, scores = model(self.examples)
        charts = charts_of(scores, self.lengths)
        trees = [sample_spans(chart, draws)[0] for chart, draws in zip(charts, self.given, strict=True)]
        words, actions = model.p(ids, rows, Plan.of(trees, device))
        joint = (words + self.prior * actions).view(len(charts), -1)

        # Each sample against the mean of the others. These sum to 0, so log q's normaliser drops out.
        rewards = joint.detach().cpu().numpy().astype(float)
        advantages = (rewards - rewards.mean(1, keepdims=True)) / (rewards.shape[1] - 1)
        value, slopes = 0.0, []
        for chart, samples, advantage in zip(charts, trees, advantages, strict=True):
            nats, slope = entropy(chart, marginals(chart)[1])
            value += self.prior * nats
            slopes.append(self.prior * slope)
            np.add.at(slopes[-1], (samples[..., 0], samples[..., 1]), advantage[:, None])
        return -self.weight * (joint.mean(1).sum() + with_slopes(value, scores, slopes))
