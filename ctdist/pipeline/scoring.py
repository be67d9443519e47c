"""A run's table of F1. Gold brackets reach this and the report, and nothing else."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ctdist.corpus.passages import Sentence, checked
from ctdist.drawing.text import draw
from ctdist.evaluation import protocol
from ctdist.evaluation.alignment import align
from ctdist.evaluation.analysis import Parses
from ctdist.evaluation.baselines import score_baseline
from ctdist.evaluation.command import table
from ctdist.folders import write_text
from ctdist.judge.storage import load_settings
from ctdist.options import SAMPLE_TREES, RunOptions
from ctdist.pipeline.stages import TITLES, Stage
from ctdist.pipeline.tree_files import write_parses, write_vote
from ctdist.training.metrics import METRICS
from ctdist.training.ranks import Ranks
from ctdist.trees import Tree

_DRAWN = 3


class Row(NamedTuple):
    path: Path
    kind: str | None = None
    """The stage's, if these are the trees of a model as it was exported."""


def handy(trees: Sequence[Tree]) -> list[int]:
    """Which to draw: the first of a handy size, and not the best."""
    return sorted(range(len(trees)), key=lambda i: not 7 <= len(trees[i].words) <= 12)[:_DRAWN]


class Scoring:
    def __init__(self, options: RunOptions, folder: Path) -> None:
        """Reads the gold, whose faults should not wait for hours of training. Parses go in `folder`."""
        self.options, self.out, self.folder = options, Path(options.out), folder
        gold = protocol.read_gold(options.gold, options.encoding)
        self.gold = protocol.choose(gold, options.evaluate.max_words)
        self.sentences = [checked(Sentence(list(one.tree.words), "", one.where)) for one in self.gold]
        bundled = options.gold == [SAMPLE_TREES]
        self.name = "the bundled, model-labelled trees" if bundled else ", ".join(options.gold)

    def parse(self, stages: list[Stage], ranks: Ranks, ready: bool = False) -> dict[str, Row]:
        """Each row's file of trees. `ready` takes in the judges that have parsed already, asked or not."""
        folder, rows = self.folder, {}
        judges = self.options.evaluate.judges or all(stage.is_judge for stage in stages)
        for kind, title in TITLES.items():
            voters = []
            for stage in (stage for stage in stages if stage.kind == kind):
                path = folder / f"{stage.name}.txt"
                if stage.is_judge and not judges and not (ready and path.exists()):
                    continue
                voters.append(path)
                bonuses = {path: load_settings(stage.folder(self.out) / "model").boundary_bonus}
                if bonuses[path]:
                    rows[f"{stage.title}, no bonus"] = plain = Row(folder / f"{stage.name}-no-bonus.txt")
                    bonuses = {plain.path: 0.0} | bonuses
                rows[stage.title] = Row(path, kind)
                write_parses(stage, self.sentences, bonuses, self.options, ranks)
            if len(voters) > 1:
                rows[f"{title}, vote"] = vote = Row(folder / f"{kind}-vote.txt")
                ranks.first(partial(write_vote, vote.path, voters))
        return rows

    def read(self, path: Path) -> tuple[list[Tree], Parses]:
        pairs = align(protocol.read_treebank([str(path)]), self.gold, None)
        return [tree for _, tree in pairs], [
            (gold, protocol.predicted_spans(tree, gold)) for gold, tree in pairs
        ]

    def run(self, stages: list[Stage], ranks: Ranks) -> None:
        ranks.first(partial(self._print, stages, self.parse(stages, ranks)))

    def _print(self, stages: list[Stage], files: dict[str, Row]) -> None:
        rows = {"right-branching": score_baseline("right", self.gold)}
        for name, (path, _) in files.items():
            trees, parses = self.read(path)
            rows[name] = protocol.score(parses)
        records = [
            {"stage": stage.name, **json.loads(line)}
            for stage in stages
            for line in (self.out / stage.name / METRICS).read_text().splitlines()
        ]
        records += [{"stage": "evaluate", "parser": name, **row._asdict()} for name, row in rows.items()]
        write_text(self.out / METRICS, "".join(json.dumps(record) + "\n" for record in records))

        for row in handy(trees):
            print(draw(trees[row]), end="\n\n")
        longest = self.options.evaluate.max_words
        print(f"F1 against {self.name}" + (f" (sentences of at most {longest} words)" if longest else ""))
        print(table(rows), flush=True)
