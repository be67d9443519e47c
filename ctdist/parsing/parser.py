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
from ctdist.errors import InputError
from ctdist.hardware import Hardware
from ctdist.judge import storage
from ctdist.judge.scorer import Scorer
from ctdist.options import ParseOptions
from ctdist.parsing import constituency, pieces
from ctdist.parsing.chart import ALONE, Charting, Team, cost
from ctdist.parsing.pruning import find_trees
from ctdist.parsing.restore import restore
from ctdist.trees import Span, Tree

log = logging.getLogger(__name__)

_GROUP_PASSES = 32
# A search asks for a small share of a chart in each round.
_PRUNED_GROUP_PASSES = 1_024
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
class Group:
    """Sentences that can be parsed under any bonus, with no test scored twice."""

    jobs: list[_Job]
    charting: Charting
    exact: bool

    def trees(self, bonus: float) -> list[Tree]:
        """Every member of the team must ask."""
        decoded, trees = iter(find_trees(self.charting, bonus, self.exact)), []
        for job in self.jobs:
            spans = list(job.joins)
            for (offset, _), found in zip(job.pieces, islice(decoded, len(job.pieces)), strict=True):
                spans += [(offset + start, offset + end) for start, end in found]
            trees.append(restore(job.sentence, job.normalized, spans))
        return trees


@dataclass
class Parser:
    scorer: Scorer
    boundary_bonus: float = 0.0
    chart_words: int = ParseOptions.chart_words
    team: Team = ALONE
    exact: bool = False

    @classmethod
    def load(cls, model: str | Path, hardware: Hardware, exact: bool = False) -> Parser:
        folder = storage.find_model(model)
        bonus = storage.load_bonus(folder)
        return cls(Scorer(storage.load_judge(folder), hardware), bonus, exact=exact)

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
        groups = self.groups(list(map(checked, prepared)))
        return [tree for group in groups for tree in group.trees(self.boundary_bonus)]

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

    def groups(
        self,
        sentences: Iterable[Sentence],
        advance: Callable[[int], object] = lambda _: None,
        eager: bool = False,
    ) -> Iterator[Group]:
        """Groups in input order. `eager` answers each sentence before it reads the next."""
        jobs: list[_Job] = []
        size, hardware = 0, self.scorer.hardware
        passes = _GROUP_PASSES if self.exact else _PRUNED_GROUP_PASSES
        # Members must agree, and their machines may differ.
        room = passes * sum(self.team.each(lambda: hardware.scoring_tokens * hardware.lanes))
        try:
            for sentence in sentences:
                job = self._job(sentence)
                if job.joins and self.team.index == 0:
                    log.warning(
                        "%s: too long to chart whole (%d tokens); parsing it in %d pieces",
                        sentence.where, len(sentence.tokens), len(job.pieces),
                    )  # fmt: skip
                jobs.append(job)
                size += sum(cost(end - start) for start, end in job.pieces)
                if eager or size >= room or len(jobs) == _GROUP_SENTENCES * self.team.size:
                    yield self._group(jobs, advance)
                    jobs, size = [], 0
        except InputError:
            # A stream cannot be read again, so what came before its fault is still parsed.
            yield self._group(jobs, advance)
            raise
        if jobs:
            yield self._group(jobs, advance)

    def _job(self, sentence: Sentence) -> _Job:
        normalized = normalize(checked(sentence).tokens)
        return _Job(
            sentence, normalized, *pieces.cut(normalized.words, self.scorer.vocabulary, self.chart_words)
        )

    def _group(self, jobs: list[_Job], advance: Callable[[int], object]) -> Group:
        parts = [part for job in jobs for part in job.parts()]
        return Group(jobs, Charting(self.scorer, parts, advance, self.team), self.exact)
