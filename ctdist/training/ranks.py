"""The processes of one job, and what they tell each other."""

from __future__ import annotations

import heapq
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from itertools import islice
from typing import Any

import torch
import torch.distributed as dist
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

from ctdist.errors import InputError, Stopped
from ctdist.hardware import Hardware, check_gpu, choose
from ctdist.options import ComputeOptions
from ctdist.training import launch

# A dead process is noticed at once, but a dead machine only by its silence.
_TIMEOUT = timedelta(minutes=10)
# The first rank alone shards raw text, or waits for a pipe.
_PATIENCE = timedelta(hours=6)
_STREAM_CHUNK = 1_024


@dataclass
class Ranks:
    """Every rank must make the same calls, in the same order."""

    accelerator: Accelerator
    launch: launch.Launch
    index: int
    size: int
    group: Any = None
    patient_group: Any = None
    waited: float = 0.0
    """Seconds spent so far waiting for other ranks."""

    @property
    def device(self) -> torch.device:
        return self.accelerator.device

    def hardware(self, options: ComputeOptions) -> Hardware:
        if options.device and self.size > 1 and options.device != self.device.type:
            raise InputError(
                f"--device {options.device} is for one process; these ranks use {self.device.type}"
            )
        device = options.device if options.device and self.size == 1 else self.device
        return choose(options.precision, device, options.kernels)

    def channel(self) -> Ranks:
        """The same ranks on a connection of their own. Gloo needs no GPU, and notices a dead peer."""
        group, patient = (
            dist.new_group(backend="gloo", timeout=timeout) if self.size > 1 else None
            for timeout in (_TIMEOUT, _PATIENCE)
        )
        ranks = replace(self, group=group, patient_group=patient)
        # The first rank hosts the rendezvous, so it must not leave before the rest have connected.
        ranks.gather(None)
        return replace(ranks, waited=0.0)

    def gather[T](self, value: T) -> list[T]:
        """Every rank's value, in order of rank."""
        values = [value] * self.size
        if self.size > 1:
            began = time.monotonic()
            dist.all_gather_object(values, value, self.group)
            self.waited += time.monotonic() - began
        return values

    def each[T](self, action: Callable[[], T]) -> list[T]:
        """Every rank's result. A fault on one is raised on all, so that none is left waiting."""
        result: Any
        try:
            result = action()
        except (InputError, OSError, Stopped) as error:
            result = error
        results = self.gather(result)
        for found in results:
            if isinstance(found, Exception):
                raise found
        return results

    def first[T](self, action: Callable[[], T]) -> T:
        """The result of an action that the first rank alone takes."""
        patient = replace(self, group=self.patient_group)
        results: list[Any] = patient.each(lambda: action() if self.index == 0 else None)
        return results[0]

    def stream[T](self, items: Iterable[T]) -> Iterator[T]:
        """The first rank's items, on every rank."""
        remaining = iter(items)
        while chunk := self.first(lambda: list(islice(remaining, _STREAM_CHUNK if self.size > 1 else 1))):
            yield from chunk


@cache
def join() -> Ranks:
    """Joins the job that the launcher describes, or makes a job of one process."""
    asked = launch.adopt()
    check_gpu()
    accelerator = Accelerator(
        # Unless told that it runs on processors, Accelerate leaves each rank to train alone.
        cpu=not torch.cuda.is_available(),
        mixed_precision="no",
        dynamo_backend="no",
        gradient_accumulation_steps=1,
        kwargs_handlers=[
            DistributedDataParallelKwargs(broadcast_buffers=False, gradient_as_bucket_view=True),
            InitProcessGroupKwargs(backend=None, timeout=_TIMEOUT),
        ],
    )
    size = accelerator.num_processes
    if size != (launched := int(os.environ.get("WORLD_SIZE", 1))):
        raise InputError(f"{launched} processes were launched, but {size} joined")
    return Ranks(accelerator, asked, accelerator.process_index, size).channel()


def deal(costs: Sequence[int], ranks: int) -> list[list[int]]:
    """Each rank's items: the costliest first, each to the rank with the least so far."""
    hands: list[list[int]] = [[] for _ in range(ranks)]
    loads = [(0, rank) for rank in range(ranks)]
    for item in sorted(range(len(costs)), key=lambda i: -costs[i]):
        load, rank = loads[0]
        hands[rank].append(item)
        heapq.heapreplace(loads, (load + costs[item], rank))
    return hands
