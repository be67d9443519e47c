"""The sparse chart's two loops. A span's cell lists only the states that can cover it.

Cells lie in the order that they are filled: by end, and then from short to long. An item is worth its
value times STEP to its power, which cannot underflow and costs less than summing logarithms.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ctdist.compiling import compiled

STEP = 2.0**256

_ABSENT = -(2**20)
_SCALES = np.array([0.0, *STEP ** np.arange(-3.0, 4.0)])


class Tables(NamedTuple):
    """States count from the pairs, through the symbols, each of which follows all that it rewrites to."""

    pairs: int
    joins: ndarray
    """For each state, where its rows of `right` and `pair` begin, and where those for one word alone do."""
    right: ndarray
    pair: ndarray
    """The pair that the state makes with the symbol `right` after it, which counts from the first symbol."""
    uses: ndarray
    """For each state, where its rows of `left` and `rule` begin."""
    left: ndarray
    rule: ndarray
    """A rule that rewrites the symbol `left` to the state."""


class Seeds(NamedTuple):
    """The rules that rewrite to each word of a sentence."""

    edges: ndarray
    left: ndarray
    rule: ndarray


class Cells(NamedTuple):
    edges: ndarray
    """Where each cell's rows of `states`, `values` and `powers` begin."""
    states: ndarray
    values: ndarray
    powers: ndarray


@compiled
def _scale(power: int) -> float:
    return _SCALES[min(max(power + 4, 0), 7)]


@compiled
def _plus(value: float, power: int, other: float, other_power: int, best: bool) -> tuple[float, int]:
    top = max(power, other_power)
    value, other = value * _scale(power - top), other * _scale(other_power - top)
    return max(value, other) if best else value + other, top


@compiled
def fill(tables: Tables, weights: ndarray, seeds: Seeds, allowed: ndarray, best: bool) -> Cells:
    """Each state's total weight over each allowed span, or with `best` its heaviest derivation's."""
    pairs, joins, right, pair, uses, left, rule = tables
    n, size = len(seeds.edges) - 1, len(uses) - 1
    edges = np.zeros(n * (n + 1) // 2 + 1, np.int64)
    states, values, powers = np.empty(4 * size, np.int32), np.empty(4 * size), np.empty(4 * size, np.int32)
    # The cell in hand, and the symbols of each cell that ends where it does.
    found, found_powers = np.zeros(size), np.full(size, _ABSENT)
    column, column_powers = np.zeros((n, size - pairs)), np.zeros((n, size - pairs), np.int32)
    cell = used = 0
    for end in range(1, n + 1):
        column[:end] = 0
        for start in range(end - 1, -1, -1):
            if end - start == 1:
                for row in range(seeds.edges[start], seeds.edges[end]):
                    found[seeds.left[row]], found_powers[seeds.left[row]] = weights[seeds.rule[row]], 0
            for split in range(start + 1, end if allowed[start, end] else 0):
                first = split * (split + 1) // 2 - 1 - start
                for item in range(edges[first], edges[first + 1]):
                    state, value, power = states[item], values[item], powers[item]
                    stop = joins[state + 1, 0] if end - split == 1 else joins[state, 1]
                    for row in range(joins[state, 0], stop):
                        symbol, to = right[row], pair[row]
                        if column[split, symbol] > 0:
                            new, new_power = (
                                value * column[split, symbol],
                                power + column_powers[split, symbol],
                            )
                            found[to], found_powers[to] = _plus(
                                found[to], found_powers[to], new, new_power, best
                            )
            if used + size > len(states):
                states, values = np.concatenate((states, states)), np.concatenate((values, values))
                powers = np.concatenate((powers, powers))
            for state in range(size if allowed[start, end] else 0):
                value, power = found[state], found_powers[state]
                found[state], found_powers[state] = 0.0, _ABSENT
                if value == 0:
                    continue
                while not STEP**-0.5 < value <= STEP**0.5:
                    value, power = (value * STEP, power - 1) if value < 1 else (value / STEP, power + 1)
                states[used], values[used], powers[used] = state, value, power
                used += 1
                if state >= pairs:
                    column[start, state - pairs], column_powers[start, state - pairs] = value, power
                for row in range(uses[state], uses[state + 1]):
                    to, new = left[row], value * weights[rule[row]]
                    if new > 0:
                        found[to], found_powers[to] = _plus(found[to], found_powers[to], new, power, best)
            edges[cell + 1] = used
            cell += 1
    return Cells(edges, states[:used], values[:used], powers[:used])


@compiled
def flow(tables: Tables, weights: ndarray, seeds: Seeds, cells: Cells, root: int, counts: ndarray) -> ndarray:
    """The outside pass: how often each item is expected in a parse. Adds each rule's to `counts`."""
    pairs, joins, right, pair, uses, left, rule = tables
    edges, states, values, powers = cells
    n, size = len(seeds.edges) - 1, len(uses) - 1
    shares = np.zeros(len(values))
    shares[root] = 1
    # For the cell in hand, each state's share over its value. A column holds items' rows, or -1.
    rates, rate_powers, column = (
        np.zeros(size),
        np.zeros(size, np.int64),
        np.empty((n, size - pairs), np.int64),
    )
    for end in range(n, 0, -1):
        column[:end], last = -1, end * (end + 1) // 2 - 1
        for start in range(end):
            for item in range(edges[last - start], edges[last - start + 1]):
                if states[item] >= pairs:
                    column[start, states[item] - pairs] = item
        for start in range(end):
            cell = last - start
            if edges[cell] == edges[cell + 1]:
                continue
            for item in range(edges[cell + 1] - 1, edges[cell] - 1, -1):
                state, value, power, total = states[item], values[item], powers[item], shares[item]
                for row in range(uses[state], uses[state + 1]):
                    to = left[row]
                    share = rates[to] * value * weights[rule[row]] * _scale(power - rate_powers[to])
                    total += share
                    counts[rule[row]] += share
                shares[item], rates[state], rate_powers[state] = total, total / value, power
            if end - start == 1:
                for row in range(seeds.edges[start], seeds.edges[end]):
                    symbol, used = seeds.left[row], seeds.rule[row]
                    counts[used] += rates[symbol] * weights[used] * _scale(-rate_powers[symbol])
            for split in range(start + 1, end):
                first = split * (split + 1) // 2 - 1 - start
                for item in range(edges[first], edges[first + 1]):
                    state, value, power, total = states[item], values[item], powers[item], 0.0
                    stop = joins[state + 1, 0] if end - split == 1 else joins[state, 1]
                    for row in range(joins[state, 0], stop):
                        after, to = column[split, right[row]], pair[row]
                        if after >= 0 and rates[to] > 0:
                            scale = _scale(power + powers[after] - rate_powers[to])
                            share = rates[to] * value * values[after] * scale
                            total += share
                            shares[after] += share
                    shares[item] += total
            for item in range(edges[cell], edges[cell + 1]):
                rates[states[item]] = 0.0
    return shares
