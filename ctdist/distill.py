"""Distillation: a student learns to give a teacher's trees in one pass."""

import sys
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

import torch

from ctdist import cli
from ctdist.corpus.normalize import normalize
from ctdist.corpus.order import Order
from ctdist.corpus.treebank import Treebank
from ctdist.judge.scorer import Scorer
from ctdist.judge.storage import encoder_source, fingerprint
from ctdist.options import DistillOptions, RealFakeOptions
from ctdist.student import storage
from ctdist.student.loss import TreeLoss
from ctdist.student.model import Head, Reading, read
from ctdist.training import loop, runs
from ctdist.training.ranks import join
from ctdist.training.task import Task, Weights

PASSES = 3
LEAST_STEPS = 500
_SENTENCES_TO_STANDARDIZE = 128


def examples(encoder: Scorer, treebank: Treebank, rows: list[int], weight: float) -> TreeLoss:
    trees = list(map(treebank.tree, rows))
    sentences = [normalize(tree.words) for tree in trees]
    readings: list[Reading] = read(encoder, [sentence.words for sentence in sentences], list)
    spans = [
        reading.units.from_tree(tree, sentence)
        for reading, sentence, tree in zip(readings, sentences, trees, strict=True)
    ]
    return TreeLoss(readings, spans, weight)


def main(options: DistillOptions) -> None:
    ranks, out = join(), Path(options.out)
    source = encoder_source(options.encoder or RealFakeOptions.encoder)
    with runs.claim(out, "distill", options, {"trees": options.trees}, fingerprint(source), ranks):
        if runs.finished(out, ranks):
            return
        treebank = Treebank(options.trees, options.encoding)
        order = Order(treebank, options)
        machine = ranks.hardware(options)
        network = storage.load_encoder(source, options.layers)
        encoder = Scorer(network, machine)
        torch.manual_seed(options.seed % 2**64)
        head = Head(network.classifier.config.hidden_size)
        sample = examples(encoder, treebank, order.epoch(0)[:_SENTENCES_TO_STANDARDIZE].tolist(), 0.0)
        head.standardize(sample.readings)

        def work(steps: range, _: Weights) -> Generator[TreeLoss]:
            for step in steps:
                rows = order.rows_of(step)[ranks.index :: ranks.size]
                yield examples(encoder, treebank, rows, 1 / order.size(step))

        task = Task(
            name="distill",
            model=head,
            network=head,
            files=storage.model_files(network),
            steps=options.steps or max(LEAST_STEPS, PASSES * order.steps_per_epoch),
            sentences=order.size,
            work=work,
            idle=replace(sample, readings=sample.readings[:1], trees=sample.trees[:1]),
        )
        loop.train(task, options, ranks, machine)


if __name__ == "__main__":
    cli.run(["distill", *sys.argv[1:]])
