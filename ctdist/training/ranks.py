"""The processes of one job, and how work is dealt among them."""

import heapq
import os
from collections.abc import Sequence
from datetime import timedelta

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

from ctdist.errors import InputError


def start() -> Accelerator:
    """Joins the job that the launcher describes, or makes a job of one process."""
    for backend in ("FSDP", "DEEPSPEED"):
        if os.environ.get(f"ACCELERATE_USE_{backend}", "").lower() == "true":
            raise InputError(f"{backend} is not supported; launch with plain data parallelism")
    accelerator = Accelerator(
        # Unless told that it runs on processors, Accelerate leaves each rank to train alone.
        cpu=not torch.cuda.is_available(),
        mixed_precision="no",
        kwargs_handlers=[
            DistributedDataParallelKwargs(broadcast_buffers=False, gradient_as_bucket_view=True),
            # Ranks wait while the first one shards raw text, or charts a long sentence.
            InitProcessGroupKwargs(backend=None, timeout=timedelta(hours=2)),
        ],
    )
    launched = int(os.environ.get("WORLD_SIZE", 1))
    if accelerator.num_processes != launched:
        raise InputError(f"{launched} processes were launched, but {accelerator.num_processes} joined")
    return accelerator


def total(accelerator: Accelerator, value: float | torch.Tensor) -> float:
    """The sum of `value` over ranks. Every rank must call this."""
    return accelerator.reduce(
        torch.as_tensor(value, dtype=torch.float32, device=accelerator.device), "sum"
    ).item()


def deal(costs: Sequence[int], ranks: int) -> list[list[int]]:
    """Each rank's items: the costliest first, each to the rank with the least so far."""
    hands: list[list[int]] = [[] for _ in range(ranks)]
    loads = [(0, rank) for rank in range(ranks)]
    for item in sorted(range(len(costs)), key=lambda i: -costs[i]):
        load, rank = loads[0]
        hands[rank].append(item)
        heapq.heapreplace(loads, (load + costs[item], rank))
    return hands
