"""The one training loop. A stage supplies a task; the loop owns the rest, up to the exported model."""

import logging
import math
import time
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random

from ctdist.errors import InputError, Stopped
from ctdist.hardware import Hardware, out_of_memory
from ctdist.options import TrainingOptions
from ctdist.training import checkpoint, saving, signals
from ctdist.training.accumulation import Accumulator
from ctdist.training.backends import BACKENDS, Backend, Grouped
from ctdist.training.metrics import Recorder, Report
from ctdist.training.ranks import Ranks
from ctdist.training.replay import Replaying
from ctdist.training.task import Task

log = logging.getLogger(__name__)


def learning_rate(options: TrainingOptions, step: int, steps: int) -> float:
    """A linear rise, a constant stretch and a linear fall. Steps count from 0."""
    rise, fall = (
        (step + 1) / max(1.0, options.warmup * steps),
        (steps - step) / max(1.0, options.decay * steps),
    )
    return options.learning_rate * min(1.0, rise, fall)


def _share(task: Task, done: int) -> float:
    """How much of the scheduled rate the next step takes, or 0 if there is no next step."""
    return 0.0 if done == task.steps else task.selection.share if task.selection else 1.0


def train(task: Task, options: TrainingOptions, ranks: Ranks, hardware: Hardware) -> None:
    """Trains from the run's newest checkpoint, if it has one, and writes the run's model."""
    out = Path(options.out)
    try:
        backend, start = _resume(task, out, ranks, hardware)
        with signals.noted():
            done = _steps(backend, start, options)
            if not _share(task, done):
                final = out / saving.CHECKPOINTS / checkpoint.name_of(done)
                ranks.first(lambda: checkpoint.Checkpoint(final).export(out / "model", task.adjust))
                log.info("Wrote %s", out / "model")
            if number := max(ranks.gather(signals.received)):
                raise Stopped(number, f"{out} is saved after step {done}; the same command resumes it")
    except (RuntimeError, MemoryError) as error:
        if not out_of_memory(error):
            raise
        raise InputError(
            "out of memory for the weights and Adam's state; lower --micro-batch-tokens, "
            "or shard them with launch/fsdp2.yaml"
        ) from None


def backend_for(task: Task, ranks: Ranks, hardware: Hardware) -> Backend:
    kind = Grouped if task.groups else BACKENDS[ranks.launch.backend]
    if kind is Backend and ranks.size == 1 and task.replayable and hardware.graphs:
        kind = Replaying
    return kind(task, ranks, hardware)


def _resume(task: Task, out: Path, ranks: Ranks, hardware: Hardware) -> tuple[Backend, int]:
    if task.groups and ranks.launch.backend != "DDP":
        log.info("Training on %d ranks with DDP, since this model is too small to shard", ranks.size)
    elif ranks.size > 1 or ranks.launch.backend != "DDP":
        stage = f" ZeRO-{ranks.launch.zero['stage']}" if ranks.launch.zero else ""
        log.info("Training on %d ranks with %s%s", ranks.size, ranks.launch.backend, stage)
    if saved := saving.latest(out, ranks):
        log.info("Resuming %s after step %d", out, saved.step)
        # Not strictly, since a tied weight is saved under one of its names.
        task.network.load_state_dict(saved.weights(), strict=False)
    backend = backend_for(task, ranks, hardware)
    if task.selection and not saved:
        task.selection.review(0, last=False)
    if saved:
        backend.restore(saved.step, saved.tensor)
        if selection := task.selection:
            selection.state = {name: saved.tensor(name, checkpoint.SELECTION) for name in selection.state}
    return backend, saved.step if saved else 0


def _steps(backend: Backend, start: int, options: TrainingOptions) -> int:
    """Takes steps up to the last, or until a signal, and returns how many are saved."""
    task, ranks, out = backend.task, backend.ranks, Path(options.out)
    accumulate = Accumulator(backend, options.micro_batch_tokens or backend.hardware.training_tokens)
    with ExitStack() as stack:
        recorder = stack.enter_context(closing(Recorder(out, task, start))) if ranks.index == 0 else None
        saver = stack.enter_context(closing(saving.Saver(out, backend, options.keep_checkpoints, start)))
        work = stack.enter_context(closing(task.work(range(start, task.steps), backend.weights)))
        done, saved_at, reported = start, time.monotonic(), ranks.waited
        while share := _share(task, done):
            try:
                loss = next(work)
                # Dropout follows from the step too, so a resumed run repeats an unbroken one.
                value = accumulate(loss, Random(f"{options.seed} {done} {ranks.index}").getrandbits(63))
            except Stopped:
                break
            rate = share * learning_rate(options, done, task.steps)
            backend.update(rate)
            done += 1

            waited = ranks.waited + accumulate.waited
            due = time.monotonic() - saved_at >= 60 * options.checkpoint_minutes
            peak = backend.hardware.peak_bytes()
            reports = ranks.gather(
                Report(value, loss.tokens, waited - reported, peak, signals.received, saver.failed, due)
            )
            reported = waited
            if not math.isfinite(total := sum(report.loss for report in reports)):
                raise InputError(f"{out}: the loss is {total} at step {done}; try a lower rate in a new run")
            if task.selection:
                task.selection.review(done, last=done == task.steps)
            if recorder:
                recorder.record(done, rate, reports)
            if any(report.save_failed for report in reports):
                saver.wait()
            if any(report.signal for report in reports):
                break
            if reports[0].save_due or done % options.checkpoint_every == 0:
                saver.save(done)
                saved_at = time.monotonic()
        saver.save(done)
        saver.wait()
    return done
