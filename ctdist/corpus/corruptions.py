"""The corruptions of the paper's Table 2, which turn a real sentence into a fake one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from random import Random

from ctdist.errors import InputError

Words = list[str]
Corruption = Callable[[Words, Random], Words]

NAMES = ("shuffle", "swap", "drop", "span-drop", "span-to-front", "span-to-back", "bigram")
MIN_LEFT = 5
"""Drops leave at least this many words."""


def _span(length: int, longest: int, rng: Random) -> tuple[int, int]:
    width = rng.randint(1, longest)
    start = rng.randint(0, length - width)
    return start, start + width


def shuffle(words: Words, rng: Random) -> Words:
    chosen = rng.sample(range(len(words)), rng.randint(2, len(words)))
    fake = list(words)
    for target, source in zip(sorted(chosen), chosen, strict=True):
        fake[target] = words[source]
    return fake


def swap(words: Words, rng: Random) -> Words:
    i, j = rng.sample(range(len(words)), 2)
    fake = list(words)
    fake[i], fake[j] = fake[j], fake[i]
    return fake


def drop(words: Words, rng: Random) -> Words:
    if len(words) <= MIN_LEFT:
        return words
    dropped = set(rng.sample(range(len(words)), rng.randint(1, len(words) - MIN_LEFT)))
    return [word for i, word in enumerate(words) if i not in dropped]


def span_drop(words: Words, rng: Random) -> Words:
    if len(words) <= MIN_LEFT:
        return words
    start, end = _span(len(words), len(words) - MIN_LEFT, rng)
    return words[:start] + words[end:]


def span_to_front(words: Words, rng: Random) -> Words:
    start, end = _span(len(words) - 1, len(words) - 1, rng)
    start, end = start + 1, end + 1
    return [*words[start:end], ",", *words[:start], *words[end:]]


def span_to_back(words: Words, rng: Random) -> Words:
    start, end = _span(len(words) - 1, len(words) - 1, rng)
    return words[:start] + words[end:] + words[start:end]


class Bigrams:
    """A maximum-likelihood bigram model, which writes a sentence as long as the one it is given."""

    def __init__(self, sentences: Iterable[Words]) -> None:
        # Repeats are kept, so a uniform choice follows the counts. "" starts a sentence.
        self.successors: dict[str, Words] = defaultdict(list)
        for words in sentences:
            for word, successor in pairwise(["", *words]):
                self.successors[word].append(successor)

    def __call__(self, words: Words, rng: Random) -> Words:
        fake, word = [], ""
        for _ in words:
            word = rng.choice(self.successors.get(word) or self.successors[""])
            fake.append(word)
        return fake


def chosen(names: str | None) -> list[str]:
    """From a list between commas, or all for None."""
    wanted = list(NAMES) if names is None else [name.strip() for name in names.split(",")]
    if unknown := [name for name in wanted if name not in NAMES]:
        raise InputError(f"unknown corruption {unknown[0]!r}; choose from {', '.join(NAMES)}")
    return [name for name in NAMES if name in wanted]


def corrupt(words: Words, bigrams: Bigrams, rng: Random, names: Sequence[str] = NAMES) -> Words | None:
    """One of these corruptions, chosen uniformly, of two words or more. None if they leave it the same."""
    every: list[Corruption] = [shuffle, swap, drop, span_drop, span_to_front, span_to_back, bigrams]
    for _ in range(100):
        corruption = every[NAMES.index(rng.choice(names))]
        # Retrying the same one keeps the choice uniform; some cannot change "ha ha ha" at all.
        for _ in range(10):
            if (fake := corruption(words, rng)) != words:
                return fake
    return None
