"""The generator's view of a sentence: no punctuation, lower case, numbers as N, and a closed vocabulary."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ctdist.charts.cky import best_spans
from ctdist.corpus.normalize import Normalized
from ctdist.hardware import Hardware
from ctdist.judge.model import Encoder
from ctdist.judge.scorer import Scorer
from ctdist.parsing.units import PREFIXES, Units
from ctdist.student.model import Reading, read
from ctdist.trees import Tree

UNKNOWN = "<unk>"

# Other parsers' files have N for numbers already, which normalising has lowered.
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*|^n(?![^-])")
_SILENT = PREFIXES | {"'"}


@lru_cache(maxsize=1 << 17)
def _spell(word: str) -> str:
    return _NUMBER.sub("N", word)


def leaves(words: Sequence[str]) -> tuple[list[str], Units]:
    """The generator's words for some normalised ones, and the tokens that each stands for."""
    units = Units.of(words, bare=True)
    spelled = [
        _spell(words[start] if end - start == 1 else "".join(w for w in words[start:end] if w not in _SILENT))
        for start, end in zip(units.starts.tolist(), units.ends[1:].tolist(), strict=False)
    ]
    return [word or UNKNOWN for word in spelled], units


def commonest(counts: Counter[str], size: int) -> list[str]:
    """A vocabulary. Words that occur once are left out, so that training sees unknown words."""
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    return [UNKNOWN, *(word for word in ranked if counts[word] > 1 and word != UNKNOWN)][:size]


def binary_spans(tree: Tree, normalized: Normalized, units: Units) -> np.ndarray:
    """The tree as spans [n - 1, 2] over the units. Where it is flat, they branch right."""
    chart = np.zeros((len(units) + 1, len(units) + 1))
    chart[tuple(units.from_tree(tree, normalized).T)] = 1
    return best_spans(chart)


@dataclass(frozen=True)
class Example:
    ids: np.ndarray
    units: Units
    reading: Reading | None = None
    """An encoder's states, if inference uses one."""


class Reader:
    def __init__(self, vocabulary: Sequence[str], encoder: Encoder | None, hardware: Hardware) -> None:
        self.vocabulary, self.encoder = vocabulary, Scorer(encoder, hardware) if encoder else None
        self._ids = {word: number for number, word in enumerate(vocabulary)}

    def __call__(self, sentences: Sequence[list[str]]) -> list[Example]:
        """Takes normalised sentences. One that is left with no word counts as an unknown word."""
        sentences = [words or [UNKNOWN] for words in sentences]
        examples = [
            Example(np.array([self._ids.get(word, 0) for word in words]), units)
            for words, units in map(leaves, sentences)
        ]
        if self.encoder is None:
            return examples
        readings: list[Reading] = read(self.encoder, sentences, list)
        return [
            replace(example, reading=replace(reading, units=example.units))
            for example, reading in zip(examples, readings, strict=True)
        ]
