"""Training data as a function of seed and step, so that neither ranks nor resuming can change it."""

from random import Random

import numpy as np

from ctdist.corpus.normalize import normalize
from ctdist.corpus.shards import Shards
from ctdist.errors import InputError
from ctdist.options import TrainingOptions


class Order:
    """The chosen sentences, shuffled anew each epoch. An epoch's last batch may be short."""

    def __init__(self, shards: Shards, options: TrainingOptions) -> None:
        self.shards, self.seed, self.batch_size = shards, options.seed, options.batch_size
        lengths = shards.lengths()
        self.rows = np.flatnonzero((lengths >= options.min_words) & (lengths <= options.max_words))[
            : options.limit
        ]
        if not len(self.rows):
            raise InputError(
                f"{shards.folder}: no sentences of {options.min_words} to {options.max_words} words"
            )
        self.steps_per_epoch = -(-len(self.rows) // self.batch_size)
        self._shuffled = (-1, self.rows)

    def locate(self, step: int) -> tuple[int, int]:
        """The step's epoch, and where in that epoch its batch starts."""
        epoch, index = divmod(step, self.steps_per_epoch)
        return epoch, index * self.batch_size

    def size(self, step: int) -> int:
        return min(self.batch_size, len(self.rows) - self.locate(step)[1])

    def epoch(self, epoch: int) -> np.ndarray:
        if self._shuffled[0] != epoch:
            self._shuffled = epoch, np.random.default_rng([self.seed, epoch]).permutation(self.rows)
        return self._shuffled[1]

    def words(self, row: int) -> list[str]:
        return normalize(self.shards[row]).words

    def batch(self, step: int, share: slice = slice(None)) -> list[tuple[list[str], Random]]:
        """The step's normalised sentences, each with its own source of randomness."""
        epoch, start = self.locate(step)
        rows = self.epoch(epoch)[start : start + self.batch_size][share].tolist()
        return [(self.words(row), Random(f"{self.seed} {epoch} {row}")) for row in rows]
