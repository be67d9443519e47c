"""`ctdist run`: train a judge, refine it, teach other parsers by it, and score each stage."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

from ctdist import realfake, refine
from ctdist.corpus.order import Order
from ctdist.errors import InputError
from ctdist.folders import PARTIAL, remove, whole
from ctdist.judge import storage
from ctdist.options import (
    SAMPLE_TEXT,
    SAMPLE_TREES,
    ComputeOptions,
    InputOptions,
    JobOptions,
    ReportOptions,
    RuleOptions,
    RunOptions,
    shared,
)
from ctdist.parsing.rules import Rules
from ctdist.pipeline.generating import Generating
from ctdist.pipeline.scoring import Scoring
from ctdist.pipeline.stages import DISTILL, LABELS, REALFAKE, REFINE, RNNG, RNNG_LABELS, Stage, finished
from ctdist.pipeline.teaching import Teaching
from ctdist.report import command as report
from ctdist.training import runs
from ctdist.training.ranks import join

log = logging.getLogger(__name__)

_CORPUS_SENTENCES = 5_000


def _resolve(options: RunOptions) -> RunOptions:
    """Fills in the inputs, and hands each stage the settings that they share."""
    out, corpus = Path(options.out), options.corpus or [SAMPLE_TEXT]
    sentences, judges = (
        options.sentences or list(corpus),
        shared(options, JobOptions, InputOptions, RuleOptions),
    )
    first = replace(options.realfake, corpus=list(corpus), out=str(out / REALFAKE), **judges)
    second = replace(
        options.refine,
        sentences=list(sentences),
        model=options.model or first.out,
        out=str(out / REFINE),
        **judges,
    )
    if not options.sentences:
        # Refining on all of a large corpus would take years.
        second = replace(second, limit=second.limit or _CORPUS_SENTENCES)
    gold = options.gold or [SAMPLE_TREES]
    return replace(options, corpus=corpus, sentences=sentences, gold=gold, realfake=first, refine=second)


def _publish(stages: list[Stage], out: Path) -> None:
    """Copies the last stage's model to the top, over that of an earlier stage. No restart is preferred."""
    target = out / "model"
    *earlier, last = (out / stage.name / "model" for stage in stages if not stage.restart)
    if target.exists() and earlier:
        held = storage.fingerprint(target)
        if held != storage.fingerprint(last) and held in map(storage.fingerprint, earlier):
            remove(target.rename(out / f"{PARTIAL}model"))
    if not target.exists():
        with whole(target) as folder:
            shutil.copytree(last, folder)


def main(options: RunOptions) -> None:
    options = _resolve(options)
    out, scoring = Path(options.out), Scoring(options, Path(options.out) / "trees")
    # A misspelt test should not wait for sharding.
    Rules(options.tests, options.punctuation_penalty)
    if options.model and options.until == "realfake":
        raise InputError("--model and --until realfake leave nothing to train")
    ranks = join()
    inputs = {"corpus": options.corpus, "sentences": options.sentences, "gold": options.gold}
    if options.until == "rnng":
        inputs |= {"label.text": options.label.text, "label.validation": options.label.validation}
    start = (
        storage.find_model(options.model)
        if options.model
        else storage.encoder_source(options.realfake.encoder)
    )
    later = {"teach": LABELS, "distill": DISTILL, "label": RNNG_LABELS, "rnng": RNNG}
    with runs.claim(out, "run", options, inputs, storage.fingerprint(start), ranks, later):
        # Sharding for later stages comes first, so that its faults do not wait for training.
        if options.until != "realfake":
            text = runs.shards_of(options.sentences, out / "sentences", options.refine, ranks)
            Order(text, options.refine)
        pupils: list[Teaching | Generating] = []
        if options.until == "distill" or (options.until, options.label.teacher) == ("rnng", "student"):
            pupils.append(Teaching(options, ranks))
        if options.until == "rnng":
            pupils.append(Generating(options, ranks))
        if not options.model:
            realfake.main(options.realfake)
        for restart in range(options.restarts if options.until != "realfake" else 0):
            seed, folder = options.seed + restart, str(out / Stage(REFINE, restart).name)
            refine.main(replace(options.refine, sentences=[str(text.folder)], seed=seed, out=folder))
        for pupil in pupils:
            pupil.run()
        # An earlier command may have gone further than this one's --until.
        stages = ranks.first(lambda: finished(out, options.restarts))
        ranks.first(lambda: _publish(stages, out))
        scoring.run(stages, ranks)
        wanted = ReportOptions(
            gold=options.gold, spans=options.evaluate.spans, **shared(options, ComputeOptions)
        )
        ranks.first(lambda: report.write(out, wanted, ranks))
        log.info("The parser is in %s", out / "model")
