"""Keeping a run's checkpoints: written behind training's back, pruned, and found again."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from torch import Tensor

from ctdist.errors import InputError, reason
from ctdist.folders import PARTIAL, remove, sync
from ctdist.training import checkpoint
from ctdist.training.backends import MOMENTS, Backend
from ctdist.training.checkpoint import SELECTION, WEIGHT, Checkpoint
from ctdist.training.metrics import METRICS
from ctdist.training.ranks import Ranks, deal

log = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"


def latest(out: Path, ranks: Ranks) -> Checkpoint | None:
    """The checkpoint to resume from. Damaged ones are set aside, so that they never count as kept."""

    def choose() -> Checkpoint | None:
        found, faults = checkpoint.newest_good(out / CHECKPOINTS)
        for path, fault in faults.items():
            aside = path.with_name(f"damaged-{path.name}")
            log.warning("%s; using an earlier checkpoint, and moving this one to %s", fault, aside)
            remove(aside)
            path.rename(aside)
        return found

    return ranks.first(choose)


class Saver:
    """Training waits only for a copy in memory. Every rank must make the same calls."""

    def __init__(self, out: Path, backend: Backend, keep: int, step: int) -> None:
        self.out, self.backend, self.keep, self.step = out, backend, keep, step
        # On the loop's connection, the writers' calls would collide with training's.
        self._ranks = backend.ranks.channel()
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def save(self, step: int) -> None:
        if step == self.step:
            return
        self.wait()
        backend, ranks = self.backend, self._ranks
        keys = [(name, kind) for name in backend.sizes for kind in (WEIGHT, *MOMENTS)]
        mine = set(deal([backend.sizes[name] for name, _ in keys], ranks.size)[ranks.index])
        tensors = {}
        for number, key in enumerate(keys):
            tensor = backend.whole(*key)
            if number in mine:
                tensors[key] = tensor.to("cpu", copy=True).contiguous()
        if ranks.index == 0:
            tensors |= {(name, WEIGHT): buffer.to("cpu", copy=True) for name, buffer in backend.buffers()}
            if selection := backend.task.selection:
                tensors |= {(name, SELECTION): tensor.clone() for name, tensor in selection.state.items()}
        self.step, self._writing = step, self._writer.submit(self._write, step, tensors)

    @property
    def failed(self) -> bool:
        return self._writing is not None and self._writing.done() and self._writing.exception() is not None

    def wait(self) -> None:
        """Returns once the last save counts, or raises what stopped it."""
        if self._writing:
            self._writing.result()

    def close(self) -> None:
        self._writer.shutdown()

    def _write(self, step: int, tensors: dict[tuple[str, str], Tensor]) -> None:
        ranks, folder = self._ranks, self.out / CHECKPOINTS
        partial = folder / f"{PARTIAL}{step}"

        def write() -> checkpoint.Receipts:
            # The loss shows a bad gradient only a step later, when a good checkpoint may have been pruned.
            if not all(tensor.sum().isfinite() for tensor in tensors.values()):
                raise InputError(
                    f"{self.out}: the update at step {step} is not finite; try a lower rate in a new run"
                )
            files = self.backend.task.files if ranks.index == 0 else {}
            return checkpoint.write_shard(partial, ranks.index, tensors, files)

        def commit() -> None:
            sync(self.out / METRICS)
            checkpoint.commit(partial, step, receipts)
            for old in checkpoint.listed(folder)[: -self.keep]:
                remove(old.rename(old.with_name(PARTIAL + old.name)))

        try:
            receipts = ranks.each(write)
            ranks.first(commit)
        except OSError as error:
            if ranks.index == 0:
                remove(partial)
            cause = error.strerror or reason(error)
            raise InputError(f"{folder}: cannot write the checkpoint of step {step}: {cause}") from None
        finally:
            tensors.clear()
