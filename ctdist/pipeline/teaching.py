"""From refined judges to one student: each judge teaches a student, and their votes teach the last."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ctdist import distill
from ctdist.corpus.order import Order
from ctdist.corpus.passages import Sentence
from ctdist.folders import remove
from ctdist.judge.storage import encoder_source, load_settings
from ctdist.options import (
    CorpusOptions,
    InputOptions,
    JobOptions,
    RunOptions,
    SelectionOptions,
    TrainingOptions,
    shared,
)
from ctdist.pipeline.stages import DISTILL, LABELS, REFINE, STUDENT, Stage
from ctdist.pipeline.tree_files import write_parses, write_vote
from ctdist.training import runs
from ctdist.training.ranks import Ranks


class Teaching:
    def __init__(self, options: RunOptions, ranks: Ranks) -> None:
        """Shards the text, and finds what faults it can before any training."""
        self.options, self.ranks, self.out = options, ranks, Path(options.out)
        teach, student = options.teach, options.distill
        # Real/fake training has made the judge's states a better guide to syntax than its encoder's were.
        self.encoder = encoder_source(student.encoder) if student.encoder else options.refine.model
        selection = shared(replace(student, limit=teach.student_sentences), SelectionOptions)
        folder = self.out / "student-sentences"
        # Until they are labelled, the settings that chose these sentences may have changed.
        ranks.first(lambda: None if (self.out / LABELS).exists() else remove(folder))
        chosen = CorpusOptions(**shared(options, InputOptions), **selection)
        self.text = runs.shards_of(options.sentences, folder, chosen, ranks)
        self.rows = Order(self.text, TrainingOptions(**selection)).rows
        self._judges_rows(0)

    def _judges_rows(self, restart: int) -> np.ndarray:
        """Each restart draws its own, so that their students err in different ways."""
        teach = self.options.teach
        chosen = TrainingOptions(
            seed=self.options.seed + restart, min_words=teach.min_words, max_words=teach.max_words
        )
        return Order(self.text, chosen).epoch(0)[: teach.judge_sentences]

    def _label(self, stage: Stage, rows: np.ndarray) -> Path:
        path = self.out / LABELS / f"{stage.name}.txt"
        sentences = [Sentence(self.text[row], "", f"{self.text.name}:{row + 1}") for row in rows.tolist()]
        bonus = load_settings(self.out / stage.name / "model").boundary_bonus
        write_parses(stage, sentences, {path: bonus}, self.options, self.ranks)
        return path

    def _distill(self, stage: Stage, trees: Path) -> None:
        job = shared(replace(self.options, seed=self.options.seed + stage.restart), JobOptions)
        out = str(self.out / stage.name)
        distill.main(replace(self.options.distill, trees=[str(trees)], encoder=self.encoder, out=out, **job))

    def run(self) -> None:
        voters = []
        for restart in range(self.options.restarts):
            first = Stage(DISTILL, restart)
            self._distill(first, self._label(Stage(REFINE, restart), self._judges_rows(restart)))
            voters.append(self._label(first, self.rows))
        trees = self.out / LABELS / "vote.txt" if len(voters) > 1 else voters[0]
        if not self.ranks.first(trees.exists):
            self.ranks.first(lambda: write_vote(trees, voters))
        self._distill(Stage(STUDENT), trees)
