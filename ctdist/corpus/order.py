"""Training data as a function of seed and step, so that neither ranks nor resuming can change it."""

from random import Random
from typing import Protocol

import numpy as np

from ctdist.corpus.normalize import normalize
from ctdist.errors import InputError
from ctdist.options import TrainingOptions


class Sentences(Protocol):
    name: str

    def __getitem__(self, row: int, /) -> list[str]: ...

    def lengths(self) -> np.ndarray:
        """How many words each sentence has once it is normalised."""


class Order:
    """The chosen sentences, shuffled anew each epoch. An epoch's last batch may be short."""

    def __init__(self, sentences: Sentences, options: TrainingOptions) -> None:
        self.sentences, self.seed, self.batch_size = sentences, options.seed, options.batch_size
        lengths = sentences.lengths()
        self.rows = np.flatnonzero((lengths >= options.min_words) & (lengths <= options.max_words))[
            : options.limit
        ]
        if not len(self.rows):
            raise InputError(
                f"{sentences.name}: no sentences of {options.min_words} to {options.max_words} words"
            )
        self._steps, self._shuffled = options.steps, (-1, self.rows)

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self.rows) // self.batch_size)

    @property
    def steps(self) -> int:
        return self._steps or self.steps_per_epoch

    def hold_out(self, held: np.ndarray) -> np.ndarray:
        """Takes the rows where `held` is true out of training, and returns them."""
        taken, self.rows = self.rows[held], self.rows[~held]
        self._shuffled = (-1, self.rows)
        return taken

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
        return normalize(self.sentences[row]).words

    def rows_of(self, step: int) -> list[int]:
        epoch, start = self.locate(step)
        return self.epoch(epoch)[start : start + self.batch_size].tolist()

    def batch(self, step: int, share: slice = slice(None)) -> list[tuple[list[str], Random]]:
        """The step's normalised sentences, each with its own source of randomness."""
        epoch, rows = self.locate(step)[0], self.rows_of(step)[share]
        return [(self.words(row), Random(f"{self.seed} {epoch} {row}")) for row in rows]
