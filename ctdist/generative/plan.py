"""The order in which to compute a batch of known trees, with all that they share computed once.

Each node of a tree is pushed on the stack exactly once, so a stack's state is a state below and a node.
Nodes of one height do not depend on each other, and nor do states of one depth. Samples of a sentence
have most nodes and states in common.

A sentence of n words has n + 1 rows: its start, and then its words.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ctdist.compiling import compiled
from ctdist.generative.recurrence import Levels
from ctdist.judge.batch import send


class Plan(NamedTuple):
    nodes: Levels
    """The phrases, which follow the rows."""
    stacks: Levels
    """The stacks' states, which follow one state of zeros."""
    tops: Tensor  # [states], the row or phrase on top
    rows: Tensor  # [states], the last row that has been read
    shifting: Tensor  # [shifting states], those that a word follows
    shifts: Tensor  # [2, words of all trees]: the tree, and the state among the shifting ones
    choices: Tensor  # [4, choices of all trees]: the tree, the state, 1 to reduce or 0 to stop, 1 if it did
    trees: int

    @classmethod
    def of(cls, trees: Sequence[ndarray], device: torch.device) -> Plan:
        """Takes each sentence's trees, as spans [trees, n - 1, 2]."""
        shapes = np.array([(len(some), some.shape[1] + 1) for some in trees])
        ends = np.concatenate([some[:, :, 1].ravel() for some in trees])
        phrases, states, steps = _simulate(shapes, ends)

        first = shapes[:, 1].sum() + len(trees)
        by_height, node_places, node_edges = _sort(phrases[:, 2], first)
        by_depth, state_places, state_edges = _sort(states[:, 2], 1)
        below, top, depth, row = states[by_depth].T
        tree, state, closed = steps[:, 0], state_places[steps[:, 1]] - 1, steps[:, 2]
        shifted, free = closed == 0, depth[state] > 0
        shifting, slots = np.unique(state[shifted], return_inverse=True)

        def put(array: ndarray) -> Tensor:
            return send(np.ascontiguousarray(array), device)

        return cls(
            Levels(put(node_places[phrases[by_height, :2]]), node_edges),
            Levels(put(state_places[below, None]), state_edges),
            put(node_places[top]),
            put(row),
            put(shifting),
            put(np.stack([tree[shifted], slots])),
            put(np.stack([tree, state, depth[state] > 1, closed])[:, free]),
            int(shapes[:, 0].sum()),
        )


def _sort(levels: ndarray, first: int) -> tuple[ndarray, ndarray, list[int]]:
    """The items in order of level, each one's new place after the `first`, and where the levels meet."""
    order = np.argsort(levels, kind="stable")
    places = np.arange(first + len(order))
    places[first + order] = places[first:].copy()
    return order, places, [0, *np.unique(levels, return_counts=True)[1].cumsum().tolist()]


@compiled
def _simulate(shapes: ndarray, ends: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Shifts and reduces through each tree.

    Gives the distinct phrases (left, right, height), the distinct states (below, top, depth, row), and
    the steps (tree, state, whether it reduced or stopped there). States count from 1.
    """
    words, first = (shapes[:, 0] * shapes[:, 1]).sum(), (shapes[:, 1] + 1).sum()
    phrases, states = np.zeros((first + words, 3), np.int64), np.zeros((2 * words + 1, 4), np.int64)
    steps, states[0, 2] = np.zeros((2 * words, 3), np.int64), -1
    known_phrases, known_states = {-1: 0}, {-1: 0}
    start = tree = step = read = 0
    for sentence in range(len(shapes)):
        n = shapes[sentence, 1]
        for _ in range(shapes[sentence, 0]):
            closing = np.zeros(n + 1, np.int64)
            for end in ends[read : read + n - 1]:
                closing[end] += 1
            state, top, word = 0, start, 0
            while True:
                below = state
                state = known_states.setdefault(below << 32 | top, len(known_states))
                states[state, 0], states[state, 1] = below, top
                states[state, 2], states[state, 3] = states[below, 2] + 1, start + word
                steps[step, 0], steps[step, 1], steps[step, 2] = tree, state, closing[word] > 0 or word == n
                step += 1
                if closing[word]:
                    closing[word] -= 1
                    left, right = states[below, 1], top
                    top = known_phrases.setdefault(left << 32 | right, first + len(known_phrases) - 1)
                    phrases[top, 0], phrases[top, 1] = left, right
                    phrases[top, 2] = 1 + max(phrases[left, 2], phrases[right, 2])
                    state = states[below, 0]
                elif word == n:
                    break
                else:
                    word += 1
                    top = start + word
            tree, read = tree + 1, read + n - 1
        start += n + 1
    return phrases[first : first + len(known_phrases) - 1], states[1 : len(known_states)], steps
