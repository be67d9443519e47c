"""The parser: sentences in, trees out, a bounded group at a time."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from ctdist.corpus.normalize import Normalized, normalize
from ctdist.corpus.passages import Sentence, checked
from ctdist.corpus.tokens import tokenize
from ctdist.hardware import Hardware
from ctdist.judge import storage
from ctdist.judge.scorer import Scorer
from ctdist.options import ParseOptions
from ctdist.parsing import constituency, pieces
from ctdist.parsing.chart import ALONE, Chart, Team, cost, decode, score_charts
from ctdist.parsing.restore import restore
from ctdist.trees import Span, Tree

log = logging.getLogger(__name__)

_GROUP_BATCHES = 16
_GROUP_SENTENCES = 256


@dataclass(frozen=True)
class _Job:
    sentence: Sentence
    normalized: Normalized
    pieces: list[Span]
    joins: list[Span]

    def parts(self) -> list[list[str]]:
        return [self.normalized.words[start:end] for start, end in self.pieces]


@dataclass(frozen=True)
class Charted:
    """A group of sentences with their charts, which can be decoded under any bonus."""

    jobs: list[_Job]
    charts: list[Chart]

    def trees(self, bonus: float) -> Iterator[Tree]:
        decoded = iter(decode(self.charts, bonus))
        for job in self.jobs:
            spans = list(job.joins)
            for (offset, _), found in zip(job.pieces, islice(decoded, len(job.pieces)), strict=True):
                spans += [(offset + start, offset + end) for start, end in found]
            yield restore(job.sentence, job.normalized, spans)


@dataclass
class Parser:
    scorer: Scorer
    boundary_bonus: float = 0.0
    chart_words: int = ParseOptions.chart_words
    team: Team = ALONE

    @classmethod
    def load(cls, model: str | Path, hardware: Hardware) -> Parser:
        folder = storage.find_model(model)
        bonus = storage.load_bonus(folder)
        return cls(Scorer(storage.load_judge(folder), hardware), bonus)

    def parse(self, sentences: Iterable[str | Sequence[str]]) -> list[Tree]:
        """A tree for each sentence, given as text or as a list of tokens."""
        if isinstance(sentences, str):
            raise TypeError("parse takes a list of sentences, not one string")
        prepared = (
            Sentence(tokenize(given), given, f"sentence {number}")
            if isinstance(given, str)
            else Sentence(list(given), "", f"sentence {number}")
            for number, given in enumerate(sentences, 1)
        )
        return [tree for group in self.chart(prepared) for tree in group.trees(self.boundary_bonus)]

    def progress(self, sentences: Iterable[Sentence] | None, title: str) -> tqdm:
        """A bar over tests, which tell the time left better than sentences do."""
        total = None
        if self.team.index:
            return tqdm(disable=True)
        if sentences is not None:
            total = sum(
                len(constituency.plan(part)) for sentence in sentences for part in self._job(sentence).parts()
            )
        return tqdm(
            desc=title, total=total, unit=" tests", unit_scale=True, disable=None, leave=False, smoothing=0
        )

    def chart(
        self,
        sentences: Iterable[Sentence],
        advance: Callable[[int], object] = lambda _: None,
        eager: bool = False,
    ) -> Iterator[Charted]:
        """Charts in input order. `eager` answers each sentence before it reads the next."""
        jobs: list[_Job] = []
        size = 0
        for sentence in sentences:
            job = self._job(sentence)
            if job.joins and self.team.index == 0:
                log.warning(
                    "%s: too long to chart whole (%d tokens); parsing it in %d pieces",
                    sentence.where, len(sentence.tokens), len(job.pieces),
                )  # fmt: skip
            jobs.append(job)
            size += sum(cost(end - start) for start, end in job.pieces)
            if (
                eager
                or size >= _GROUP_BATCHES * self.team.size * self.scorer.hardware.scoring_tokens
                or len(jobs) == _GROUP_SENTENCES
            ):
                yield self._score(jobs, advance)
                jobs, size = [], 0
        if jobs:
            yield self._score(jobs, advance)

    def _job(self, sentence: Sentence) -> _Job:
        normalized = normalize(checked(sentence).tokens)
        return _Job(
            sentence, normalized, *pieces.cut(normalized.words, self.scorer.vocabulary, self.chart_words)
        )

    def _score(self, jobs: list[_Job], advance: Callable[[int], object]) -> Charted:
        return Charted(
            jobs,
            score_charts(self.scorer, [part for job in jobs for part in job.parts()], advance, self.team),
        )
