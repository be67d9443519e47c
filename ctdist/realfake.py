"""Real/fake training: the judge learns to tell sentences of the corpus from corruptions of them."""

import logging
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from ctdist import cli, hardware
from ctdist.corpus.corruptions import Bigrams, corrupt
from ctdist.corpus.order import Order
from ctdist.judge import storage
from ctdist.judge.batch import Batch, under_budget
from ctdist.judge.vocabulary import Vocabulary
from ctdist.options import SAMPLE_TEXT, RealFakeOptions
from ctdist.training import loop, ranks, runs

log = logging.getLogger(__name__)

BIGRAM_SENTENCES = 10_000
SAMPLE_STEPS = 300


@dataclass(frozen=True)
class Examples:
    """One forward pass of the step's mean cross-entropy."""

    sequences: list[list[int]]
    real: list[bool]
    weight: float

    def __call__(self, judge: nn.Module, device: torch.device) -> Tensor:
        labels = torch.tensor(self.real, dtype=torch.float32, device=device)
        log_odds = judge(Batch.of(self.sequences, device))
        return self.weight * nn.functional.binary_cross_entropy_with_logits(log_odds, labels, reduction="sum")


class Steps(Dataset[list[Examples]]):
    """One rank's share of each step: real sentences, and a fake made from each."""

    def __init__(self, order: Order, vocabulary: Vocabulary, share: slice, budget: int) -> None:
        self.order, self.vocabulary, self.share, self.budget = order, vocabulary, share, budget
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

    def __getitem__(self, step: int) -> list[Examples]:
        bigrams, encode = self.bigrams(step), self.vocabulary.encode
        sequences = []
        for words, rng in self.order.batch(step, self.share):
            sequences += [encode(words), encode(corrupt(words, bigrams, rng))]
        weight = 1 / (2 * self.order.size(step))
        return [
            Examples([sequences[i] for i in group], [i % 2 == 0 for i in group], weight)
            for group in under_budget([len(ids) for ids in sequences], self.budget)
        ] or [Examples([encode(["idle"])], [True], 0.0)]


def main(options: RealFakeOptions) -> None:
    if not options.corpus:
        # One pass over the small sample would be too few steps to learn anything.
        options = replace(options, corpus=[SAMPLE_TEXT], steps=options.steps or SAMPLE_STEPS)
    accelerator, out = ranks.start(), Path(options.out)
    encoder = storage.encoder_source(options.encoder)
    with runs.claim(
        out, "realfake", options, {"corpus": options.corpus}, storage.fingerprint(encoder), accelerator
    ):
        if (out / "model").exists():
            log.info("Real/fake training is finished already: %s", out / "model")
            return
        torch.manual_seed(options.seed)
        judge = storage.load_encoder(encoder)
        order = Order(runs.shards_of(options.corpus, out / "shards", options, accelerator), options)
        machine = hardware.choose(options.precision, accelerator.device)
        share = slice(accelerator.process_index, None, accelerator.num_processes)
        dataset = Steps(order, judge.vocabulary, share, options.micro_batch_tokens or machine.training_tokens)
        workers = machine.loader_workers if options.workers is None else options.workers

        def work(steps: range) -> Iterator[list[Examples]]:
            return iter(DataLoader(dataset, batch_size=None, sampler=steps, num_workers=workers))

        loop.train(
            "real/fake", judge, work, options.steps or order.steps_per_epoch, options, accelerator, machine
        )
        if accelerator.is_main_process:
            storage.export(judge, out / "model", options.decode_bonus)
            log.info("Wrote %s", out / "model")
        accelerator.wait_for_everyone()


if __name__ == "__main__":
    sys.exit(cli.main(["realfake", *sys.argv[1:]]))
