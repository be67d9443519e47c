"""From refined judges to one student: each judge teaches a student, and their votes teach the last."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ctdist import distill
from ctdist.corpus.order import Order
from ctdist.judge.storage import encoder_source
from ctdist.options import JobOptions, RunOptions, TrainingOptions, shared
from ctdist.pipeline.labelling import Labelling, sentences_of
from ctdist.pipeline.stages import DISTILL, LABELS, REFINE, STUDENT, Stage
from ctdist.training.ranks import Ranks


class Teaching:
    def __init__(self, options: RunOptions, ranks: Ranks) -> None:
        """Shards the text, and finds what faults it can before any training."""
        self.options, student = options, options.distill
        # Real/fake training has made the judge's states a better guide to syntax than its encoder's were.
        self.encoder = encoder_source(student.encoder) if student.encoder else options.refine.model
        selection = replace(student, limit=options.teach.student_sentences)
        text = sentences_of(options.sentences, selection, "student-sentences", LABELS, options, ranks)
        self.labelling = Labelling(text, selection, LABELS, options, ranks)
        self._judges_rows(0)

    def _judges_rows(self, restart: int) -> np.ndarray:
        """Each restart draws its own, so that their students err in different ways."""
        teach = self.options.teach
        chosen = TrainingOptions(
            seed=self.options.seed + restart, min_words=teach.min_words, max_words=teach.max_words
        )
        return Order(self.labelling.text, chosen).epoch(0)[: teach.judge_sentences]

    def _distill(self, stage: Stage, trees: Path) -> None:
        job = shared(replace(self.options, seed=self.options.seed + stage.restart), JobOptions)
        out = str(Path(self.options.out) / stage.name)
        distill.main(replace(self.options.distill, trees=[str(trees)], encoder=self.encoder, out=out, **job))

    def run(self) -> None:
        labelling, voters = self.labelling, []
        for restart in range(self.options.restarts):
            first = Stage(DISTILL, restart)
            self._distill(first, labelling.label(Stage(REFINE, restart), self._judges_rows(restart)))
            voters.append(labelling.label(first))
        self._distill(Stage(STUDENT), labelling.vote(voters))
