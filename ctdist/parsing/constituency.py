"""The constituency tests of the paper's Table 1, and those that users add as templates."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import accumulate, dropwhile

import numpy as np

from ctdist.corpus.normalize import PUNCTUATION, spell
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


def is_template(name: str) -> bool:
    """Whether it is like `A they C`, and keeps some of every sentence."""
    return "B" in name.split() or {"A", "C"} <= set(name.split())


def _fill(template: str, a: Words, b: Words, c: Words) -> Words:
    parts = {"A": a, "B": b, "C": c}
    return [word for item in template.split() for word in parts.get(item, [spell(item)])]


def plan(words: Sequence[str], names: Collection[str] = TESTS, units: Units | None = None) -> np.ndarray:
    """A row (start, end, kind) for each test, in that order. Kinds count `TESTS`, and then templates."""
    n = len(words)
    if units is None:
        content = np.array([0, *accumulate(word not in PUNCTUATION for word in words)])
        tested = content[None, :] - content[:, None] > 1
        tested[0, n] = False
    else:
        tested, (firsts, lasts) = np.zeros((n + 1, n + 1), bool), np.triu_indices(len(units) + 1, 2)
        tested[units.starts[firsts], units.ends[lasts]] = lasts - firsts < len(units)
    applies = tested[:, :, None] & np.array(
        [name in names for name in (*_NAMES, *filter(is_template, names))]
    )
    # A span that is already at the edge cannot move there.
    applies[0, :, _NAMES.index("front")] = False
    applies[:, n, _NAMES.index("end")] = False
    return np.argwhere(applies)


def build(words: Words, rows: np.ndarray, templates: Sequence[str] = ()) -> Iterator[Words]:
    """The transformed sentence for each row of a plan."""
    rewrites = _REWRITES + [partial(_fill, template) for template in templates]
    for start, end, test in rows.tolist():
        yield rewrites[test](words[:start], words[start:end], words[end:])
