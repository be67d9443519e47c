"""The sparse chart's two loops. A span's cell lists only the states that can cover it.

Cells lie in the order that they are filled: by end, and then from short to long. Each has a
power of two of its own taken out, so that no length of sentence underflows.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ctdist.compiling import compiled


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
    """Where each cell's rows of `states` and `values` begin."""
    states: ndarray
    values: ndarray
    powers: ndarray


@compiled
def fill(tables: Tables, weights: ndarray, seeds: Seeds, allowed: ndarray, best: bool) -> Cells:
    """Each state's total weight over each allowed span, or with `best` its heaviest derivation's."""
    pairs, joins, right, pair, uses, left, rule = tables
    n, size = len(seeds.edges) - 1, len(uses) - 1
    edges, powers = np.zeros(n * (n + 1) // 2 + 1, np.int64), np.zeros(n * (n + 1) // 2)
    states, values = np.empty(4 * size, np.int32), np.empty(4 * size)
    found, column = np.zeros(size), np.zeros((n, size - pairs))
    cell = used = 0
    for end in range(1, n + 1):
        column[:end] = 0
        for start in range(end - 1, -1, -1):
            power = -1e9
            if end - start == 1:
                power = 0.0
                for row in range(seeds.edges[start], seeds.edges[end]):
                    found[seeds.left[row]] = weights[seeds.rule[row]]
            elif allowed[start, end]:
                for split in range(start + 1, end):
                    first = split * (split + 1) // 2 - 1 - start
                    power = max(power, powers[first] + powers[cell - (split - start)])
                for split in range(start + 1, end):
                    first, after = split * (split + 1) // 2 - 1 - start, column[split]
                    scale = 2.0 ** (powers[first] + powers[cell - (split - start)] - power)
                    for item in range(edges[first], edges[first + 1] if scale else 0):
                        state, value = states[item], values[item] * scale
                        stop = joins[state + 1, 0] if end - split == 1 else joins[state, 1]
                        for row in range(joins[state, 0], stop):
                            old, new = found[pair[row]], value * after[right[row]]
                            found[pair[row]] = max(old, new) if best else old + new
            if used + size > len(states):
                states, values = np.concatenate((states, states)), np.concatenate((values, values))
            top = 0.0
            for state in range(size if power > -1e8 else 0):
                value = found[state]
                if value > 0:
                    states[used], values[used], found[state] = state, value, 0.0
                    top = max(top, value)
                    used += 1
                    for row in range(uses[state], uses[state + 1]):
                        old, new = found[left[row]], value * weights[rule[row]]
                        found[left[row]] = max(old, new) if best else old + new
            shift = max(np.floor(np.log2(top)), -1000.0) if top else 0.0
            scale = 2.0**-shift
            for item in range(edges[cell], used):
                values[item] *= scale
                if states[item] >= pairs:
                    column[start, states[item] - pairs] = values[item]
            powers[cell], edges[cell + 1] = power + shift if top else -1e9, used
            cell += 1
    return Cells(edges, states[:used], values[:used], powers)


@compiled
def flow(tables: Tables, weights: ndarray, seeds: Seeds, cells: Cells, root: int, counts: ndarray) -> ndarray:
    """The outside pass: how often each item is expected in a parse. Adds each rule's to `counts`."""
    pairs, joins, right, pair, uses, left, rule = tables
    edges, states, values, powers = cells
    n, size = len(seeds.edges) - 1, len(uses) - 1
    # The slope of the sentence's log probability by each value.
    slopes, found = np.zeros(len(values)), np.zeros(size)
    slopes[root] = 1 / values[root]
    column, column_slopes = np.zeros((n, size - pairs)), np.zeros((n, size - pairs))
    for end in range(n, 0, -1):
        column[:end], column_slopes[:end], last = 0, 0, end * (end + 1) // 2 - 1
        for start in range(end):
            for item in range(edges[last - start], edges[last - start + 1]):
                if states[item] >= pairs:
                    column[start, states[item] - pairs] = values[item]
        for start in range(end):
            cell = last - start
            if edges[cell] == edges[cell + 1]:
                continue
            for item in range(edges[cell + 1] - 1, edges[cell] - 1, -1):
                state, slope = states[item], slopes[item]
                if state >= pairs:
                    slope += column_slopes[start, state - pairs]
                for row in range(uses[state], uses[state + 1]):
                    share = weights[rule[row]] * found[left[row]]
                    slope += share
                    counts[rule[row]] += share * values[item]
                slopes[item] = found[state] = slope
            if end - start == 1:
                for row in range(seeds.edges[start], seeds.edges[end]):
                    used = seeds.rule[row]
                    counts[used] += weights[used] * 2.0 ** -powers[cell] * found[seeds.left[row]]
            for split in range(start + 1, end):
                first = split * (split + 1) // 2 - 1 - start
                after, after_slopes = column[split], column_slopes[split]
                scale = 2.0 ** (powers[first] + powers[last - split] - powers[cell])
                for item in range(edges[first], edges[first + 1] if scale else 0):
                    state, value, slope = states[item], values[item] * scale, 0.0
                    stop = joins[state + 1, 0] if end - split == 1 else joins[state, 1]
                    for row in range(joins[state, 0], stop):
                        slope += found[pair[row]] * after[right[row]]
                        after_slopes[right[row]] += found[pair[row]] * value
                    slopes[item] += slope * scale
            for item in range(edges[cell], edges[cell + 1]):
                found[states[item]] = 0.0
    return slopes * values
