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

Item = tuple[int, int, int]
"""A state, and the start and end of the words that it covers."""


class Way(NamedTuple):
    """One step down from an item: to nothing at a word, to one item by a rule, or to a pair's two."""

    share: float
    """Of the item's value."""
    parts: tuple[Item, ...]


def _cell(start: Any, end: Any) -> Any:
    return end * (end + 1) // 2 - 1 - start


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
        self.log_value = math.log(values[top]) + math.log(2) * float(powers[-1]) if self.parsed else -math.inf

    @cached_property
    def _keys(self) -> np.ndarray:
        edges = self.cells.edges
        return np.repeat(np.arange(len(edges) - 1) * self.form.size, np.diff(edges)) + self.cells.states

    def _values(self, states: Any, cells: Any) -> Any:
        """Or 0, for items that the chart lacks."""
        keys, table = cells * self.form.size + states, self.cells.values
        rows = np.minimum(self._keys.searchsorted(keys), len(table) - 1)
        return table[rows] * (self._keys[rows] == keys)

    def ways(self, item: Item) -> list[Way]:
        """The heaviest first."""
        (state, start, end), powers = item, self.cells.powers
        cell = _cell(start, end)
        whole = self._values(state, cell)
        if state < self.form.pairs:
            first, second, _ = self.form.halves[:, state].tolist()
            splits = np.arange(start + 1, end)
            before, after = _cell(start, splits), _cell(splits, end)
            shares = self._values(first, before) * self._values(second, after)
            kept = shares.nonzero()
            shares = shares[kept] / whole * np.exp2((powers[before] + powers[after])[kept] - powers[cell])
            parts: list[Any] = [((first, start, at), (second, at, end)) for at in splits[kept].tolist()]
        else:
            states, rules = self.form.rewrites(state)
            shares = self._values(states, cell) * self.weights[rules]
            parts = [((below, start, end),) for below in states[shares > 0].tolist()]
            shares = shares[shares > 0] / whole
            if end - start == 1:
                rows = slice(*self.seeds.edges[start : end + 1])
                if weight := self.weights[self.seeds.rule[rows][self.seeds.left[rows] == state]].sum():
                    shares, parts = np.append(shares, weight / whole / 2 ** powers[cell]), [*parts, ()]
        return sorted(map(Way, shares.tolist(), parts), key=lambda way: -way.share)

    def count(self) -> int:
        """In Python's integers, which have no limit."""
        counts: dict[Item, int] = {}
        pending: list[tuple[Item, list[Way]]] = [(self.root, [])] * self.parsed
        while pending:
            item, ways = pending.pop()
            if ways:
                counts[item] = sum(math.prod(map(counts.__getitem__, parts)) for _, parts in ways)
            elif item not in counts:
                pending.append((item, ways := self.ways(item)))
                pending += [(part, []) for _, parts in ways for part in parts if part not in counts]
        return counts.get(self.root, 0)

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
                    detour = math.log(ways[rank].share) - math.log(max(ways[rank + 1].share, math.ulp(0)))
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
