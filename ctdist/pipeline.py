"""`ctdist run`: train, refine, and score the parser after each stage."""

import json
import logging
import shutil
from dataclasses import fields, replace
from pathlib import Path

from ctdist import hardware, realfake, refine
from ctdist.corpus.order import Order
from ctdist.corpus.passages import Sentence, checked
from ctdist.errors import InputError
from ctdist.evaluation import protocol
from ctdist.evaluation.baselines import score_baseline
from ctdist.evaluation.command import table
from ctdist.evaluation.drawing import draw
from ctdist.folders import PARTIAL, remove, whole, write_text
from ctdist.judge import storage
from ctdist.options import SAMPLE_TEXT, SAMPLE_TREES, InputOptions, JobOptions, RunOptions
from ctdist.parsing.parser import Parser
from ctdist.training import runs
from ctdist.training.metrics import METRICS
from ctdist.training.ranks import Ranks, join

log = logging.getLogger(__name__)

_STAGES = {"realfake": "real/fake", "refine": "refined"}
_DRAWN = 3
_CORPUS_SENTENCES = 5_000


def _resolve(options: RunOptions) -> RunOptions:
    """Fills in the inputs, and hands each stage its folder and the settings that they share."""
    out, corpus = Path(options.out), options.corpus or [SAMPLE_TEXT]
    sentences = options.sentences or list(corpus)
    shared = {spec.name: getattr(options, spec.name) for spec in fields(JobOptions) + fields(InputOptions)}
    first = replace(options.realfake, corpus=list(corpus), out=str(out / "realfake"), **shared)
    second = replace(
        options.refine,
        sentences=list(sentences),
        model=options.model or first.out,
        out=str(out / "refine"),
        **shared,
    )
    if not options.sentences:
        # Refining on all of a large corpus would take years.
        second = replace(second, limit=second.limit or _CORPUS_SENTENCES)
    gold = options.gold or [SAMPLE_TREES]
    return replace(options, corpus=corpus, sentences=sentences, gold=gold, realfake=first, refine=second)


def _tree_files(stage: str, out: Path) -> dict[str, tuple[float, Path]]:
    """The stage's bonus and trees by table row: without the bonus if it has one, and as its model parses."""
    bonus, name = storage.load_bonus(out / stage / "model"), _STAGES[stage]
    without = {f"{name}, no bonus": (0.0, out / "trees" / f"{stage}-no-bonus.txt")} if bonus else {}
    return without | {name: (bonus, out / "trees" / f"{stage}.txt")}


def _parse(stage: str, sentences: list[Sentence], options: RunOptions, ranks: Ranks) -> None:
    out = Path(options.out)
    wanted = ranks.first(lambda: [row for row in _tree_files(stage, out).values() if not row[1].exists()])
    if not wanted:
        return
    log.info("Parsing %d sentences with the %s judge", len(sentences), _STAGES[stage])
    parser = Parser.load(out / stage, hardware.choose(options.precision, ranks.device, options.kernels))
    parser.chart_words, parser.team, parser.exact = options.evaluate.chart_words, ranks, options.refine.exact
    lines: dict[Path, list[str]] = {path: [] for _, path in wanted}
    with parser.progress(sentences, f"parse ({_STAGES[stage]})") as bar:
        for group in parser.groups(sentences, bar.update):
            for bonus, path in wanted:
                lines[path] += [f"{tree}\n" for tree in group.trees(bonus)]

    def write() -> None:
        for path, trees in lines.items():
            write_text(path, "".join(trees))

    ranks.first(write)


def _publish(stage: str, out: Path) -> None:
    """Copies the last stage's model to the top, over that of an earlier stage."""
    target = out / "model"
    if target.exists() and stage == "refine" and (out / "realfake/model").exists():
        held, earlier, last = (storage.fingerprint(out / name / "model") for name in ("", *_STAGES))
        if held == earlier != last:
            remove(target.rename(out / f"{PARTIAL}model"))
    if not target.exists():
        with whole(target) as folder:
            shutil.copytree(out / stage / "model", folder)


def _report(stages: list[str], gold: list[protocol.Gold], options: RunOptions) -> None:
    out = Path(options.out)
    rows = {"right-branching": score_baseline("right", gold)}
    records = []
    for stage in stages:
        lines = (out / stage / METRICS).read_text().splitlines()
        records += [{"stage": stage, **json.loads(line)} for line in lines]
        for name, (_, path) in _tree_files(stage, out).items():
            trees = [tree for tree, _ in protocol.read_treebank([str(path)])]
            rows[name] = protocol.score(zip(gold, map(protocol.predicted_spans, trees, gold), strict=True))
    records += [{"stage": "evaluate", "parser": name, **scores._asdict()} for name, scores in rows.items()]
    write_text(out / METRICS, "".join(json.dumps(record) + "\n" for record in records))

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
    stages = ["realfake"] * (options.model is None) + ["refine"] * (options.until == "refine")
    if not stages:
        raise InputError("--model and --until realfake leave nothing to train")
    ranks = join()
    inputs = {"corpus": options.corpus, "sentences": options.sentences, "gold": options.gold}
    start = (
        storage.find_model(options.model)
        if options.model
        else storage.encoder_source(options.realfake.encoder)
    )
    with runs.claim(out, "run", options, inputs, storage.fingerprint(start), ranks):
        if "refine" in stages:
            # Sharding for refinement comes first, so that its faults do not wait for training either.
            text = runs.shards_of(options.sentences, out / "sentences", options.refine, ranks)
            Order(text, options.refine)
        if "realfake" in stages:
            realfake.main(options.realfake)
        if "refine" in stages:
            refine.main(replace(options.refine, sentences=[str(text.folder)]))
        # An earlier command may have gone further than this one's --until.
        stages = ranks.first(lambda: [stage for stage in _STAGES if (out / stage / "model").exists()])
        ranks.first(lambda: _publish(stages[-1], out))
        for stage in stages:
            _parse(stage, sentences, options, ranks)
        ranks.first(lambda: _report(stages, gold, options))
