"""The sentences that one stage parses for the next to learn from."""

from pathlib import Path

import numpy as np

from ctdist.corpus.order import Order
from ctdist.corpus.passages import Sentence
from ctdist.corpus.shards import Shards
from ctdist.folders import remove
from ctdist.judge.storage import load_settings
from ctdist.options import CorpusOptions, InputOptions, RunOptions, SelectionOptions, TrainingOptions, shared
from ctdist.pipeline.stages import Stage
from ctdist.pipeline.tree_files import write_parses, write_vote
from ctdist.training import runs
from ctdist.training.ranks import Ranks


def sentences_of(
    paths: list[str], selection: SelectionOptions, shards: str, labels: str, options: RunOptions, ranks: Ranks
) -> Shards:
    """`shards` and `labels` name the run's folders for the sentences and for their trees."""
    out = Path(options.out)
    # Until they are labelled, the settings that chose these sentences may have changed.
    ranks.first(lambda: None if (out / labels).exists() else remove(out / shards))
    chosen = CorpusOptions(**shared(options, InputOptions), **shared(selection, SelectionOptions))
    return runs.shards_of(paths, out / shards, chosen, ranks)


class Labelling:
    def __init__(
        self, text: Shards, selection: SelectionOptions, labels: str, options: RunOptions, ranks: Ranks
    ) -> None:
        self.options, self.ranks, self.out, self.text = options, ranks, Path(options.out), text
        self.folder = self.out / labels
        self.rows = Order(text, TrainingOptions(**shared(selection, SelectionOptions))).rows

    def label(self, stage: Stage, rows: np.ndarray | None = None) -> Path:
        path, rows = self.folder / f"{stage.name}.txt", self.rows if rows is None else rows
        sentences = [Sentence(self.text[row], "", f"{self.text.name}:{row + 1}") for row in rows.tolist()]
        bonus = load_settings(self.out / stage.name / "model").boundary_bonus
        write_parses(stage, sentences, {path: bonus}, self.options, self.ranks)
        return path

    def vote(self, voters: list[Path]) -> Path:
        trees = self.folder / "vote.txt" if len(voters) > 1 else voters[0]
        self.ranks.first(lambda: None if trees.exists() else write_vote(trees, voters))
        return trees
