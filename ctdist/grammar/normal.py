"""A grammar in normal form: states join two at a time, and each rule rewrites a symbol to one state or word.

`A -> B C D` becomes the pairs (B, C) and ((B, C), D), and a rule from A to the latter. Rules that begin
alike share their pairs. Every rule keeps its weight, so derivations match the grammar's one to one.
"""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np

from ctdist.errors import InputError
from ctdist.grammar.kernels import Seeds, Tables
from ctdist.grammar.notation import Rule, Rules, Word


def _symbols(rules: Rules) -> list[str | Word]:
    """Each follows those that it rewrites to alone. A word within a longer rule is a symbol too."""
    below: dict[str | Word, list[str | Word]] = {rules.start: []}
    for left, right in rules.weights:
        own = below.setdefault(left, [])
        if len(right) > 1:
            for symbol in right:
                below.setdefault(symbol, [])
        elif isinstance(right[0], str):
            own.append(right[0])
    try:
        return list(TopologicalSorter(below).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        line = max(rules.lines[Rule(left, (right,))] for left, right in pairwise(cycle))
        fault = f"the unary cycle {' -> '.join(cycle)} gives a sentence endless parses"
        raise InputError(f"{rules.source}:{line}: {fault}") from None


def _rows(rows: list[tuple[int, int, int]]) -> np.ndarray:
    return np.array(rows, np.int64).reshape(-1, 3).T


def _grouped(keys: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts the keys, and where each key's run begins in it."""
    order = np.argsort(keys, kind="stable")
    return order, np.searchsorted(keys[order], np.arange(size + 1))


class NormalForm:
    def __init__(self, rules: Rules) -> None:
        self.symbols = _symbols(rules)
        self.weights = np.array([*rules.weights.values(), 1.0])
        """The last is for the rule that makes a symbol of a word."""
        # Until they are counted, pairs are numbered down from -1.
        numbers = {symbol: number for number, symbol in enumerate(self.symbols)}
        pairs: dict[tuple[int, int], int] = {}
        phrases, words = [], defaultdict(list)
        for index, (left, (first, *rest)) in enumerate(rules.weights):
            if isinstance(first, Word) and not rest:
                words[first.text].append((numbers[left], index))
                continue
            state = numbers[first]
            for symbol in rest:
                state = pairs.setdefault((state, numbers[symbol]), -1 - len(pairs))
            phrases.append((numbers[left], state, index))
        for symbol, number in numbers.items():
            if isinstance(symbol, Word):
                words[symbol.text].append((number, len(rules.weights)))
        self.pairs, self.size = len(pairs), len(pairs) + len(numbers)
        self.start = numbers[rules.start] + self.pairs
        self.lexicon = {word: np.add(rows, (self.pairs, 0)) for word, rows in words.items()}
        self.halves = _rows([(*halves, pair) for halves, pair in reversed(pairs.items())]) + self.pairs
        """Each pair's two states, and itself."""
        left, states, index = _rows(phrases) + np.array([[self.pairs], [self.pairs], [0]])
        order, self._edges = _grouped(left, self.size)
        self._rewrites = np.stack([states, index])[:, order]
        self.tables = self._tables(left, states, index)

    def _tables(self, left: np.ndarray, states: np.ndarray, index: np.ndarray) -> Tables:
        # Most symbols that could come next are parts of speech, which no longer span need try.
        narrow = np.ones(self.size, np.int64)
        narrow[left] = 0
        first, right, pair = self.halves
        joined, joins = _grouped(2 * first + narrow[right], 2 * self.size + 1)
        used, uses = _grouped(states, self.size)
        rows = (right[joined] - self.pairs, pair[joined], uses, left[used], index[used])
        return Tables(self.pairs, joins.reshape(-1, 2), *(row.astype(np.uint32) for row in rows))

    def rewrites(self, symbol: int) -> np.ndarray:
        """The states that the symbol rewrites to, above the numbers of the rules."""
        return self._rewrites[:, self._edges[symbol] : self._edges[symbol + 1]]

    def seeds(self, words: Sequence[str]) -> Seeds:
        rows = [self.lexicon.get(word, np.empty((0, 2), np.int64)) for word in words]
        return Seeds(np.cumsum([0, *map(len, rows)]), *np.concatenate(rows).T.copy())
