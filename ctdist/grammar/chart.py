"""One sentence's parses, packed: their number, their total weight, and each in turn."""

import heapq
import math
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ctdist.grammar import kernels
from ctdist.grammar.normal import NormalForm

_EXACT = math.log(2**52)
"""Whole numbers with a smaller log are exact as floats. Larger counts take Python's integers."""

Item = tuple[int, int, int]
"""A state, and the start and end of the words that it covers."""


class Way(NamedTuple):
    """One step down from an item: to nothing at a word, to one item by a rule, or to a pair's two."""

    loss: float
    """Minus the log of its share of the item's value."""
    parts: tuple[Item, ...]


def _cell(start: Any, end: Any) -> Any:
    return end * (end + 1) // 2 - 1 - start


def _log(values: Any, powers: Any) -> Any:
    return np.log(values) + powers * math.log(kernels.STEP)


class Chart:
    def __init__(
        self,
        form: NormalForm,
        seeds: kernels.Seeds,
        weights: np.ndarray,
        best: bool,
        allowed: np.ndarray | None = None,
    ) -> None:
        """Values are sums over derivations, or with `best` their maxima."""
        self.form, self.seeds, self.weights, self.length = form, seeds, weights, len(seeds.edges) - 1
        allowed = np.ones((self.length + 1,) * 2, bool) if allowed is None else allowed
        self.cells = edges, states, values, powers = kernels.fill(form.tables, weights, seeds, allowed, best)
        self.root: Item = (form.start, 0, self.length)
        self._top = top = edges[-2] + np.searchsorted(states[edges[-2] :], form.start)
        self.parsed = bool(top < len(states) and states[top] == form.start)
        self.log_value = float(_log(values[top], powers[top])) if self.parsed else -math.inf

    @cached_property
    def _keys(self) -> np.ndarray:
        edges = self.cells.edges
        return np.repeat(np.arange(len(edges) - 1) * self.form.size, np.diff(edges)) + self.cells.states

    @cached_property
    def _all_logs(self) -> np.ndarray:
        return _log(self.cells.values, self.cells.powers)

    def _logs(self, states: Any, cells: Any) -> Any:
        """Of items' values."""
        keys = cells * self.form.size + states
        rows = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        return np.where(self._keys[rows] == keys, self._all_logs[rows], -np.inf)

    def ways(self, item: Item) -> list[Way]:
        """The heaviest first."""
        state, start, end = item
        found: list[tuple[float, tuple[Item, ...]]] = []
        if state < self.form.pairs:
            first, second, _ = self.form.halves[:, state].tolist()
            splits = np.arange(start + 1, end)
            logs = self._logs(first, _cell(start, splits)) + self._logs(second, _cell(splits, end))
            for at, log in enumerate(logs.tolist(), start + 1):
                if log > -math.inf:
                    found.append((log, ((first, start, at), (second, at, end))))
        else:
            states, rules = self.form.rewrites(state)
            logs, weights = self._logs(states, _cell(start, end)), self.weights[rules]
            kept = (logs > -np.inf) & (weights > 0)
            logs = logs[kept] + np.log(weights[kept])
            found += zip(
                logs.tolist(), (((below, start, end),) for below in states[kept].tolist()), strict=True
            )
            if end - start == 1:
                rows = slice(*self.seeds.edges[start : end + 1])
                if weight := self.weights[self.seeds.rule[rows][self.seeds.left[rows] == state]].sum():
                    found.append((math.log(weight), ()))
        whole = float(self._all_logs[self._keys.searchsorted(_cell(start, end) * self.form.size + state)])
        return sorted(Way(whole - log, parts) for log, parts in found)

    def count(self) -> int:
        """From a chart of sums, where each rule weighs 1."""
        if self.log_value < _EXACT:
            return int(self.cells.values[self._top]) if self.parsed else 0
        counts: dict[Item, int] = {}
        pending: list[tuple[Item, list[Way]]] = [(self.root, [])]
        while pending:
            item, ways = pending.pop()
            if ways:
                counts[item] = sum(math.prod(map(counts.__getitem__, parts)) for _, parts in ways)
            elif item not in counts:
                pending.append((item, ways := self.ways(item)))
                pending += [(part, []) for _, parts in ways for part in parts if part not in counts]
        return counts[self.root]

    def derivations(self) -> Iterator[tuple[float, list[tuple[Item, Way]]]]:
        """From a chart of maxima: each derivation's log weight and steps, lazily and the heaviest first.

        A derivation is the best one with some detours. Finishing one queues each next detour along it.
        """
        known: dict[Item, list[Way]] = {}
        # Among ties the latest goes first, which keeps the queue short.
        turns = count(0, -1)
        # What is to do and what is done are linked lists, which queued derivations share.
        queue: list[Any] = [(0.0, next(turns), 0, (self.root, None), None)] * self.parsed
        while queue:
            loss, _, rank, pending, done = heapq.heappop(queue)
            while pending:
                item, rest = pending
                ways = known.get(item) or known.setdefault(item, self.ways(item))
                if rank + 1 < len(ways):
                    detour = ways[rank + 1].loss - ways[rank].loss
                    heapq.heappush(queue, (loss + detour, next(turns), rank + 1, pending, done))
                for part in reversed(ways[rank].parts):
                    rest = part, rest
                pending, done, rank = rest, ((item, ways[rank]), done), 0
            steps = []
            while done:
                step, done = done
                steps.append(step)
            yield self.log_value - loss, steps[::-1]

    def flow(self, counts: np.ndarray) -> np.ndarray:
        """From a chart of sums: each item's expected count. Each rule's is added to `counts`."""
        return kernels.flow(self.form.tables, self.weights, self.seeds, self.cells, self._top, counts)

    def expected(self, least: float = 0.0) -> dict[Item, float]:
        """The symbols' items that a parse is expected to hold more often than `least`."""
        shares = self.flow(np.zeros_like(self.weights))
        (rows,) = ((shares > least) & (self.cells.states >= self.form.pairs)).nonzero()
        spans = [(start, end) for end in range(self.length + 1) for start in reversed(range(end))]
        cells = self.cells.edges.searchsorted(rows, "right") - 1
        found = zip(self.cells.states[rows].tolist(), cells.tolist(), shares[rows].tolist(), strict=True)
        return {(state, *spans[cell]): share for state, cell, share in found}
