"""The judge's view of a sentence: lower case, no quotation marks, no final punctuation."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

PUNCTUATION = frozenset(", ; : -- - . ? ! $ # ' ( ) { }".split())
OPENING_QUOTES = frozenset("`` ` “ „ ‚ « ‹ ‘".split())
CLOSING_QUOTES = frozenset("'' ” » › ’".split())

_QUOTES = (OPENING_QUOTES | CLOSING_QUOTES | {'"'}) - {"‘", "’"}
_ENDINGS = frozenset(". ? ! ... , ; : -- -".split())
_TRAILING = _ENDINGS | {")", "]", "}"}
_MARKS = PUNCTUATION | _QUOTES | _TRAILING | {"["}
_SPELLINGS = {
    "-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}",
    "\\/": "/", "\\*": "*", "‘": "'", "’": "'", "…": "...", "—": "--", "―": "--", "‒": "-", "–": "-",
}  # fmt: skip
_RESPELL = re.compile("|".join(map(re.escape, _SPELLINGS)))


class Normalized(NamedTuple):
    words: list[str]
    positions: list[int]
    """Where each word stands among the tokens."""
    end: int
    """Where the final punctuation starts among the tokens."""


@lru_cache(maxsize=1 << 17)
def spell(token: str) -> str:
    if token == "–":
        return "--"
    return _RESPELL.sub(lambda match: _SPELLINGS[match[0]], unicodedata.normalize("NFC", token.lower()))


def is_mark(token: str) -> bool:
    """Whether the token is punctuation, of a kind that some parsers leave out."""
    return spell(token) in _MARKS


def normalize(tokens: Sequence[str]) -> Normalized:
    spelled = list(map(spell, tokens))
    positions = [i for i, word in enumerate(spelled) if word not in _QUOTES]
    if "'" in spelled:
        marks = _single_quotes(spelled)
        positions = [i for i in positions if i not in marks]
    end, kept = len(tokens), len(positions)
    for index in reversed(range(kept)):
        word = spelled[positions[index]]
        if word not in _TRAILING:
            break
        # A closing bracket is final only after a stop, as in "(He left.)".
        if word in _ENDINGS:
            end, kept = positions[index], index
    del positions[kept:]
    return Normalized([spelled[i] for i in positions], positions, end)


def _single_quotes(words: Sequence[str]) -> set[int]:
    """The apostrophes that are quotation marks, and not plural possessives."""
    candidates = [i for i, word in enumerate(words) if word in ("'", "`")]
    possessive = [i > 0 and words[i] == "'" and words[i - 1].endswith("s") for i in candidates]
    marks, quoting = set(), False
    for k, i in enumerate(candidates):
        # In "was 'odd' today", the second mark has no other partner.
        needed = (len(candidates) - k) % 2 == 0 and not possessive[k + 1] and words[candidates[k + 1]] == "'"
        if quoting or needed or not possessive[k]:
            marks.add(i)
            quoting = words[i] == "`" or not quoting
    return marks
