"""Real/fake training: the judge learns to tell sentences of the corpus from corruptions of them."""

from __future__ import annotations

import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from ctdist import cli
from ctdist.corpus.corruptions import NAMES, Bigrams, chosen, corrupt
from ctdist.corpus.judgments import Judgments
from ctdist.corpus.order import Order
from ctdist.evaluation.watching import Watch
from ctdist.judge import storage
from ctdist.judge.batch import Batch, send, under_budget
from ctdist.judge.model import Judge
from ctdist.judge.vocabulary import Vocabulary
from ctdist.options import SAMPLE_TEXT, RealFakeOptions
from ctdist.parsing.rules import Rules
from ctdist.training import runs, signals
from ctdist.training.judges import train_judge
from ctdist.training.ranks import join
from ctdist.training.task import Weights

BIGRAM_SENTENCES = 10_000
SAMPLE_STEPS = 300

_ROUND_TOKENS, _ROUND_SEQUENCES = 64, 8


@dataclass(frozen=True)
class Examples:
    """`weight` times the summed cross-entropy of these sequences."""

    sequences: list[list[int]]
    real: list[bool]
    weight: float

    @property
    def tokens(self) -> int:
        return sum(map(len, self.sequences))

    def split(self, tokens: int) -> list[Examples]:
        return [
            Examples([self.sequences[i] for i in group], [self.real[i] for i in group], self.weight)
            for group in under_budget([len(ids) for ids in self.sequences], tokens)
        ]

    def __call__(self, judge: nn.Module, device: torch.device) -> Tensor:
        return self.of(judge, *(send(array, device) for array in self._arrays([])))

    def arrays(self) -> tuple[np.ndarray, ...]:
        """Sequences of no weight round up the longest length, the number of sequences and the tokens."""
        longest = max(map(len, self.sequences))
        fillers = [longest + -longest % _ROUND_TOKENS]
        fillers += [1] * (-(len(self.sequences) + 2) % _ROUND_SEQUENCES)
        fillers.append(_ROUND_TOKENS - (self.tokens + sum(fillers)) % _ROUND_TOKENS)
        return self._arrays([self.sequences[0][:1] * length for length in fillers])

    def _arrays(self, fillers: list[list[int]]) -> tuple[np.ndarray, ...]:
        targets = [(real, self.weight) for real in self.real] + [(0, 0)] * len(fillers)
        return np.array(targets, np.float32), *Batch.arrays(self.sequences + fillers)

    @staticmethod
    def of(judge: nn.Module, *tensors: Tensor) -> Tensor:
        labels, weights = tensors[0].T
        log_odds = judge(Batch(*tensors[1:]))
        return nn.functional.binary_cross_entropy_with_logits(log_odds, labels, weights, reduction="sum")


class Steps(Dataset[Examples]):
    """One rank's share of each step: real sentences, and a fake made from each."""

    def __init__(
        self, order: Order, vocabulary: Vocabulary, share: slice, names: Sequence[str] = NAMES
    ) -> None:
        self.order, self.vocabulary, self.share, self.names = order, vocabulary, share, names
        self._block: tuple[int, int] | None = None
        self._bigrams = Bigrams([])

    def bigrams(self, step: int) -> Bigrams:
        """The model of the block of sentences in which the step starts."""
        epoch, start = self.order.locate(step)
        # The last block reaches back, so that it is as large as the others.
        start = max(0, min(start - start % BIGRAM_SENTENCES, len(self.order.rows) - BIGRAM_SENTENCES))
        if self._block != (epoch, start):
            rows = self.order.epoch(epoch)[start : start + BIGRAM_SENTENCES].tolist()
            self._block, self._bigrams = (epoch, start), Bigrams(map(self.order.words, rows))
        return self._bigrams

    def __getitem__(self, step: int) -> Examples:
        bigrams, encode = self.bigrams(step), self.vocabulary.encode
        sequences = []
        for words, rng in self.order.batch(step, self.share):
            if fake := corrupt(words, bigrams, rng, self.names):
                sequences += [encode(words), encode(fake)]
        return Examples(sequences, [True, False] * (len(sequences) // 2), 1 / (2 * self.order.size(step)))


@dataclass(frozen=True)
class JudgedSteps(Dataset[Examples]):
    """One rank's share of each step, where people have said which sentences are good."""

    order: Order
    vocabulary: Vocabulary
    share: slice
    good: list[bool]

    def __getitem__(self, step: int) -> Examples:
        rows = self.order.rows_of(step)[self.share]
        sequences = [self.vocabulary.encode(self.order.words(row)) for row in rows]
        return Examples(sequences, [self.good[row] for row in rows], 1 / self.order.size(step))


def replayable(judge: Judge, options: RealFakeOptions) -> bool:
    """Recomputing a layer reads the random state, which a graph cannot. Fillers must fit the encoder."""
    fits = judge.vocabulary.max_length % _ROUND_TOKENS == 0
    return bool(judge.packed) and fits and not options.gradient_checkpointing


def main(options: RealFakeOptions) -> None:
    if not options.corpus and not options.judgments:
        # One pass over the small sample would be too few steps to learn anything.
        options = replace(options, corpus=[SAMPLE_TEXT], steps=options.steps or SAMPLE_STEPS)
    # They are saved with the judge, and a misspelt test should not show only then.
    Rules(options.tests, options.punctuation_penalty)
    names = chosen(options.corruptions)
    watched = Judgments(options.acceptability, options.encoding) if options.acceptability else None
    ranks, out = join(), Path(options.out)
    encoder = storage.encoder_source(options.encoder)
    inputs = {"judgments": options.judgments} if options.judgments else {"corpus": options.corpus}
    with runs.claim(out, "realfake", options, inputs, storage.fingerprint(encoder), ranks):
        if runs.finished(out, ranks):
            return
        machine = ranks.hardware(options)
        torch.manual_seed(options.seed % 2**64)
        judge = storage.load_encoder(encoder)
        share = slice(ranks.index, None, ranks.size)
        dataset: Dataset[Examples]
        if options.judgments:
            judged = Judgments(options.judgments, options.encoding)
            # Only corruptions need long sentences.
            order = Order(judged, replace(options, min_words=2))
            dataset = JudgedSteps(order, judge.vocabulary, share, judged.good)
        else:
            order = Order(runs.shards_of(options.corpus, out / "shards", options, ranks), options)
            dataset = Steps(order, judge.vocabulary, share, names)
        watch = Watch(watched, judge, machine, ranks, options.acceptability_every) if watched else None
        workers = machine.loader_workers if options.workers is None else options.workers
        idle = Examples([judge.vocabulary.encode(["idle"])], [True], 0.0)

        def work(steps: range, weights: Weights) -> Generator[Examples]:
            with closing(signals.load(dataset, steps, workers)) as batches:
                for step, examples in zip(steps, batches, strict=True):
                    if watch:
                        watch.check(step, weights, last=step == steps[-1])
                    yield examples

        extras = {
            "figures": (lambda: watch.figures) if watch else dict,
            "replayable": replayable(judge, options),
        }
        train_judge("real/fake", judge, order, work, idle, options, ranks, machine, **extras)


if __name__ == "__main__":
    cli.run(["realfake", *sys.argv[1:]])
