"""What the parsers share that read a sentence once: students and RNNGs."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

import numpy as np

from ctdist.charts.cky import ranked_spans
from ctdist.judge.scorer import Scorer
from ctdist.parsing import pieces
from ctdist.parsing.parser import Decoder, Parser, Ranked
from ctdist.parsing.units import Units
from ctdist.trees import Span

_GROUP_PASSES = 16


@dataclass(kw_only=True)
class OnePassParser(Parser):
    scorer: Scorer | None
    """The encoder, if there is one."""
    chart_words: int = 200

    unit = " words"

    @abstractmethod
    def _trees(self, sentences: list[list[str]]) -> list[Ranked]: ...

    def _decode(self, chart: np.ndarray, shares: np.ndarray, units: Units) -> Ranked:
        """The chart's best trees, each span with its share. The whole sentence is no choice, and has none."""
        ranked: Ranked = []
        for tree in ranked_spans(chart, self.best):
            scores = [None, *shares[tree[1:, 0], tree[1:, 1]].clip(max=1).tolist()][: len(tree)]
            ranked.append(dict(zip_longest(map(tuple, units.to_tokens(tree).tolist()), scores)))
        return ranked

    def _cut(self, words: list[str]) -> tuple[list[Span], list[Span]]:
        return pieces.cut(words, self._fits, self.chart_words)

    def _fits(self, words: list[str]) -> bool:
        return (
            not self.scorer or len(self.scorer.vocabulary.encode(words)) < self.scorer.vocabulary.max_length
        )

    def _work(self, words: list[str]) -> int:
        return len(words)

    def _load(self, length: int) -> float:
        return (length + 2) / _GROUP_PASSES

    def _decoder(self, parts: list[list[str]], advance: Callable[[int], object]) -> Decoder:
        team = self.team
        worded = [i for i, words in enumerate(parts) if words]
        hands = team.each(partial(self._trees, [parts[i] for i in worded[team.index :: team.size]]))
        found = {i: hands[k % team.size][k // team.size] for k, i in enumerate(worded)}
        advance(sum(map(len, parts)))
        return lambda _: [found.get(i, [{}]) for i in range(len(parts))]
