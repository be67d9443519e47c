"""Passes as CUDA graphs. Launching a short batch's kernels takes several times as long as running them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ctdist.judge.batch import send
from ctdist.training.backends import Backend
from ctdist.training.task import Replayable

_MOST_GRAPHS = 64

Shapes = tuple[tuple[int, ...], ...]


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    value: Tensor


class Replaying(Backend):
    """One GPU. A shape's first pass runs as usual, and so warms up its kernels; its second is captured."""

    def _prepare(self, module: nn.Module) -> None:
        super()._prepare(module)
        self.graphs: dict[Shapes, _Graph] = {}
        self._seen: set[Shapes] = set()
        # Graphs run one at a time, so they can share their memory.
        self._pool = torch.cuda.graph_pool_handle()
        # A graph adds to the gradients where they lay when it was captured.
        self._gradients = [torch.zeros_like(weight) for weight in module.parameters()]
        for weight, gradient in zip(module.parameters(), self._gradients, strict=True):
            weight.grad = gradient

    def backward(self, loss: Any, last: bool) -> Tensor:
        arrays = loss.arrays()
        shapes = tuple(array.shape for array in arrays)
        if shapes in self.graphs:
            for held, array in zip(self.graphs[shapes].inputs, arrays, strict=True):
                held.copy_(torch.from_numpy(array).pin_memory(), non_blocking=True)
        else:
            inputs = [send(array, self.hardware.device) for array in arrays]
            if shapes not in self._seen or len(self.graphs) == _MOST_GRAPHS:
                self._seen.add(shapes)
                return self._pass(loss, inputs)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
                value = self._pass(loss, inputs)
            self.graphs[shapes] = _Graph(graph, inputs, value)
        self.graphs[shapes].graph.replay()
        return self.graphs[shapes].value

    def _pass(self, loss: Replayable, inputs: Sequence[Tensor]) -> Tensor:
        value = self.module(lambda model, _: loss.of(model, *inputs))
        value.backward()
        return value.detach()

    def forget(self) -> None:
        torch._foreach_zero_(self._gradients)
