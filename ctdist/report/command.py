"""Gathers a run's figures, parsing and judging what it has not yet, and writes them twice."""

import json
import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctdist import pages
from ctdist.corpus.passages import Sentence
from ctdist.drawing import svg
from ctdist.errors import InputError
from ctdist.evaluation import protocol
from ctdist.evaluation.analysis import Parses, mark
from ctdist.evaluation.baselines import baseline_spans
from ctdist.evaluation.protocol import Gold
from ctdist.folders import write_text
from ctdist.judge import storage
from ctdist.judge.scorer import Scorer
from ctdist.options import SAMPLE_TREES, Baseline, ReportOptions
from ctdist.parsing.rules import Rules
from ctdist.pipeline.scoring import Scoring, handy
from ctdist.pipeline.stages import REALFAKE, TITLES
from ctdist.pipeline.tree_files import write_parses
from ctdist.report import figures, single_tests
from ctdist.report.sources import Source, find
from ctdist.training.metrics import METRICS
from ctdist.training.ranks import Ranks, join
from ctdist.trees import Tree

log = logging.getLogger(__name__)

FORMAT_VERSION = 1

_BASELINES: dict[Baseline, str] = {
    "left": "left-branching", "balanced": "balanced", "right": "right-branching", "oracle": "oracle",
}  # fmt: skip


def _scores(sources: list[Source], scorings: list[Scoring], ranks: Ranks) -> dict[str, Any]:
    gold = scorings[0].gold
    rows: dict[str, Parses] = {
        name: [(one, baseline_spans(kind, one)) for one in gold] for kind, name in _BASELINES.items()
    }
    kinds: dict[str, list[Parses]] = defaultdict(list)
    for source, scoring in zip(sources, scorings, strict=True):
        for title, (path, kind) in scoring.parse(source.finished, ranks, ready=True).items():
            rows[source.title(title)] = parses = scoring.read(path)[1]
            if kind:
                kinds[TITLES[kind]].append(parses)
    rows["oracle"] = rows.pop("oracle")
    return {
        "parsers": [figures.parser(name, parses) for name, parses in rows.items()],
        "restarts": [figures.restarts(name, every) for name, every in kinds.items() if len(every) > 1],
        "crossing": figures.crossing({name: every[0] for name, every in kinds.items()}),
    }


def _tests(sources: list[Source], gold: list[Gold], count: int, ranks: Ranks) -> list[dict[str, Any]]:
    """For the judge before refinement, and the first restart's after it."""
    judges = {
        stage.kind: (source, source.folder(stage) / "model")
        for source in reversed(sources)
        for stage in source.finished
        if stage.is_judge and not stage.restart
    }
    if REALFAKE not in judges and (start := sources[0].options.model) and Path(start).exists():
        judges[REALFAKE] = sources[0], storage.find_model(start)
    tables, spans = [], None
    for kind, (source, folder) in ((kind, judges[kind]) for kind in TITLES if kind in judges and count):
        if not (path := source.trees / f"{kind}-tests-{count}.json").exists():
            log.info("Trying each test alone with %s", folder)
            spans, saved = spans or single_tests.sample(gold, count), storage.load_settings(folder)
            scorer = Scorer(storage.load_judge(folder), ranks.hardware(source.options))
            write_text(path, json.dumps(single_tests.table(scorer, Rules(saved.tests), spans)))
        tables.append({"name": TITLES[kind], **json.loads(path.read_bytes())})
    return tables


def _examples(sources: list[Source], gold: list[Gold], ranks: Ranks) -> list[tuple[Gold, dict[str, Tree]]]:
    """Each stage's trees for a few of the sentences. A stage that has not parsed them all parses those."""
    rows = handy([one.tree for one in gold])
    trees: dict[str, list[Tree]] = {}
    for source in (source for source in sources if not source.restart):
        for stage in (stage for stage in source.finished if not stage.restart):
            path, wanted = source.trees / f"{stage.name}.txt", rows
            if not path.exists():
                path, wanted = source.trees / f"{stage.name}-examples.txt", list(range(len(rows)))
                sentences = [Sentence(list(gold[row].tree.words), "", gold[row].where) for row in rows]
                bonus = storage.load_settings(source.folder(stage) / "model").boundary_bonus
                write_parses(stage, sentences, {path: bonus}, source.options, ranks)
            found = protocol.read_treebank([str(path)])
            trees[stage.title] = [found[row].tree for row in wanted]
    return [(gold[row], {name: own[i] for name, own in trees.items()}) for i, row in enumerate(rows) if trees]


def write(out: Path, options: ReportOptions, ranks: Ranks) -> None:
    """On one rank alone."""
    sources, ranks = find(out, options), replace(ranks, size=1)
    first = sources[0].options
    # Without gold, the bundled trees lend their words to the examples.
    scorings = [Scoring(replace(s.options, gold=first.gold or [SAMPLE_TREES]), s.trees) for s in sources]
    gold = scorings[0].gold
    report: dict[str, Any] = {"format_version": FORMAT_VERSION, "run": out.resolve().name, "gold": None}
    if first.gold:
        report["gold"] = {"name": scorings[0].name, "max_words": first.evaluate.max_words}
        report |= _scores(sources, scorings, ranks) | {"tests": _tests(sources, gold, options.spans, ranks)}
    report["curves"] = [
        curve
        for source in sources
        for stage in source.begun
        for curve in figures.curves(source.title(stage.title), source.folder(stage) / METRICS)
    ]
    report["examples"], drawn = [], []
    for one, trees in _examples(sources, gold, ranks):
        pictures = {
            name: svg.picture(tree, [mark(one, *node[1:]) for node in tree.nodes] if first.gold else ())
            for name, tree in trees.items()
        }
        if first.gold:
            trees["gold"], pictures["gold"] = one.tree, svg.picture(one.tree)
        report["examples"].append(
            {"text": one.tree.text, "trees": {name: str(t) for name, t in trees.items()}}
        )
        drawn.append((one.tree.text, pictures))
    write_text(out / "report.json", json.dumps(report, ensure_ascii=False) + "\n")
    write_text(out / "report.html", pages.render("report", report=report, examples=drawn))
    log.info("The report is in %s, and its figures in report.json", out / "report.html")


def main(options: ReportOptions) -> None:
    if len(options.paths) > 1:
        raise InputError("report takes one run")
    ranks = join()
    ranks.first(lambda: write(Path(options.paths[0]), options, ranks))
