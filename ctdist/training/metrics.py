"""A step's figures, for metrics.jsonl, TensorBoard and the terminal."""

import json
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from accelerate.tracking import TensorBoardTracker
from tqdm import tqdm

from ctdist.folders import write_text
from ctdist.training.task import Task

log = logging.getLogger(__name__)

METRICS = "metrics.jsonl"
_SECONDS_BETWEEN_LOG_LINES = 30


class Report(NamedTuple):
    """One rank's account of a step."""

    loss: float
    tokens: int
    idle_seconds: float
    peak_bytes: int
    signal: int
    save_failed: bool
    save_due: bool


class Recorder:
    """Belongs to the first rank."""

    def __init__(self, out: Path, task: Task, start: int) -> None:
        self.path, self.task, self.start = out / METRICS, task, start
        # The steps after the checkpoint are about to be taken again.
        lines = self.path.read_bytes().splitlines(keepends=True) if self.path.exists() else []
        write_text(self.path, b"".join(lines[:start]).decode())
        self._board = TensorBoardTracker("tensorboard", out, purge_step=start + 1)
        self._board.start()
        self._bar = tqdm(desc=task.name, total=task.steps, initial=start, unit="step", disable=None)
        self._began = self._logged = self._previous = time.monotonic()

    def record(self, done: int, rate: float, reports: Sequence[Report]) -> None:
        now = time.monotonic()
        seconds, self._previous = now - self._previous, now
        loss = sum(report.loss for report in reports)
        scalars = {
            "loss": loss,
            "learning_rate": rate,
            "seconds": round(seconds, 4),
            "sentences_per_second": round(self.task.sentences(done - 1) / seconds, 3),
            "tokens_per_second": round(sum(report.tokens for report in reports) / seconds, 1),
            "peak_memory_gib": round(max(report.peak_bytes for report in reports) / 2**30, 3),
            **self.task.figures(),
        }
        idle = [round(min(1.0, report.idle_seconds / seconds), 3) for report in reports]
        try:
            with self.path.open("a") as file:
                file.write(json.dumps({"step": done, **scalars, "idle_share": idle}) + "\n")
            self._board.log(scalars | {f"idle_share/{rank}": share for rank, share in enumerate(idle)}, done)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path.parent)) from None

        self._bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
        self._bar.update()
        steps = self.task.steps
        due = now - self._logged >= _SECONDS_BETWEEN_LOG_LINES or done in (self.start + 1, steps)
        if self._bar.disable and due:
            left = tqdm.format_interval((now - self._began) / (done - self.start) * (steps - done))
            log.info("%s: step %d of %d, loss %.3f, %s left", self.task.name, done, steps, loss, left)
            self._logged = now

    def close(self) -> None:
        self._bar.close()
        # Each record was flushed, so this can only repeat a fault that is already on its way up.
        with suppress(OSError):
            self._board.finish()
