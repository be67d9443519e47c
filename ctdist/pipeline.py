"""`ctdist run`: train, refine, and score the parser after each stage."""

import json
import logging
import shutil
from dataclasses import fields, replace
from pathlib import Path

from ctdist import realfake, refine
from ctdist.corpus.order import Order
from ctdist.corpus.passages import Sentence, checked
from ctdist.evaluation import protocol
from ctdist.evaluation.baselines import score_baseline
from ctdist.evaluation.command import table
from ctdist.evaluation.drawing import draw
from ctdist.folders import whole, write_text
from ctdist.judge import storage
from ctdist.options import SAMPLE_TEXT, SAMPLE_TREES, InputOptions, RunOptions
from ctdist.parsing.parser import Parser
from ctdist.training import loop, ranks, runs
from ctdist.trees import Tree

log = logging.getLogger(__name__)

_STAGES = {"realfake": "real/fake", "refine": "refined"}
_DRAWN = 3


def _resolve(options: RunOptions) -> RunOptions:
    """Fills in the inputs, and hands each stage its folder and the settings that they share."""
    out, corpus = Path(options.out), options.corpus or [SAMPLE_TEXT]
    sentences = options.sentences or list(corpus)
    shared = {
        name: getattr(options, name)
        for name in ["seed", "precision", *(f.name for f in fields(InputOptions))]
    }
    first = replace(options.realfake, corpus=list(corpus), out=str(out / "realfake"), **shared)
    second = replace(
        options.refine, sentences=list(sentences), model=first.out, out=str(out / "refine"), **shared
    )
    gold = options.gold or [SAMPLE_TREES]
    return replace(options, corpus=corpus, sentences=sentences, gold=gold, realfake=first, refine=second)


def _parse(stage: str, sentences: list[Sentence], options: RunOptions) -> dict[str, list[Tree]]:
    """The stage's trees by table row: as its model parses, and without the bonus if it has one."""
    out = Path(options.out)
    bonus = storage.load_bonus(out / stage / "model")
    rows = [(_STAGES[stage], bonus, out / "trees" / f"{stage}.txt")]
    if bonus:
        rows.insert(0, (f"{_STAGES[stage]}, no bonus", 0.0, out / "trees" / f"{stage}-no-bonus.txt"))
    if not all(path.exists() for _, _, path in rows):
        log.info("Parsing %d sentences with the %s judge", len(sentences), _STAGES[stage])
        parser = Parser.load(out / stage, options.precision)
        parser.chart_words = options.evaluate.chart_words
        with parser.progress(sentences, f"parse ({_STAGES[stage]})") as bar:
            groups = list(parser.chart(sentences, bar.update))
        for _, weight, path in rows:
            write_text(path, "".join(f"{tree}\n" for group in groups for tree in group.trees(weight)))
    return {name: [tree for tree, _ in protocol.read_treebank([str(path)])] for name, _, path in rows}


def _report(gold: list[protocol.Gold], sentences: list[Sentence], options: RunOptions) -> None:
    out = Path(options.out)
    rows = {"right-branching": score_baseline("right", gold)}
    records = []
    for stage in _STAGES:
        lines = (out / stage / loop.METRICS).read_text().splitlines()
        records += [{"stage": stage, **json.loads(line)} for line in lines]
        for name, trees in _parse(stage, sentences, options).items():
            rows[name] = protocol.score(zip(gold, map(protocol.predicted_spans, trees, gold), strict=True))
    records += [{"stage": "evaluate", "parser": name, **scores._asdict()} for name, scores in rows.items()]
    write_text(out / loop.METRICS, "".join(json.dumps(record) + "\n" for record in records))

    # The first of a handy size, and not the best.
    for tree in sorted(trees, key=lambda tree: not 7 <= len(tree.words) <= 12)[:_DRAWN]:
        print(draw(tree), end="\n\n")
    bundled = options.gold == [SAMPLE_TREES]
    against = "the bundled, model-labelled trees" if bundled else ", ".join(options.gold)
    longest = options.evaluate.max_words
    print(f"F1 against {against}" + (f" (sentences of at most {longest} words)" if longest else ""))
    print(table(rows))
    log.info("The parser is in %s", out / "model")


def main(options: RunOptions) -> None:
    options = _resolve(options)
    out = Path(options.out)
    # Faults in the gold should not wait for hours of training.
    gold = protocol.choose(protocol.read_gold(options.gold, options.encoding), options.evaluate.max_words)
    sentences = [checked(Sentence(list(sentence.tree.words), "", sentence.where)) for sentence in gold]
    accelerator = ranks.start()
    inputs = {"corpus": options.corpus, "sentences": options.sentences, "gold": options.gold}
    encoder = storage.fingerprint(storage.encoder_source(options.realfake.encoder))
    with runs.claim(out, "run", options, inputs, encoder, accelerator):
        # Sharding for refinement comes first, so that its faults do not wait for training either.
        text = runs.shards_of(options.sentences, out / "sentences", options.refine, accelerator)
        Order(text, options.refine)
        realfake.main(options.realfake)
        refine.main(replace(options.refine, sentences=[str(text.folder)]))
        if accelerator.is_main_process:
            if not (out / "model").exists():
                with whole(out / "model") as folder:
                    shutil.copytree(out / "refine" / "model", folder)
            _report(gold, sentences, options)
