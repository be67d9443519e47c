"""DDP, FSDP2 and DeepSpeed behind one interface. Each takes and gives whole tensors by name."""

import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ctdist.hardware import Hardware
from ctdist.training.checkpoint import WEIGHT
from ctdist.training.ranks import Ranks
from ctdist.training.task import Loss, Task

MOMENTS = ("exp_avg", "exp_avg_sq")


class _Evaluate(nn.Module):
    """The module that back ends wrap. DeepSpeed switches off any autocast from outside it."""

    def __init__(self, model: nn.Module, hardware: Hardware) -> None:
        super().__init__()
        self.model, self.hardware = model, hardware

    def forward(self, loss: Callable[[nn.Module, torch.device], Tensor]) -> Tensor:
        with self.hardware.autocast():
            return loss(self.model, self.hardware.device)


class Backend:
    """One process, or DDP: every rank holds all the weights."""

    module: Any
    sharded = False
    """Whether every pass is a collective call, so that all ranks must make equally many."""

    def __init__(self, task: Task, ranks: Ranks, hardware: Hardware) -> None:
        self.task, self.ranks, self.hardware = task, ranks, hardware
        saved = task.network.state_dict().keys()
        self._buffers = [name for name, _ in task.network.named_buffers() if name in saved]
        self.sizes = {name: weight.numel() for name, weight in task.network.named_parameters()}
        self._prepare(_Evaluate(task.model.to(hardware.device), hardware).train())
        self.parameters = dict(task.network.named_parameters())

    def _prepare(self, module: nn.Module) -> None:
        self.module = self._replicate(module)
        self.optimizer = self._adam(module.parameters())

    def _replicate(self, module: nn.Module) -> nn.Module:
        return self.ranks.accelerator.prepare_model(module) if self.ranks.size > 1 else module

    def _adam(self, weights: Iterable[Any]) -> torch.optim.Adam:
        return torch.optim.Adam(weights, 0.0, (0.9, 0.999), 1e-6, fused=not self.hardware.basic)

    def exchanges(self, last: bool) -> bool:
        """Whether a pass makes collective calls."""
        return self.sharded or (last and self.ranks.size > 1)

    def backward(self, loss: Loss, last: bool) -> Tensor:
        local = self.ranks.size > 1 and not self.exchanges(last)
        with self.module.no_sync() if local else nullcontext():
            value = self.module(loss)
            # Ranks' gradients are averaged, and we need their sum.
            (value * self.ranks.size).backward()
        return value.detach()

    def update(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self._step()

    def _step(self) -> None:
        self.optimizer.step()
        self.forget()

    def forget(self) -> None:
        """Drops the gradient so far."""
        self.optimizer.zero_grad()

    def whole(self, name: str, kind: str) -> Tensor:
        """A weight, or one of its `MOMENTS`. Where they are sharded, every rank must ask."""
        weight = self.parameters[name]
        state = self.optimizer.state.get(weight)
        return weight.detach() if kind == WEIGHT else state[kind] if state else torch.zeros_like(weight)

    def weights(self) -> Iterator[tuple[str, Tensor]]:
        return ((name, self.whole(name, WEIGHT)) for name in self.parameters)

    def buffers(self) -> Iterator[tuple[str, Tensor]]:
        return ((name, self.task.network.get_buffer(name)) for name in self._buffers)

    def restore(self, step: int, saved: Callable[[str, str], Tensor]) -> None:
        """Puts back Adam's state. The weights are loaded before a back end is made."""
        # A step that changes nothing makes the state, and lays out DDP's buckets as any first step does.
        with self.hardware.kernels():
            self.backward(self.task.idle, last=True)
        self.update(0.0)
        for state in self.optimizer.state.values():
            state["step"].fill_(step)
        for name, weight in self.parameters.items():
            for kind in MOMENTS:
                self._put(weight, kind, saved(name, kind))

    def _put(self, weight: Any, kind: str, value: Tensor) -> None:
        if state := self.optimizer.state.get(weight):
            state[kind].copy_(value)


class Grouped(Backend):
    """DDP, with the task's own rule for each group of weights. Plain SGD has no state to keep."""

    def _prepare(self, module: nn.Module) -> None:
        def parts(sgd: bool) -> list[dict[str, Any]]:
            return [
                {"params": [weight for weight, own in group.rates.items() if own == rate], "multiple": rate}
                for group in self.task.groups
                for rate in dict.fromkeys(group.rates.values())
                if group.sgd == sgd
            ]

        self.module, self.optimizer = self._replicate(module), self._adam(parts(sgd=False))
        self._optimizers: list[torch.optim.Optimizer] = [self.optimizer]
        if plain := parts(sgd=True):
            self._optimizers.append(torch.optim.SGD(plain, 0.0))

    def update(self, rate: float) -> None:
        for group in self.task.groups:
            nn.utils.clip_grad_norm_(list(group.rates), group.clip)
        for optimizer in self._optimizers:
            for part in optimizer.param_groups:
                part["lr"] = rate * part["multiple"]
            optimizer.step()
        self.forget()

    def forget(self) -> None:
        self.module.zero_grad()


class Fsdp(Backend):
    sharded = True

    def _prepare(self, module: nn.Module) -> None:
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard, register_fsdp_forward_method

        mesh = init_device_mesh(self.hardware.device.type, (self.ranks.size,))

        def wrap(layer: Any, call: Callable[..., Tensor]) -> Callable[..., Tensor]:
            fully_shard(layer, mesh=mesh)
            layer.gathered_call = call
            register_fsdp_forward_method(layer, "gathered_call")
            return layer.gathered_call

        model: Any = self.task.model
        model.wrap_layers(wrap)
        self.module = fully_shard(module, mesh=mesh)
        self.optimizer = self._adam(module.parameters())

    def whole(self, name: str, kind: str) -> Tensor:
        shard: Any = super().whole(name, kind)
        return shard.full_tensor()

    def _put(self, weight: Any, kind: str, value: Tensor) -> None:
        from torch.distributed.tensor import distribute_tensor

        shard = distribute_tensor(value, weight.device_mesh, weight.placements, src_data_rank=None)
        super()._put(weight, kind, shard)


class DeepSpeed(Backend):
    sharded = True

    def _prepare(self, module: nn.Module) -> None:
        os.environ["DS_ACCELERATOR"] = self.hardware.device.type
        # DeepSpeed builds its kernels with ninja, which pip put beside this Python.
        os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
        # Its collective calls would each print one of these.
        warnings.filterwarnings("ignore", r"`torch\.distributed\.\w+` is deprecated", FutureWarning)
        self.optimizer = self._adam(module.parameters())
        config = {
            "zero_optimization": self.ranks.launch.zero,
            "train_micro_batch_size_per_gpu": 1,  # required, but the loop does the batching
            "gradient_clipping": 0.0,
        }
        # Standard output is for results, and DeepSpeed binds its log to it on import.
        with redirect_stdout(sys.stderr):
            import deepspeed

            self._zero = deepspeed.utils
            self._zero.logger.setLevel(logging.ERROR)
            self.module, *_ = deepspeed.initialize(model=module, optimizer=self.optimizer, config=config)
        # On processors, DeepSpeed never removes its 67 MB buffer. Once all ranks have opened it, we can.
        self.ranks.gather(None)
        meeting = "_".join(os.environ.get(name, "") for name in ("MASTER_ADDR", "MASTER_PORT"))
        buffer = f"deepspeed_allreduce_buffer_{os.getuid()}_{meeting}_{self.ranks.index}"
        Path("/dev/shm", buffer).unlink(missing_ok=True)

    def backward(self, loss: Loss, last: bool) -> Tensor:
        self.module.set_gradient_accumulation_boundary(last)
        value = self.module(loss)
        self.module.backward(value * self.ranks.size)
        return value.detach()

    def _step(self) -> None:
        self.module.step()

    def whole(self, name: str, kind: str) -> Tensor:
        weight = self.parameters[name]
        if kind != WEIGHT:
            return self._zero.safe_get_full_optimizer_state(weight, kind)
        return self._zero.safe_get_full_fp32_param(weight) if self._stage == 3 else weight.detach()

    def _put(self, weight: Any, kind: str, value: Tensor) -> None:
        value = value.to(self.hardware.device)
        if self._stage < 3:
            self._zero.safe_set_full_optimizer_state(weight, value, kind)
            return
        # ZeRO-3's setter of whole tensors fails when the ranks do not divide their size.
        padded = nn.functional.pad(value.flatten(), (0, -value.numel() % self.ranks.size))
        self._zero.safe_set_local_optimizer_state(
            weight, padded.chunk(self.ranks.size)[self.ranks.index], kind
        )

    @property
    def _stage(self) -> int:
        return self.ranks.launch.zero["stage"]


BACKENDS = {"DDP": Backend, "FSDP2": Fsdp, "DeepSpeed": DeepSpeed}
