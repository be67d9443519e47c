"""An RNNG's training text: its word counts, its held-out part, and the defaults that suit its size."""

import math
import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ctdist.corpus.order import Order, Sentences
from ctdist.errors import InputError
from ctdist.generative.words import leaves
from ctdist.options import RnngOptions
from ctdist.parsing.chart import Team

_HELD_OUT = 2**32 // 32
_MOST_VALIDATED = 1_000


class Text:
    def __init__(self, sentences: Sentences, options: RnngOptions, team: Team) -> None:
        """Unless there is other text to validate on, holds out one sentence in 32."""
        self.order = order = Order(sentences, options)

        def survey() -> tuple[Counter[str], np.ndarray]:
            counts: Counter[str] = Counter()
            hashes = []
            for row in np.array_split(order.rows, team.size)[team.index].tolist():
                words = leaves(order.words(row))[0]
                hashes.append(zlib.crc32(" ".join(words).encode()))
                if options.validation or hashes[-1] >= _HELD_OUT:
                    counts.update(words)
            return counts, np.array(hashes, np.uint32)

        shares = team.each(survey)
        self.counts = sum((counts for counts, _ in shares), Counter[str]())
        self.validation: list[list[str]] = []
        if not options.validation:
            # By its words, so that a sentence is on the same side in every copy, stage and run.
            hashes = np.concatenate([hashes for _, hashes in shares])
            held = hashes < max(_HELD_OUT, int(hashes.min()) + 1)
            distinct = np.unique(hashes[held], return_index=True)[1][:_MOST_VALIDATED]
            self.validation = list(map(order.words, order.hold_out(held)[distinct].tolist()))
            if not len(order.rows):
                raise InputError(f"{sentences.name}: too few sentences to hold some out; give --validation")


@dataclass(frozen=True)
class Suited:
    """Defaults for so many words. Little text needs a small model, strong dropout and many passes."""

    words: int

    @property
    def width(self) -> int:
        return 128 if self.words < 300_000 else 256 if self.words < 5_000_000 else 650

    @property
    def q_width(self) -> int:
        return 128 if self.words < 5_000_000 else 256

    @property
    def dropout(self) -> float:
        return 0.4 if self.words < 300_000 else 0.1

    @property
    def epochs(self) -> int:
        return min(18, math.ceil(5_000_000 / max(1, self.words)))

    @property
    def elbo_epochs(self) -> int:
        return min(5, math.ceil(1_500_000 / max(1, self.words)))
