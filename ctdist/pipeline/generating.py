"""From the student, or from each judge and then from their vote, to an RNNG and its URNNG."""

from dataclasses import replace
from pathlib import Path

from ctdist import rnng
from ctdist.judge.storage import encoder_source
from ctdist.options import JobOptions, RunOptions, shared
from ctdist.pipeline.labelling import Labelling, sentences_of
from ctdist.pipeline.stages import JOINT_RNNG, JOINT_URNNG, REFINE, RNNG, RNNG_LABELS, STUDENT, URNNG, Stage
from ctdist.training.ranks import Ranks


class Generating:
    def __init__(self, options: RunOptions, ranks: Ranks) -> None:
        """Shards the text, and finds what faults it can before any training."""
        self.options, self.out = options, Path(options.out)
        self.encoder = options.rnng.encoder and encoder_source(options.rnng.encoder)
        if options.label.teacher == "student":
            self.encoder = self.encoder or str(self.out / STUDENT)
        paths = options.label.text or options.sentences
        selection = replace(options.rnng, limit=options.label.limit)
        text = sentences_of(paths, selection, "rnng-sentences", RNNG_LABELS, options, ranks)
        self.labelling = Labelling(text, selection, RNNG_LABELS, options, ranks)
        self.validation = []
        if given := options.label.validation:
            text = sentences_of(given, options.rnng, "rnng-validation", RNNG_LABELS, options, ranks)
            self.validation = [str(text.folder)]

    def _train(self, first: Stage, second: Stage, trees: Path) -> None:
        """The two stages are runs of their own, so that each has its row in the table."""
        job = shared(replace(self.options, seed=self.options.seed + first.restart), JobOptions)
        options, folder = (
            replace(self.options.rnng, trees=[str(trees)], validation=self.validation, **job),
            str(self.out / first.name),
        )
        rnng.main(replace(options, stage="supervised", encoder=self.encoder, out=folder))
        rnng.main(replace(options, stage="elbo", encoder=None, model=folder, out=str(self.out / second.name)))

    def run(self) -> None:
        judges, voters = [Stage(REFINE, restart) for restart in range(self.options.restarts)], []
        for teacher in judges if self.options.label.teacher == "judge" else [Stage(STUDENT)]:
            voters.append(self.labelling.label(teacher))
            self._train(Stage(RNNG, teacher.restart), Stage(URNNG, teacher.restart), voters[-1])
        if len(voters) > 1:
            self._train(Stage(JOINT_RNNG), Stage(JOINT_URNNG), self.labelling.vote(voters))
