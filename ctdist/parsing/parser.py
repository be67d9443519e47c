"""What all parsers share: sentences in, trees out, a bounded group at a time."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

from tqdm import tqdm

from ctdist.corpus.normalize import Normalized, normalize
from ctdist.corpus.passages import Sentence, checked, given_sentences
from ctdist.errors import InputError
from ctdist.hardware import Hardware
from ctdist.parsing.chart import ALONE, Team
from ctdist.parsing.restore import restore
from ctdist.trees import Span, Tree

log = logging.getLogger(__name__)

Ranked = list[list[Span]]
"""A sentence's best trees, in order."""
Decoder = Callable[[float], list[Ranked]]
"""Gives some sentences' trees under a boundary bonus."""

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
    decoder: Decoder

    def trees(self, bonus: float) -> list[Tree]:
        """Each sentence's best trees, one after another. Every member of the team must ask."""
        decoded, trees = iter(self.decoder(bonus)), []
        for job in self.jobs:
            pieces = list(islice(decoded, len(job.pieces)))
            for rank in range(max(map(len, pieces))):
                spans = list(job.joins)
                for (offset, _), ranked in zip(job.pieces, pieces, strict=True):
                    spans += [(offset + start, offset + end) for start, end in ranked[: rank + 1][-1]]
                trees.append(restore(job.sentence, job.normalized, spans))
        return trees


@dataclass(kw_only=True)
class Parser(ABC):
    chart_words: int
    best: int = 1
    """How many trees to find for each sentence."""
    boundary_bonus: float = 0.0
    team: Team = ALONE

    unit: ClassVar[str]
    """What `_work` counts."""

    @property
    def hyphens_join(self) -> bool:
        return True

    @property
    @abstractmethod
    def hardware(self) -> Hardware: ...

    @abstractmethod
    def _cut(self, words: list[str]) -> tuple[list[Span], list[Span]]:
        """As `pieces.cut`."""

    @abstractmethod
    def _work(self, words: list[str]) -> int: ...

    @abstractmethod
    def _load(self, length: int) -> float:
        """A piece's share of a group, which is full at the tokens of one pass on every lane."""

    @abstractmethod
    def _decoder(self, parts: list[list[str]], advance: Callable[[int], object]) -> Decoder: ...

    def parse(self, sentences: Iterable[str | Sequence[str]]) -> list[Tree]:
        """A tree for each sentence, given as text or as a list of tokens."""
        groups = self.groups(given_sentences(sentences))
        return [tree for group in groups for tree in group.trees(self.boundary_bonus)]

    def progress(self, sentences: Iterable[Sentence] | None, title: str) -> tqdm:
        total = None
        if self.team.index:
            return tqdm(disable=True)
        if sentences is not None:
            total = sum(self._work(part) for sentence in sentences for part in self._job(sentence).parts())
        return tqdm(
            desc=title, total=total, unit=self.unit, unit_scale=True, disable=None, leave=False, smoothing=0
        )

    def groups(
        self,
        sentences: Iterable[Sentence],
        advance: Callable[[int], object] = lambda _: None,
        eager: bool = False,
    ) -> Iterator[Group]:
        """Groups in input order. `eager` answers each sentence before it reads the next."""
        jobs: list[_Job] = []
        size, hardware = 0.0, self.hardware
        # Members must agree, and their machines may differ.
        room = sum(self.team.each(lambda: hardware.scoring_tokens * hardware.lanes))
        try:
            for sentence in sentences:
                job = self._job(sentence)
                if job.joins and self.team.index == 0:
                    log.warning(
                        "%s: too long to chart whole (%d tokens); parsing it in %d pieces",
                        sentence.where, len(sentence.tokens), len(job.pieces),
                    )  # fmt: skip
                jobs.append(job)
                size += sum(self._load(end - start) for start, end in job.pieces)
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
        if sentence.text and self.hyphens_join:
            # Our tokens keep their hyphens, so one that stands alone in raw text is a dash.
            normalized = normalized._replace(
                words=["--" if word == "-" else word for word in normalized.words]
            )
        return _Job(sentence, normalized, *self._cut(normalized.words))

    def _group(self, jobs: list[_Job], advance: Callable[[int], object]) -> Group:
        parts = [part for job in jobs for part in job.parts()]
        return Group(jobs, self._decoder(parts, advance))
