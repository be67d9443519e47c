"""What differs between the two stages: their length, their rates and their losses."""

from dataclasses import dataclass

import numpy as np

from ctdist.corpus.normalize import normalize
from ctdist.corpus.treebank import Treebank
from ctdist.generative.loss import ElboLoss, JointLoss
from ctdist.generative.model import Shape
from ctdist.generative.text import Suited, Text
from ctdist.generative.words import Reader, binary_spans
from ctdist.options import RnngOptions

_ANNEALED = 0.2


@dataclass(frozen=True)
class Supervised:
    options: RnngOptions
    text: Text
    treebank: Treebank

    name = "RNNG"

    @property
    def steps(self) -> int:
        epochs = self.options.epochs or Suited(self.text.counts.total()).epochs
        return self.options.steps or epochs * self.text.order.steps_per_epoch

    def rates(self, shape: Shape) -> tuple[float, float]:
        """p's and q's."""
        given = self.options.q_learning_rate
        return self.options.learning_rate, (1e-3 if shape.encoder else 5e-3) if given is None else given

    def loss(self, reader: Reader, step: int, rows: list[int], weight: float) -> JointLoss:
        trees = list(map(self.treebank.tree, rows))
        sentences = [normalize(tree.words) for tree in trees]
        examples = reader([sentence.words for sentence in sentences])
        spans = list(map(binary_spans, trees, sentences, (example.units for example in examples)))
        return JointLoss(examples, spans, weight)


@dataclass(frozen=True)
class Elbo:
    options: RnngOptions
    text: Text
    scratch: bool
    """Whether the generator has learnt from no trees."""

    name = "URNNG"

    @property
    def steps(self) -> int:
        suited = Suited(self.text.counts.total())
        epochs = self.options.elbo_epochs or (suited.epochs if self.scratch else suited.elbo_epochs)
        return self.options.steps or epochs * self.text.order.steps_per_epoch

    def rates(self, shape: Shape) -> tuple[float, float]:
        rate = self.options.elbo_learning_rate or self.options.learning_rate / (1 if self.scratch else 10)
        return rate, self.options.elbo_q_learning_rate

    def loss(self, reader: Reader, step: int, rows: list[int], weight: float) -> ElboLoss:
        order, options = self.text.order, self.options
        examples, epoch = reader(list(map(order.words, rows))), order.locate(step)[0]
        draws = [
            np.random.default_rng([options.seed, epoch, row]).random((options.samples, len(example.ids) - 1))
            for row, example in zip(rows, examples, strict=True)
        ]
        # An untrained generator would at once pull q to the trees whose actions are easiest to predict.
        prior = min(1.0, (step + 1) / (_ANNEALED * self.steps)) if self.scratch else 1.0
        return ElboLoss(examples, draws, weight, prior)
