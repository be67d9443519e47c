"""The constituency tests of the paper's Table 1."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import accumulate, dropwhile

import numpy as np

from ctdist.corpus.normalize import PUNCTUATION
from ctdist.parsing.units import Units

Words = list[str]

TESTS: dict[str, Callable[[Words, Words, Words], Words]] = {
    "cleft-is": lambda a, b, c: ["it", "is", *b, "that", *a, *c],
    "cleft-was": lambda a, b, c: ["it", "was", *b, "that", *a, *c],
    "coordination": lambda a, b, c: [*a, *b, "and", *b, *c],
    "it": lambda a, b, c: [*a, "it", *c],
    "ones": lambda a, b, c: [*a, "ones", *c],
    "did-so": lambda a, b, c: [*a, "did", "so", *c],
    "front": lambda a, b, c: [*dropwhile(PUNCTUATION.__contains__, b), ",", *a, *c],
    "end": lambda a, b, c: [*a, *c, *b],
}
"""Each rewrites the sentence "A [B] C" to test the span B."""

_NAMES = list(TESTS)
_REWRITES = list(TESTS.values())


def plan(words: Sequence[str], names: Collection[str] = TESTS, units: Units | None = None) -> np.ndarray:
    """A row (start, end, index in `TESTS`) for each of the sentence's tests, in that order."""
    n = len(words)
    if units is None:
        content = np.array([0, *accumulate(word not in PUNCTUATION for word in words)])
        tested = content[None, :] - content[:, None] > 1
        tested[0, n] = False
    else:
        tested, (firsts, lasts) = np.zeros((n + 1, n + 1), bool), np.triu_indices(len(units) + 1, 2)
        tested[units.starts[firsts], units.ends[lasts]] = lasts - firsts < len(units)
    applies = tested[:, :, None] & np.array([name in names for name in _NAMES])
    # A span that is already at the edge cannot move there.
    applies[0, :, _NAMES.index("front")] = False
    applies[:, n, _NAMES.index("end")] = False
    return np.argwhere(applies)


def build(words: Words, rows: np.ndarray) -> Iterator[Words]:
    """The transformed sentence for each row of a plan."""
    for start, end, test in rows.tolist():
        yield _REWRITES[test](words[:start], words[start:end], words[end:])
