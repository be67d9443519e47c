"""The paper's last stage: an RNNG learns a teacher's trees, and goes on as URNNG, a language model."""

import logging
import sys
from collections import Counter
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

from ctdist import cli, hardware
from ctdist.corpus.order import Order
from ctdist.corpus.treebank import Treebank
from ctdist.errors import InputError
from ctdist.generative import start, storage
from ctdist.generative.language import LanguageModel, perplexity
from ctdist.generative.model import Rnng
from ctdist.generative.stages import Elbo, Supervised
from ctdist.generative.text import Suited, Text
from ctdist.judge.storage import encoder_source, fingerprint
from ctdist.options import RnngOptions
from ctdist.training import loop, runs
from ctdist.training.ranks import Ranks, join
from ctdist.training.selection import Selection
from ctdist.training.task import Group, Loss, Task, Weights

log = logging.getLogger(__name__)

SUPERVISED = "supervised"

_P_CLIP, _Q_CLIP = 5.0, 1.0
_ACTION_RATE = 0.1
_MOST_STEPS_UNCHECKED = 2_500
_SENTENCES_TO_STANDARDIZE = 128


def groups(model: Rnng, rate: float, q_rate: float, sgd: bool) -> list[Group]:
    rates = dict.fromkeys(model.p.parameters(), 1.0)
    rates |= dict.fromkeys(model.p.actions.parameters(), min(1.0, _ACTION_RATE / rate))
    return [Group(rates, _P_CLIP, sgd), Group(dict.fromkeys(model.q.parameters(), q_rate / rate), _Q_CLIP)]


def _train(
    stage: Supervised | Elbo,
    begun: start.Start,
    trained: bool,
    validation: list[list[str]],
    out: Path,
    ranks: Ranks,
    machine: hardware.Hardware,
) -> None:
    (model, encoder, reader), options, order = begun, stage.options, stage.text.order
    language, held = LanguageModel(model, reader, machine), reader(validation[ranks.index :: ranks.size])

    def measure() -> float:
        hands = ranks.each(lambda: language.estimate(held, options.samples, options.seed))
        return perplexity(score for hand in hands for score in hand)

    def work(steps: range, _: Weights) -> Generator[Loss]:
        for step in steps:
            yield stage.loss(
                reader, step, order.rows_of(step)[ranks.index :: ranks.size], 1 / order.size(step)
            )

    every = options.validate_every or min(order.steps_per_epoch, _MOST_STEPS_UNCHECKED)
    selection, (rate, q_rate) = Selection(model, measure, every, trained), stage.rates(model.shape)
    log.info(
        "%s: %d sentences, a vocabulary of %d, width %d, dropout %g, up to %d steps",
        stage.name, len(order.rows), len(reader.vocabulary), model.shape.width, model.p.dropout, stage.steps,
    )  # fmt: skip
    task = Task(
        name=stage.name,
        model=model,
        network=model,
        files=storage.model_files(model.shape, encoder),
        steps=stage.steps,
        sentences=order.size,
        work=work,
        idle=stage.loss(reader, 0, order.rows[:1].tolist(), 0.0),
        figures=lambda: selection.figures,
        adjust=selection.best,
        groups=groups(model, rate, q_rate, options.optimizer == "sgd"),
        selection=selection,
    )
    out.mkdir(exist_ok=True)
    loop.train(task, replace(options, out=str(out), learning_rate=rate), ranks, machine)


def _stages(options: RnngOptions, out: Path, ranks: Ranks) -> list[Supervised | Elbo]:
    stages: list[Supervised | Elbo] = []
    if options.trees:
        treebank = Treebank(options.trees, options.encoding)
        text = Text(treebank, options, ranks)
        if options.stage != "elbo":
            stages.append(Supervised(options, text, treebank))
    if options.sentences:
        text = Text(runs.shards_of(options.sentences, out / "shards", options, ranks), options, ranks)
    if options.stage != SUPERVISED:
        stages.append(Elbo(options, text, scratch=not stages and not options.model))
    return stages


def _check(options: RnngOptions) -> None:
    if not options.trees and (options.stage == SUPERVISED or not options.sentences):
        raise InputError(
            "rnng needs --trees" + ", or --sentences for the ELBO alone" * (not options.sentences)
        )
    if options.trees and options.sentences and options.stage != "both":
        unused = "--sentences" if options.stage == SUPERVISED else "--trees"
        raise InputError(f"--stage {options.stage} would leave {unused} unused")
    if options.model and options.encoder:
        raise InputError("--model brings its own q, so it cannot take --encoder")


def main(options: RnngOptions) -> None:
    _check(options)
    ranks, out = join(), Path(options.out)
    previous = storage.find_rnng(options.model) if options.model else None
    source = previous or (encoder_source(options.encoder) if options.encoder else "")
    inputs = {"trees": options.trees, "sentences": options.sentences, "validation": options.validation}
    with runs.claim(out, "rnng", options, inputs, source and fingerprint(source), ranks):
        if runs.finished(out, ranks):
            return
        machine = ranks.hardware(options)
        stages, validation = _stages(options, out, ranks), []
        if options.validation:
            whole = replace(options, limit=None)
            given = Order(runs.shards_of(options.validation, out / "validation", whole, ranks), whole)
            validation = list(map(given.words, given.rows.tolist()))
        # The larger count of each word, since the two stages' texts are often the same.
        counts: Counter[str] = stages[0].text.counts | stages[-1].text.counts
        dropout = Suited(counts.total()).dropout if options.dropout is None else options.dropout
        for stage in stages:
            folder, order = out if stage is stages[-1] else out / SUPERVISED, stage.text.order
            if not runs.finished(folder, ranks):
                sample = list(map(order.words, order.epoch(0)[:_SENTENCES_TO_STANDARDIZE].tolist()))
                begun = (
                    start.saved(previous, options, dropout, machine)
                    if previous
                    else start.new(options, counts, sample, dropout, machine)
                )
                _train(
                    stage, begun, bool(previous), validation or stage.text.validation, folder, ranks, machine
                )
            previous = folder / "model"


if __name__ == "__main__":
    cli.run(["rnng", *sys.argv[1:]])
