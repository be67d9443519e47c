"""A step's gradient, summed over passes that fit in memory."""

import logging
import time

import torch
from torch import Tensor

from ctdist.errors import InputError
from ctdist.hardware import out_of_memory
from ctdist.training import signals
from ctdist.training.backends import Backend
from ctdist.training.task import Loss

log = logging.getLogger(__name__)


class Accumulator:
    def __init__(self, backend: Backend, budget: int) -> None:
        self.backend, self.budget = backend, budget
        self.waited = 0.0
        """Seconds spent so far on idle passes, and waiting for other ranks' gradients."""
        self._computed, self._last = 0.0, False
        if backend.ranks.size > 1 and not backend.sharded:
            next(iter(backend.parameters.values())).register_hook(self._note_last_gradient)

    def _note_last_gradient(self, _: Tensor) -> None:
        """The first weight's gradient comes last. What follows it is the wait for the exchange."""
        if self._last:
            self.backend.hardware.synchronize()
            self._computed = time.monotonic()

    def __call__(self, loss: Loss, seed: int) -> float:
        """Leaves the gradient with the back end, and returns this rank's term of the loss."""
        with self.backend.hardware.kernels():
            while (value := self._attempt(loss, seed)) is None:
                self.backend.forget()
        return value

    def _attempt(self, loss: Loss, seed: int) -> float | None:
        backend, idle = self.backend, self.backend.task.idle
        parts = list(loss.split(self.budget))
        passes = max(backend.ranks.gather(len(parts))) if backend.sharded else len(parts)
        parts += [idle] * (max(1, passes) - len(parts))
        torch.manual_seed(seed)
        total = torch.zeros((), device=backend.hardware.device)
        for number, part in enumerate(parts, 1):
            if backend.ranks.size == 1:
                # With no other rank waiting, the step can be given up between passes.
                signals.check()
            began, self._last = time.monotonic(), number == len(parts)
            try:
                total += backend.backward(part, self._last)
            except (RuntimeError, MemoryError) as error:
                if not out_of_memory(error):
                    raise
                self._shrink(part, backend.exchanges(self._last))
                return None
            if part is idle:
                self.waited += time.monotonic() - began
        value = total.item()
        if self._computed and part is not idle:
            self.waited += time.monotonic() - self._computed
        return value

    def _shrink(self, failed: Loss, exchanging: bool) -> None:
        if len(failed.split(0)) < 2:
            raise InputError(
                f"out of memory on one example of {failed.tokens} tokens; "
                "turn on gradient checkpointing, or use a smaller encoder"
            ) from None
        if exchanging:
            raise InputError(
                f"out of memory while ranks were exchanging; resume with --micro-batch-tokens "
                f"{failed.tokens // 2} or lower, which gives the same update"
            ) from None
        self.budget = failed.tokens // 2
        log.warning("Out of memory: going on with --micro-batch-tokens %d", self.budget)
