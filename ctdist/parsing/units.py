"""A sentence as its words alone: punctuation lies between them, and clitics stay with their hosts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ctdist.corpus.normalize import PUNCTUATION, Normalized
from ctdist.trees import Span, Tree

PREFIXES = frozenset("$ # £ € ¥".split())
_MARKS = PUNCTUATION | PREFIXES | {"...", "[", "]"}
# After these, 's is a verb, and begins a phrase of its own.
_SUBJECTS = frozenset("it that he she there here what who let".split())


@dataclass(frozen=True)
class Units:
    """The units a to b - 1 cover the tokens `starts[a]` to `ends[b] - 1`."""

    starts: np.ndarray  # [units + 1], the last being the sentence's end
    ends: np.ndarray  # [units + 1], the first being 0

    @classmethod
    def of(cls, words: Sequence[str], bare: bool = False) -> Units:
        """Takes one normalised word or more. `bare` lets neither a hyphen nor 's or n't join words."""
        starts, ends = [], [0]
        for i, word in enumerate(words):
            before, after = words[i - 1] if i else ",", words[i + 1] if i + 1 < len(words) else ","
            touches = 0 < i == ends[-1]
            clitic = word == "n't" or (word == "'s" and before not in _SUBJECTS)
            # Some treebanks split "well-known" in three.
            hyphen = before == "-" or (word == "-" and after not in _MARKS)
            if touches and (word == "'" or before in PREFIXES or (not bare and (clitic or hyphen))):
                ends[-1] = i + 1
            elif word not in _MARKS or (word in PREFIXES and after not in _MARKS):
                starts.append(i)
                ends.append(i + 1)
        if not starts:
            starts, ends = [0], [0, len(words)]
        return cls(np.array([*starts, len(words)]), np.array(ends))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def select(self, chart: np.ndarray) -> np.ndarray:
        """From a chart over tokens to one over units."""
        return chart[self.starts[:, None], self.ends]

    def straddles(self) -> np.ndarray:
        """[units + 1, units + 1]: for a span with punctuation inside, how many of its edges have none."""
        marked = self.starts > self.ends
        marked[[0, -1]] = True
        seen, bare = marked.cumsum(), 1 - marked
        return ((seen - marked)[None, :] > seen[:, None]) * (bare[:, None] + bare[None, :])

    def to_tokens(self, spans: np.ndarray) -> np.ndarray:
        """These spans [k, 2] of units as spans of tokens, and then each unit of several tokens."""
        single = np.flatnonzero(self.ends[1:] - self.starts[:-1] > 1)
        starts, ends = np.append(spans[:, 0], single), np.append(spans[:, 1], single + 1)
        return np.stack([self.starts[starts], self.ends[ends]], 1)

    def from_tokens(self, spans: Iterable[Span]) -> np.ndarray:
        """The distinct spans [k, 2] of two units or more. A unit goes where its first token does."""
        found = np.searchsorted(self.starts[:-1], np.array(list(spans), int).reshape(-1, 2))
        return np.unique(found[found[:, 1] - found[:, 0] > 1], axis=0)

    def from_tree(self, tree: Tree, normalized: Normalized) -> np.ndarray:
        """As `from_tokens`, for a tree over the tokens as they were before normalising."""
        return self.from_tokens(np.searchsorted(normalized.positions, [node[1:] for node in tree.nodes]))
