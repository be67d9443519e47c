"""Parsing with a judge."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ctdist.hardware import Hardware
from ctdist.judge.scorer import Scorer
from ctdist.parsing import pieces
from ctdist.parsing.chart import Charting, cost
from ctdist.parsing.parser import Decoder, Parser, Ranked
from ctdist.parsing.pruning import find_trees, ranked_trees
from ctdist.parsing.rules import PAPER, Rules
from ctdist.trees import Span

PIECE_WORDS = 20
"""A chart costs its length cubed, so a sentence that must be cut is cut small."""

_GROUP_PASSES = 32
# A search asks for a small share of a chart in each round.
_PRUNED_GROUP_PASSES = 1_024


@dataclass(kw_only=True)
class JudgeParser(Parser):
    scorer: Scorer
    rules: Rules = PAPER
    exact: bool = False
    chart_words: int = 60

    # Tests tell the time left better than sentences do.
    unit = " tests"

    @property
    def hardware(self) -> Hardware:
        return self.scorer.hardware

    @property
    def hyphens_join(self) -> bool:
        return self.rules.punctuation_penalty is not None

    def _cut(self, words: list[str]) -> tuple[list[Span], list[Span]]:
        return pieces.cut(words, self._fits, self.chart_words, PIECE_WORDS)

    def _fits(self, words: list[str]) -> bool:
        """Whether the encoder can take each test whole. Coordination at most doubles the sentence."""
        vocabulary = self.scorer.vocabulary
        return len(vocabulary.encode([*words, "it", "was", "that", *words])) < vocabulary.max_length

    def _work(self, words: list[str]) -> int:
        return len(self.rules.plan(words))

    def _load(self, length: int) -> float:
        return cost(length) / (_GROUP_PASSES if self.exact else _PRUNED_GROUP_PASSES)

    def _decoder(self, parts: list[list[str]], advance: Callable[[int], object]) -> Decoder:
        charting = Charting(self.scorer, parts, advance, self.team, self.rules)
        return partial(self._trees, charting)

    def _trees(self, charting: Charting, bonus: float) -> list[Ranked]:
        if self.exact:
            found = ranked_trees(charting, bonus, self.best)
        else:
            found = [[tree] for tree in find_trees(charting, bonus, exact=False)]
        return [list(map(chart.judged, trees)) for chart, trees in zip(charting.charts, found, strict=True)]
