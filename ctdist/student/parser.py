"""Parsing with a student."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from ctdist.charts.cky import best_spans
from ctdist.charts.inside import marginals
from ctdist.parsing import pieces
from ctdist.parsing.parser import Decoder, Parser
from ctdist.student.model import Head, Reading, charts_of, read
from ctdist.trees import Span

TEMPERATURE = 1.5
"""Flattens the distribution over trees. A student is as sure as its teacher, which is too sure."""

_GROUP_PASSES = 16


@dataclass(kw_only=True)
class StudentParser(Parser):
    head: Head
    chart_words: int = 200

    unit = " words"

    def _cut(self, words: list[str]) -> tuple[list[Span], list[Span]]:
        vocabulary = self.scorer.vocabulary
        return pieces.cut(
            words, lambda part: len(vocabulary.encode(part)) < vocabulary.max_length, self.chart_words
        )

    def _work(self, words: list[str]) -> int:
        return len(words)

    def _load(self, length: int) -> float:
        return (length + 2) / _GROUP_PASSES

    def _decoder(self, parts: list[list[str]], advance: Callable[[int], object]) -> Decoder:
        team = self.team
        worded = [i for i, words in enumerate(parts) if words]
        mine = [parts[i] for i in worded[team.index :: team.size]]
        hands = team.each(partial(read, self.scorer, mine, self._trees))
        found = {i: hands[k % team.size][k // team.size] for k, i in enumerate(worded)}
        advance(sum(map(len, parts)))
        return lambda _: [found.get(i, []) for i in range(len(parts))]

    @torch.inference_mode()
    def _trees(self, readings: list[Reading]) -> list[list[Span]]:
        """The trees with the most spans that are expected to be right."""
        charts = charts_of(self.head(readings), readings)
        trees = (best_spans(marginals(chart / TEMPERATURE)[1]) for chart in charts)
        return [
            list(map(tuple, reading.units.to_tokens(tree).tolist()))
            for reading, tree in zip(readings, trees, strict=True)
        ]
