"""The one training loop. A stage supplies a model and each step's work; the loop owns the rest."""

import json
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from random import Random

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from tqdm import tqdm

from ctdist.errors import InputError
from ctdist.folders import write_text
from ctdist.hardware import Hardware
from ctdist.options import TrainingOptions
from ctdist.training import ranks
from ctdist.training.checkpoints import Checkpoints

log = logging.getLogger(__name__)

Part = Callable[[nn.Module, torch.device], Tensor]
"""One forward pass, giving its term of the step's loss. The loss is the sum of all ranks' terms."""

Work = Callable[[range], Iterator[Sequence[Part]]]
"""This rank's parts for each of the steps: at least one, since a rank without would miss the exchange
of gradients. A step's parts are asked for only after the update before it."""

METRICS = "metrics.jsonl"
_SECONDS_BETWEEN_LOG_LINES = 30


def learning_rate(options: TrainingOptions, step: int, steps: int) -> float:
    """A linear warm-up, and then constant. Steps count from 0."""
    return options.learning_rate * min(1.0, (step + 1) / max(1.0, options.warmup * steps))


def train(
    name: str,
    model: nn.Module,
    work: Work,
    steps: int,
    options: TrainingOptions,
    accelerator: Accelerator,
    hardware: Hardware,
) -> None:
    """Trains `model` in place, from the run's newest checkpoint if it has one."""
    out, main = Path(options.out), accelerator.is_main_process
    wrapped = accelerator.prepare_model(model.train())
    optimizer = torch.optim.Adam(model.parameters(), options.learning_rate, (0.9, 0.999), 1e-6, fused=True)
    checkpoints = Checkpoints(out / "checkpoints", accelerator, model, optimizer)
    start = checkpoints.restore()
    if start:
        log.info("Resuming %s after step %d", out, start)
    if main:
        _rewind(out / METRICS, start)

    remaining = range(start, steps)
    began = logged = previous = time.monotonic()
    with tqdm(desc=name, total=steps, initial=start, unit="step", disable=None if main else True) as bar:
        for step, parts in zip(remaining, work(remaining), strict=True):
            # Dropout follows from the step too, so a resumed run repeats an unbroken one.
            torch.manual_seed(Random(f"{options.seed} {step} {accelerator.process_index}").getrandbits(63))
            loss = ranks.total(accelerator, _backward(wrapped, parts, accelerator, hardware))
            if not math.isfinite(loss):
                raise InputError(f"{out}: the loss is {loss} at step {step + 1}; try a lower --learning-rate")
            rate = optimizer.param_groups[0]["lr"] = learning_rate(options, step, steps)
            optimizer.step()
            optimizer.zero_grad()

            done, now = step + 1, time.monotonic()
            if main:
                record = {
                    "step": done,
                    "loss": loss,
                    "learning_rate": rate,
                    "seconds": round(now - previous, 3),
                }
                with (out / METRICS).open("a") as metrics:
                    metrics.write(json.dumps(record) + "\n")
            previous = now
            bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
            bar.update()
            if bar.disable and (now - logged >= _SECONDS_BETWEEN_LOG_LINES or done in (start + 1, steps)):
                left = tqdm.format_interval((now - began) / (done - start) * (steps - done))
                log.info("%s: step %d of %d, loss %.3f, %s left", name, done, steps, loss, left)
                logged = now
            if done % options.checkpoint_every == 0 or done == steps:
                checkpoints.save(done)
    checkpoints.prune(keep=1)


def _backward(
    model: nn.Module, parts: Sequence[Part], accelerator: Accelerator, hardware: Hardware
) -> Tensor:
    total = torch.zeros((), device=hardware.device)
    for number, part in enumerate(parts, 1):
        # Only the last part exchanges gradients, so ranks may have different numbers of parts.
        with nullcontext() if number == len(parts) else accelerator.no_sync(model):
            with hardware.autocast():
                loss = part(model, hardware.device)
            # Ranks' gradients are averaged, and we need their sum.
            accelerator.backward(loss * accelerator.num_processes)
        total += loss.detach()
    return total


def _rewind(metrics: Path, steps: int) -> None:
    """Forgets the steps after the checkpoint, which are about to be taken again."""
    lines = metrics.read_text().splitlines(keepends=True) if metrics.exists() else []
    write_text(metrics, "".join(lines[:steps]))
