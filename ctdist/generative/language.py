"""A trained RNNG as a language model: scores, perplexity, samples and reranking."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ctdist.charts.inside import sample_spans
from ctdist.charts.scores import charts_of
from ctdist.corpus.normalize import normalize
from ctdist.corpus.passages import Sentence, given_sentences
from ctdist.errors import InputError
from ctdist.generative import sampling, storage
from ctdist.generative.model import Rnng
from ctdist.generative.plan import Plan
from ctdist.generative.words import Example, Reader, binary_spans
from ctdist.hardware import Hardware
from ctdist.judge.batch import under_budget
from ctdist.options import SampleOptions, ScoreOptions
from ctdist.trees import Tree

MAX_WORDS = 500
TEMPERATURE = 2.0
"""Flattens q as a proposal, since a tree that it neglects costs more than one that it overrates."""

_DRAWN_TOGETHER = 256


class Score(NamedTuple):
    log_probability: float
    """In nats, with the choice to stop."""
    words: int
    unknown: int


def perplexity(scores: Iterable[Score]) -> float:
    nats, words, _ = np.array([(0, 0, 0), *scores]).sum(0)
    if not words:
        raise InputError("there are no sentences to score")
    return math.exp(-nats / words)


def words_of(sentence: Sentence) -> list[str]:
    """Its normalised words, if they are few enough to chart whole."""
    words = normalize(sentence.tokens).words
    if len(words) > MAX_WORDS:
        raise InputError(f"{sentence.where}: {len(words):,} words, over the generator's limit of {MAX_WORDS}")
    return words


@dataclass(frozen=True)
class LanguageModel:
    model: Rnng
    reader: Reader
    hardware: Hardware

    @classmethod
    def load(cls, name: str | Path, hardware: Hardware) -> LanguageModel:
        model, encoder = storage.load_rnng(storage.find_rnng(name))
        reader = Reader(model.shape.vocabulary, encoder, hardware)
        return cls(model.to(hardware.device), reader, hardware)

    def score(
        self, sentences: Iterable[str | Sequence[str]], samples: int = ScoreOptions.samples, seed: int = 0
    ) -> list[Score]:
        """An estimate of log p(x) for each sentence, given as text or as a list of tokens."""
        ScoreOptions(samples=samples, seed=seed)
        return self.estimate(self.reader(list(map(words_of, given_sentences(sentences)))), samples, seed)

    def perplexity(
        self, sentences: Iterable[str | Sequence[str]], samples: int = ScoreOptions.samples, seed: int = 0
    ) -> float:
        return perplexity(self.score(sentences, samples, seed))

    def sample(
        self, count: int = 1, seed: int = 0, max_words: int = SampleOptions.max_words
    ) -> Iterator[Tree]:
        """Sentences drawn from the model, with their trees."""
        SampleOptions(count=count, seed=seed, max_words=max_words)
        random = torch.Generator().manual_seed(seed % 2**64)
        for done in range(0, count, _DRAWN_TOGETHER):
            with self.hardware.autocast():
                drawn = sampling.draw(self.model.p, min(_DRAWN_TOGETHER, count - done), max_words, random)
            for ids, spans in drawn:
                yield Tree.from_spans([self.reader.vocabulary[word] for word in ids], spans)

    def rerank(self, candidates: Iterable[Sequence[Tree]]) -> list[list[tuple[float, Tree]]]:
        """Each sentence's trees with their log p(x, z), the likeliest first. Ties keep their order."""
        groups, sentences = list(candidates), []
        for number, trees in enumerate(groups, 1):
            if len({tree.words for tree in trees}) != 1:
                raise InputError(f"sentence {number}: needs one tree or more, all over the same words")
            sentences.append(words_of(Sentence(list(trees[0].words), "", f"sentence {number}")))
        examples, spans = self.reader(sentences), []
        for trees, example in zip(groups, examples, strict=True):
            normalized = normalize(trees[0].words)
            spans.append(np.stack([binary_spans(tree, normalized, example.units) for tree in trees]))
        return [
            sorted(zip(scores.tolist(), trees, strict=True), key=lambda pair: -pair[0])
            for scores, trees in zip(self.joint(examples, spans), groups, strict=True)
        ]

    def estimate(self, examples: Sequence[Example], samples: int, seed: int) -> list[Score]:
        """By importance sampling from q. A sentence's draws follow from the seed and its own words."""
        scores = {}
        for group in self._groups([len(example.ids) for example in examples]):
            some, trees, proposed = [examples[i] for i in group], [], []
            for example, chart in zip(some, self.charts(some), strict=True):
                random = np.random.default_rng([seed, zlib.crc32(example.ids.tobytes())])
                spans, log_q = sample_spans(chart / TEMPERATURE, random.random((samples, len(chart) - 2)))
                trees.append(spans)
                proposed.append(log_q)
            for i, log_p, log_q in zip(group, self.joint(some, trees), proposed, strict=True):
                total, ids = np.logaddexp.reduce(log_p - log_q) - math.log(samples), examples[i].ids
                scores[i] = Score(float(total), len(ids), int((ids == 0).sum()))
        return [scores[i] for i in range(len(examples))]

    @torch.inference_mode()
    def charts(self, examples: Sequence[Example]) -> list[np.ndarray]:
        """q's scores for each sentence's spans."""
        lengths = [len(example.ids) for example in examples]
        charts: dict[int, np.ndarray] = {}
        for group in self._groups(lengths):
            with self.hardware.autocast():
                scores = self.model([examples[i] for i in group])[2]
            charts.update(zip(group, charts_of(scores, [lengths[i] for i in group]), strict=True))
        return [charts[i] for i in range(len(examples))]

    @torch.inference_mode()
    def joint(self, examples: Sequence[Example], trees: Sequence[np.ndarray]) -> list[np.ndarray]:
        """log p(x, z) for each of each sentence's trees [trees, n - 1, 2]."""
        p, budget, parts = self.model.p, self.hardware.training_tokens, []
        for i, (example, own) in enumerate(zip(examples, trees, strict=True)):
            most = max(1, budget // len(example.ids))
            parts += [(i, start, own[start : start + most]) for start in range(0, len(own), most)]
        totals = [np.empty(len(own)) for own in trees]
        for group in self._groups([len(own) * len(examples[i].ids) for i, _, own in parts]):
            chosen = [parts[k] for k in group]
            plan = Plan.of([own for *_, own in chosen], self.hardware.device)
            with self.hardware.autocast():
                words, actions = p(*p.embed([examples[i].ids for i, *_ in chosen]), plan)
            found = (words + actions).cpu().split([len(own) for *_, own in chosen])
            for (i, start, own), values in zip(chosen, found, strict=True):
                totals[i][start : start + len(own)] = values.numpy()
        return totals

    def _groups(self, sizes: Sequence[int]) -> Iterator[list[int]]:
        return under_budget(sizes, self.hardware.training_tokens)
