"""An LSTM over any graph without cycles. With two sources a cell it composes trees; with one it is a stack.

A cell's gates lie side by side: output, input, one to forget each source, and the candidate.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Levels(NamedTuple):
    sources: Tensor  # [cells, sources], among the given states and then the cells
    edges: list[int]
    """Where each level's cells start, and then their end. A cell's sources are in earlier levels."""


def cell(gates: Tensor, memories: Tensor) -> tuple[Tensor, Tensor]:
    """New states and memories from gates [cells, 3 + sources, width], which are activated in place."""
    gates[:, :-1].sigmoid_()
    output, admit, *forget, candidate = gates.unbind(1)
    memory = admit * candidate.tanh_()
    for gate, old in zip(forget, memories.unbind(1), strict=True):
        memory.addcmul_(gate, old)
    return memory.tanh().mul_(output), memory


def recur(given: Tensor, inputs: Tensor, weight: Tensor, levels: Levels) -> Tensor:
    """The given states, whose memories are zero, and then the cells'. `inputs` is added to their gates."""
    return _Recurrence.apply(given, inputs, weight.to(given.dtype), levels)


class _Recurrence(torch.autograd.Function):
    """Autograd would make a gradient for the whole weight and the whole table of states at every level."""

    @staticmethod
    def forward(ctx: Any, given: Tensor, inputs: Tensor, weight: Tensor, levels: Levels) -> Tensor:
        (first, width), (count, arity) = given.shape, levels.sources.shape
        states = torch.cat([given, given.new_empty(count, width)])
        memories = torch.zeros_like(states)
        gates = given.new_empty(count, len(weight)).copy_(inputs)
        for start, end in pairwise(levels.edges):
            sources, size = levels.sources[start:end].view(-1), end - start
            own = gates[start:end].addmm_(states.index_select(0, sources).view(size, -1), weight.T)
            old = memories.index_select(0, sources).view(size, arity, width)
            place = slice(first + start, first + end)
            states[place], memories[place] = cell(own.view(size, -1, width), old)
        ctx.save_for_backward(states, memories, gates, weight)
        ctx.levels = levels
        return states

    @staticmethod
    def backward(ctx: Any, pulls: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        states, memories, gates, weight = ctx.saved_tensors
        (count, arity), width, every = ctx.levels.sources.shape, states.shape[1], ctx.levels.sources.view(-1)
        first, gates = len(states) - count, gates.view(count, arity + 3, width)
        output, admit, forget, candidate = gates[:, 0], gates[:, 1], gates[:, 2:-1], gates[:, -1]

        # What each gate does to its own cell is known before any level, so a level only scales it.
        squashed, slopes = memories[first:].tanh(), torch.empty_like(gates)
        through_sigmoid, through_tanh = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward
        through_sigmoid(squashed, output, grad_input=slopes[:, 0])
        through_sigmoid(candidate, admit, grad_input=slopes[:, 1])
        through_sigmoid(memories.index_select(0, every).view_as(forget), forget, grad_input=slopes[:, 2:-1])
        through_tanh(admit, candidate, grad_input=slopes[:, -1])
        exposure = through_tanh(output, squashed)

        pulls, memory_pulls = pulls.clone(memory_format=torch.contiguous_format), torch.zeros_like(memories)
        for start, end in reversed(list(pairwise(ctx.levels.edges))):
            sources, own = every[arity * start : arity * end], slopes[start:end]
            pull = pulls[first + start : first + end]
            memory_pull = memory_pulls[first + start : first + end].addcmul(pull, exposure[start:end])[
                :, None
            ]
            own[:, 0].mul_(pull)
            own[:, 1:].mul_(memory_pull)
            pulls.index_add_(0, sources, (own.flatten(1) @ weight).view(-1, width))
            memory_pulls.index_add_(0, sources, (forget[start:end] * memory_pull).view(-1, width))
        slopes = slopes.flatten(1)
        below = states.index_select(0, every).view(count, arity * width)
        return pulls[:first], slopes, slopes.T @ below, None
