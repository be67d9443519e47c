"""Refinement: the judge parses a batch, and learns to agree with its own trees."""

import logging
import sys
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ctdist import cli, realfake
from ctdist.arguments import parse_options
from ctdist.corpus import files
from ctdist.corpus.order import Order
from ctdist.errors import InputError
from ctdist.judge import storage
from ctdist.judge.scorer import Scorer
from ctdist.options import SAMPLE_TEXT, ComputeOptions, RealFakeOptions, RefineOptions, shared
from ctdist.parsing.chart import Charting
from ctdist.parsing.health import Health
from ctdist.parsing.pruning import find_trees
from ctdist.parsing.rules import Rules
from ctdist.parsing.span_loss import SampledSpan, SpanLoss, needed_rows, sample_tests, sampled_spans
from ctdist.training import runs, signals
from ctdist.training.checkpoint import Tensors
from ctdist.training.judges import train_judge
from ctdist.training.ranks import Ranks, deal, join
from ctdist.training.task import Weights

log = logging.getLogger(__name__)

SAMPLE_SENTENCES = 320
SAMPLE_WORDS = 12
PROBE_SENTENCES = 32


def step_loss(step: int, scorer: Scorer, order: Order, options: RefineOptions, ranks: Ranks) -> SpanLoss:
    """All ranks chart the batch. Each then takes gradient for its own sentences' sampled tests."""
    sentences, rngs = zip(*order.batch(step), strict=True)
    # Charting can outlast the warning that a scheduler gives, and has changed nothing yet.
    charting = Charting(
        scorer, sentences, signals.check, ranks, Rules(options.tests, options.punctuation_penalty)
    )
    charts = charting.charts
    samples = [
        sample_tests(chart, options.tests_per_sentence, rng) for chart, rng in zip(charts, rngs, strict=True)
    ]
    # The judge learns the bonus, and so comes to need less of it.
    bonus = options.boundary_bonus * (1 - options.fade * step / order.steps)
    trees = find_trees(charting, bonus, options.exact, list(map(needed_rows, charts, samples)))
    mine = deal([len(words) for words in sentences], ranks.size)[ranks.index]
    spans = [span for i in mine for span in sampled_spans(charts[i], trees[i], samples[i], scorer.vocabulary)]
    # The mean is over all ranks' spans, so their number does not change the update.
    return SpanLoss(spans, 1 / max(1, sum(ranks.gather(len(spans)))))


def _blend(start: Path, share: float, weights: Tensors) -> Tensors:
    """A refined judge leans right where the starting one leans left, so their errors partly cancel."""
    if not share:
        return weights
    first = storage.load_judge(start).classifier.named_parameters()
    return weights | {name: weights[name].lerp(weight.detach(), share) for name, weight in first}


def _default_judge(options: RefineOptions, ranks: Ranks) -> str:
    """The run that `realfake` writes when given no folder, trained now if it is not finished."""
    recipe = parse_options(
        "realfake", RealFakeOptions, ["--config", options.config] if options.config else []
    )
    first = replace(recipe, out=RealFakeOptions.out, **shared(options, ComputeOptions))
    if not ranks.first((Path(first.out) / "model").exists):
        files.expand(options.sentences)
        log.info("No --model, and no judge in %s: training one first", first.out)
        try:
            realfake.main(first)
        except InputError as error:
            cause = str(error).removesuffix("; choose another --out")
            raise InputError(f"{cause}; name a finished judge with --model") from None
    return first.out


def main(options: RefineOptions) -> None:
    if not options.sentences:
        # The whole sample would take a laptop many hours.
        longest = max(options.min_words, min(options.max_words, SAMPLE_WORDS))
        options = replace(
            options, sentences=[SAMPLE_TEXT], max_words=longest, limit=options.limit or SAMPLE_SENTENCES
        )
    ranks, out = join(), Path(options.out)
    if options.model is None:
        options = replace(options, model=_default_judge(options, ranks))
    start = storage.find_model(str(options.model))
    saved = storage.load_settings(start)
    rules = Rules(
        saved.tests if options.tests is None else options.tests,
        saved.punctuation_penalty if options.punctuation_penalty is None else options.punctuation_penalty,
    )
    options = replace(options, tests=rules.tests, punctuation_penalty=rules.punctuation_penalty)
    inputs = {"sentences": options.sentences}
    with runs.claim(out, "refine", options, inputs, storage.fingerprint(start), ranks):
        if runs.finished(out, ranks):
            return
        machine = ranks.hardware(options)
        judge = storage.load_judge(start)
        scorer = Scorer(judge, machine)
        order = Order(runs.shards_of(options.sentences, out / "shards", options, ranks), options)

        probe = [order.words(row) for row in order.epoch(0)[: min(PROBE_SENTENCES, 2 * options.batch_size)]]
        # Made before a checkpoint's weights replace the starting judge's.
        health = Health(lambda: Charting(scorer, probe, signals.check, ranks, rules), options.health_every)

        def work(steps: range, weights: Weights) -> Generator[SpanLoss]:
            for step in steps:
                scorer.load(weights())
                health.check(step, last=step == steps[-1])
                yield step_loss(step, scorer, order, options, ranks)

        idle = SpanLoss([SampledSpan([judge.vocabulary.encode(["idle"])], 1.0, 0.0, 1)], 0.0)
        extras = {"figures": lambda: health.figures, "adjust": partial(_blend, start, options.blend)}
        train_judge("refine", judge, order, work, idle, options, ranks, machine, **extras)


if __name__ == "__main__":
    cli.run(["refine", *sys.argv[1:]])
