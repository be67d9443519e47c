"""Refinement: the judge parses a batch, and learns to agree with its own trees."""

import logging
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from accelerate import Accelerator

from ctdist import cli, hardware, realfake
from ctdist.corpus import files
from ctdist.corpus.order import Order
from ctdist.judge import storage
from ctdist.judge.batch import under_budget
from ctdist.judge.model import Judge
from ctdist.judge.scorer import Scorer
from ctdist.options import SAMPLE_TEXT, RealFakeOptions, RefineOptions
from ctdist.parsing.chart import cost, decode, score_charts
from ctdist.parsing.span_loss import SampledSpan, SpanLoss, sample_spans
from ctdist.training import loop, ranks, runs

log = logging.getLogger(__name__)

SAMPLE_SENTENCES = 320
SAMPLE_WORDS = 12


def step_parts(
    step: int,
    judge: Judge,
    order: Order,
    options: RefineOptions,
    accelerator: Accelerator,
    machine: hardware.Hardware,
) -> list[SpanLoss]:
    """Charts and decodes this rank's share of the batch, and samples the tests that take gradient."""
    batch = order.batch(step)
    hands = ranks.deal([cost(len(words)) for words, _ in batch], accelerator.num_processes)
    mine = [batch[i] for i in hands[accelerator.process_index]]
    charts = score_charts(Scorer(judge, machine), [words for words, _ in mine])
    spans = [
        span
        for chart, tree, (_, rng) in zip(charts, decode(charts, options.boundary_bonus), mine, strict=True)
        for span in sample_spans(chart, tree, options.tests_per_sentence, rng, judge.vocabulary)
    ]
    # The mean is over all ranks' spans, so their number does not change the update.
    weight = 1 / max(1, ranks.total(accelerator, len(spans)))
    groups = under_budget(
        [span.tokens for span in spans], options.micro_batch_tokens or machine.training_tokens
    )
    idle = SpanLoss([SampledSpan([judge.vocabulary.encode(["idle"])], 1.0, 0.0, 1)], 0.0)
    return [SpanLoss([spans[i] for i in group], weight) for group in groups] or [idle]


def main(options: RefineOptions) -> None:
    if not options.sentences:
        # The whole sample would take a laptop many hours.
        longest = max(options.min_words, min(options.max_words, SAMPLE_WORDS))
        options = replace(
            options, sentences=[SAMPLE_TEXT], max_words=longest, limit=options.limit or SAMPLE_SENTENCES
        )
    accelerator, out = ranks.start(), Path(options.out)
    if options.model is None:
        first = RealFakeOptions(precision=options.precision)
        options = replace(options, model=first.out)
        if not (Path(first.out) / "model").exists():
            files.expand(options.sentences)
            log.info("No --model, and no judge in %s: training one first", first.out)
            realfake.main(first)
    start = storage.find_model(str(options.model))
    with runs.claim(
        out, "refine", options, {"sentences": options.sentences}, storage.fingerprint(start), accelerator
    ):
        if (out / "model").exists():
            log.info("Refinement is finished already: %s", out / "model")
            return
        judge = storage.load_judge(start)
        if options.gradient_checkpointing:
            judge.enable_checkpointing()
        order = Order(runs.shards_of(options.sentences, out / "shards", options, accelerator), options)
        machine = hardware.choose(options.precision, accelerator.device)

        def work(steps: range) -> Iterator[list[SpanLoss]]:
            return (step_parts(step, judge, order, options, accelerator, machine) for step in steps)

        loop.train(
            "refine", judge, work, options.steps or order.steps_per_epoch, options, accelerator, machine
        )
        if accelerator.is_main_process:
            storage.export(judge, out / "model", options.decode_bonus)
            log.info("Wrote %s", out / "model")
        accelerator.wait_for_everyone()


if __name__ == "__main__":
    sys.exit(cli.main(["refine", *sys.argv[1:]]))
