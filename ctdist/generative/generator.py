"""The generator p(x, z): an RNNG over binary trees.

With nothing on its stack it must shift. With one item it shifts or stops, and with more it shifts or
reduces. A shift draws a word, and a reduce composes the top two items into one.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ctdist.generative.plan import Plan
from ctdist.generative.recurrence import recur
from ctdist.generative.softmax import log_chances
from ctdist.judge.batch import send
from ctdist.judge.dropout import dropout

LAYERS = 2


class Generator(nn.Module):
    def __init__(self, words: int, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = dropout
        self.words = nn.Linear(width, words)  # its weights are the embeddings too
        self.start = nn.Parameter(torch.zeros(width))
        self.compose = nn.Linear(2 * width, 5 * width)
        self.inputs = nn.ModuleList(nn.Linear(width, 4 * width) for _ in range(LAYERS))
        self.below = nn.ParameterList(torch.empty(4 * width, width) for _ in range(LAYERS))
        self.actions = nn.Linear(width, 2)  # the log odds of stopping, and of reducing
        for weight in self.parameters():
            nn.init.uniform_(weight, -0.1, 0.1)

    def embed(self, sentences: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        """The id and the vector of each of the sentences' rows. A start has the id -1."""
        ids = send(np.concatenate([part for ids in sentences for part in ([-1], ids)]), self.start.device)
        rows = torch.where(ids[:, None] < 0, self.start, self.words.weight.index_select(0, ids.clamp_min(0)))
        if torch.is_autocast_enabled(rows.device.type):
            rows = rows.to(torch.get_autocast_dtype(rows.device.type))
        return ids, dropout(rows, self.dropout * self.training)

    def forward(self, ids: Tensor, rows: Tensor, plan: Plan) -> tuple[Tensor, Tensor]:
        """For each tree, the log probability of its words, and that of its actions."""
        nodes = recur(rows, self.compose.bias, self.compose.weight, plan.nodes)
        states, zeros = nodes.index_select(0, plan.tops), rows.new_zeros(1, rows.shape[1])
        for inputs, below in zip(self.inputs, self.below, strict=True):
            states = recur(zeros, inputs(states), below, plan.stacks)[1:]
            if self.training and self.dropout:
                # A mask belongs to a word, so that samples differ by their trees and not by luck.
                states = states * dropout(torch.ones_like(rows), self.dropout).index_select(0, plan.rows)

        following = ids[plan.rows[plan.shifting] + 1]
        words = log_chances(states.index_select(0, plan.shifting), self.words, following)
        totals = torch.zeros(plan.trees, dtype=self.start.dtype, device=rows.device)
        (word_trees, slots), (action_trees, state, kind, closed) = plan.shifts, plan.choices
        odds = self.actions(states).to(totals).flatten().index_select(0, 2 * state + kind)
        return (
            totals.index_add(0, word_trees, words.index_select(0, slots)),
            totals.index_add(0, action_trees, functional.logsigmoid(odds * (2 * closed - 1))),
        )
