"""Checkpoints of weights and optimiser. Data and randomness follow from the step, and need no saving."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch.distributed.checkpoint as dcp
from accelerate import Accelerator
from torch import nn, optim
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

from ctdist.errors import InputError, reason
from ctdist.folders import PARTIAL, check_version, remove

FORMAT_VERSION = 1
_INFO = "checkpoint.json"


@contextmanager
def _explained(folder: Path, action: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "torch.distributed is")
            yield
    except dcp.CheckpointException as error:
        cause, _ = next(iter(error.failures.values()))
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise InputError(f"{folder}: cannot {action} the checkpoint: {reason(cause)}") from None


class Checkpoints:
    def __init__(
        self, folder: Path, accelerator: Accelerator, model: nn.Module, optimizer: optim.Optimizer
    ) -> None:
        self.folder, self.accelerator, self.model, self.optimizer = folder, accelerator, model, optimizer
        folder.mkdir(exist_ok=True)

    def _complete(self) -> list[Path]:
        return sorted(self.folder.glob("step-*"))

    def _state(self) -> dict:
        return dict(zip(("model", "optimizer"), get_state_dict(self.model, self.optimizer), strict=True))

    def save(self, step: int) -> None:
        """Every rank writes its share. The folder gets its name only once all have."""
        partial = self.folder / f"{PARTIAL}{step}"
        with _explained(partial, "write"):
            dcp.save(self._state(), checkpoint_id=partial)
        if self.accelerator.is_main_process:
            (partial / _INFO).write_text(json.dumps({"format_version": FORMAT_VERSION, "step": step}))
            partial.rename(self.folder / f"step-{step:09}")
        self.prune(keep=2)
        self.accelerator.wait_for_everyone()

    def prune(self, keep: int) -> None:
        if self.accelerator.is_main_process:
            for old in self._complete()[:-keep]:
                remove(old.rename(old.with_name(PARTIAL + old.name)))

    def restore(self) -> int:
        """Loads the newest checkpoint, and returns its step: 0 if there is none."""
        if not (complete := self._complete()):
            return 0
        folder = complete[-1]
        info = json.loads((folder / _INFO).read_bytes())
        check_version(folder, info["format_version"], FORMAT_VERSION)
        state = self._state()
        with _explained(folder, "read"):
            dcp.load(state, checkpoint_id=folder)
        set_state_dict(
            self.model, self.optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
        )
        return info["step"]
