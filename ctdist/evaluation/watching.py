"""Scoring a judge on people's judgments while it trains. The scores choose nothing."""

import logging

import numpy as np

from ctdist.corpus.judgments import Judgments
from ctdist.evaluation.acceptability import agreement, describe
from ctdist.hardware import Hardware
from ctdist.judge.model import Judge
from ctdist.judge.scorer import Scorer
from ctdist.training.ranks import Ranks
from ctdist.training.task import Weights

log = logging.getLogger(__name__)


class Watch:
    def __init__(
        self, judgments: Judgments, judge: Judge, hardware: Hardware, ranks: Ranks, every: int
    ) -> None:
        self.judgments, self.scorer, self.ranks, self.every = judgments, Scorer(judge, hardware), ranks, every
        self.figures: dict[str, float] = {}

    def check(self, step: int, weights: Weights, last: bool) -> None:
        """Sets the figures for a step that is about to be taken. Every rank must call."""
        self.figures = {}
        if step % self.every and not last:
            return
        self.scorer.load(weights())
        mine = np.array_split(range(len(self.judgments.good)), self.ranks.size)[self.ranks.index]
        shares = self.ranks.each(lambda: self.scorer.judge(self.judgments[row] for row in mine))
        found = agreement(self.judgments, np.concatenate(shares))
        self.figures = {name: found[name] for name in ("matthews", "accuracy") if name in found}
        log.info("After %d steps: %s", step, describe(found))
