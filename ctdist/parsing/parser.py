"""What all parsers share: sentences in, trees out, a bounded group at a time."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar

from tqdm import tqdm

from ctdist.corpus.normalize import Normalized, normalize
from ctdist.corpus.passages import Sentence, checked, given_sentences
from ctdist.errors import InputError
from ctdist.hardware import Hardware
from ctdist.parsing.chart import ALONE, Team
from ctdist.parsing.restore import Scored, restore
from ctdist.trees import Span, Tree

log = logging.getLogger(__name__)

Ranked = list[Scored]
"""A sentence's best trees, in order."""
Decoder = Callable[[float], list[Ranked]]
"""Gives some sentences' trees under a boundary bonus."""

_GROUP_SENTENCES = 256


@dataclass(frozen=True)
class Job:
    sentence: Sentence
    normalized: Normalized
    pieces: list[Span]
    joins: list[Span]

    def parts(self) -> list[list[str]]:
        return [self.normalized.words[start:end] for start, end in self.pieces]


@dataclass(frozen=True)
class Group:
    """Sentences that can be parsed under any bonus, with no test scored twice."""

    jobs: list[Job]
    decoder: Decoder

    def parsed(self, bonus: float) -> list[tuple[Sentence, Tree]]:
        """Each sentence's best trees, one after another. Every member of the team must ask."""
        decoded, parsed = iter(self.decoder(bonus)), []
        for job in self.jobs:
            pieces = list(islice(decoded, len(job.pieces)))
            for rank in range(max(map(len, pieces))):
                spans: dict[Span, float | None] = {}
                for (at, _), ranked in zip(job.pieces, pieces, strict=True):
                    spans |= {(at + a, at + b): score for (a, b), score in ranked[: rank + 1][-1].items()}
                parsed.append(
                    (job.sentence, restore(job.sentence, job.normalized, dict.fromkeys(job.joins) | spans))
                )
        return parsed

    def trees(self, bonus: float) -> list[Tree]:
        return [tree for _, tree in self.parsed(bonus)]


@dataclass(kw_only=True)
class Parser(ABC):
    chart_words: int
    best: int = 1
    """How many trees to find for each sentence."""
    boundary_bonus: float = 0.0
    team: Team = ALONE
    origin: Callable[[], tuple[Callable[..., Parser], tuple[Any, ...]]] | None = field(
        default=None, repr=False
    )
    """How to load it again, which is all that a pickle of it holds."""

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
        return list(self._stream(list(given_sentences(sentences))))

    def stream(self, sentences: Iterable[str | Sequence[str]]) -> Iterator[Tree]:
        """As `parse`, but it reads only a bounded way ahead of the trees that are asked for."""
        return self._stream(given_sentences(sentences))

    def _stream(self, sentences: Iterable[Sentence]) -> Iterator[Tree]:
        return (tree for group in self.groups(sentences) for tree in group.trees(self.boundary_bonus))

    def __reduce__(self) -> tuple[Any, ...]:
        """`datasets.map` pickles a parser to key its cache, and for its workers. Packed weights cannot be."""
        if self.origin is None:
            raise TypeError("only a parser from ctdist.load can be pickled")
        return *self.origin(), {
            name: getattr(self, name) for name in ("best", "boundary_bonus", "chart_words")
        }

    def progress(self, sentences: Iterable[Sentence] | None, title: str) -> tqdm:
        total = None
        if self.team.index:
            return tqdm(disable=True)
        if sentences is not None:
            total = sum(self._work(part) for sentence in sentences for part in self.job(sentence).parts())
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
        jobs: list[Job] = []
        size, hardware = 0.0, self.hardware
        # Members must agree, and their machines may differ.
        room = sum(self.team.each(lambda: hardware.scoring_tokens * hardware.lanes))
        try:
            for sentence in sentences:
                job = self.job(sentence)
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

    def job(self, sentence: Sentence) -> Job:
        normalized = normalize(checked(sentence).tokens)
        if sentence.text and self.hyphens_join:
            # Our tokens keep their hyphens, so one that stands alone in raw text is a dash.
            normalized = normalized._replace(
                words=["--" if word == "-" else word for word in normalized.words]
            )
        return Job(sentence, normalized, *self._cut(normalized.words))

    def _group(self, jobs: list[Job], advance: Callable[[int], object]) -> Group:
        parts = [part for job in jobs for part in job.parts()]
        return Group(jobs, self._decoder(parts, advance))
