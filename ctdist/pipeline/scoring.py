"""A run's table of F1, the only place that gold brackets reach."""

import json
from functools import partial
from pathlib import Path

from ctdist.corpus.passages import Sentence, checked
from ctdist.evaluation import protocol
from ctdist.evaluation.baselines import score_baseline
from ctdist.evaluation.command import table
from ctdist.evaluation.drawing import draw
from ctdist.folders import write_text
from ctdist.judge.storage import load_settings
from ctdist.options import SAMPLE_TREES, RunOptions
from ctdist.pipeline.stages import TITLES, Stage
from ctdist.pipeline.tree_files import write_parses, write_vote
from ctdist.training.metrics import METRICS
from ctdist.training.ranks import Ranks

_DRAWN = 3


class Scoring:
    def __init__(self, options: RunOptions) -> None:
        """Reads the gold, whose faults should not wait for hours of training."""
        self.options, self.out = options, Path(options.out)
        gold = protocol.read_gold(options.gold, options.encoding)
        self.gold = protocol.choose(gold, options.evaluate.max_words)
        self.sentences = [checked(Sentence(list(one.tree.words), "", one.where)) for one in self.gold]

    def run(self, stages: list[Stage], ranks: Ranks) -> None:
        folder, rows = self.out / "trees", {}
        judges = self.options.evaluate.judges or stages[-1].is_judge
        for kind, title in TITLES.items():
            voters = []
            for stage in (stage for stage in stages if stage.kind == kind and (judges or not stage.is_judge)):
                bonus = load_settings(self.out / stage.name / "model").boundary_bonus
                voters.append(folder / f"{stage.name}.txt")
                bonuses = {voters[-1]: bonus}
                if bonus:
                    rows[f"{stage.title}, no bonus"] = plain = folder / f"{stage.name}-no-bonus.txt"
                    bonuses = {plain: 0.0} | bonuses
                rows[stage.title] = voters[-1]
                write_parses(stage, self.sentences, bonuses, self.options, ranks)
            if len(voters) > 1:
                rows[f"{title}, vote"] = folder / f"{kind}-vote.txt"
                ranks.first(partial(write_vote, rows[f"{title}, vote"], voters))
        ranks.first(partial(self._report, stages, rows))

    def _report(self, stages: list[Stage], files: dict[str, Path]) -> None:
        options, gold = self.options, self.gold
        rows = {"right-branching": score_baseline("right", gold)}
        for name, path in files.items():
            trees = [tree for tree, _ in protocol.read_treebank([str(path)])]
            rows[name] = protocol.score(zip(gold, map(protocol.predicted_spans, trees, gold), strict=True))
        records = [
            {"stage": stage.name, **json.loads(line)}
            for stage in stages
            for line in (self.out / stage.name / METRICS).read_text().splitlines()
        ]
        records += [{"stage": "evaluate", "parser": name, **row._asdict()} for name, row in rows.items()]
        write_text(self.out / METRICS, "".join(json.dumps(record) + "\n" for record in records))

        # The first of a handy size, and not the best.
        for tree in sorted(trees, key=lambda tree: not 7 <= len(tree.words) <= 12)[:_DRAWN]:
            print(draw(tree), end="\n\n")
        bundled = options.gold == [SAMPLE_TREES]
        against = "the bundled, model-labelled trees" if bundled else ", ".join(options.gold)
        longest = options.evaluate.max_words
        print(f"F1 against {against}" + (f" (sentences of at most {longest} words)" if longest else ""))
        print(table(rows))
