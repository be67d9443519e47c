"""What the launcher asked for, read from its environment. What cannot be honoured is refused."""

import json
import logging
import os
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import psutil
import torch
from torch.torch_version import TorchVersion

from ctdist.corpus.sharding import cores
from ctdist.errors import InputError, reason

log = logging.getLogger(__name__)

# Any other key would change the update, which the recipe alone decides, or would be ignored.
_DEEPSPEED_KEYS = {
    "zero_optimization", "train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps",
}  # fmt: skip


@dataclass(frozen=True)
class Launch:
    backend: Literal["DDP", "FSDP2", "DeepSpeed"] = "DDP"
    zero: dict[str, Any] = field(default_factory=dict)
    """DeepSpeed's `zero_optimization` settings."""


def read(environment: Mapping[str, str]) -> Launch:
    def on(name: str) -> bool:
        return environment.get(name, "").lower() in ("1", "true")

    # Accelerate's one-process launcher sets these two only when it was asked for more.
    meeting = {"ACCELERATE_USE_CPU", "MASTER_ADDR", "MASTER_PORT"} <= environment.keys()
    if meeting and not {"WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"} & environment.keys():
        raise InputError(
            "several processes were asked for, but this launch starts one; use --config_file with "
            "launch/cpu-2.yaml or launch/multi-gpu.yaml (for one process, unset MASTER_ADDR)"
        )
    for name in ("ACCELERATE_USE_MEGATRON_LM", "ACCELERATE_USE_PARALLELISM_CONFIG", "FSDP_OFFLOAD_PARAMS"):
        if on(name):
            raise InputError(f"this launch sets {name}, which is not supported; see the files in launch/")
    if on("ACCELERATE_USE_DEEPSPEED"):
        return Launch("DeepSpeed", _zero(environment))
    if on("ACCELERATE_USE_FSDP"):
        if not torch.cuda.is_available() and TorchVersion(torch.__version__) < "2.13":
            raise InputError("FSDP2 on processors needs torch 2.13: on 2.7 its gradients are wrong")
        if environment.get("FSDP_VERSION") != "2":
            log.info("FSDP version 1 is not supported: using FSDP2")
        return Launch("FSDP2")
    return Launch()


def _zero(environment: Mapping[str, str]) -> dict[str, Any]:
    def setting(name: str) -> str:
        value = environment.get(f"ACCELERATE_{name}", "")
        return "" if value.lower() == "none" else value

    if not find_spec("deepspeed"):
        raise InputError("DeepSpeed is not installed; install ctdist with its `deepspeed` extra")
    zero: dict[str, Any] = {"stage": int(setting("DEEPSPEED_ZERO_STAGE") or 2)}
    where = "this launch"
    extras = ["GRADIENT_CLIPPING", "DEEPSPEED_OFFLOAD_OPTIMIZER_DEVICE", "DEEPSPEED_OFFLOAD_PARAM_DEVICE"]
    refused = [name.lower() for name in extras if setting(name)]
    if path := setting("DEEPSPEED_CONFIG_FILE"):
        try:
            config = json.loads(Path(path).read_bytes())
            zero, where = dict(config["zero_optimization"]), path
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}: not a DeepSpeed file with ZeRO settings: {reason(error)}") from None
        refused += sorted(config.keys() - _DEEPSPEED_KEYS) + [key for key in zero if "offload" in key]
    if refused:
        raise InputError(f"{where}: DeepSpeed's {refused[0]} is not supported; remove it")
    if zero.get("stage") not in (1, 2, 3):
        raise InputError(f"{where}: the ZeRO stage must be 1, 2 or 3")
    return {key: value for key, value in zero.items() if value != "auto"}


def adopt() -> Launch:
    """Reads this process's launch, and mends the launcher's defaults."""
    launch = read(os.environ)
    # Accelerate would shard on GPUs alone, and fall back to DDP elsewhere. `backends` does it anywhere.
    for name in ("ACCELERATE_USE_FSDP", "ACCELERATE_USE_DEEPSPEED"):
        os.environ.pop(name, None)
    if "ACCELERATE_MIXED_PRECISION" in os.environ and not torch.cuda.is_available():
        _use_the_cores()
    if "TORCHELASTIC_RUN_ID" in os.environ:
        threading.Thread(target=_die_with, args=(os.getppid(),), daemon=True).start()
    return launch


def _use_the_cores() -> None:
    """`accelerate launch` gives each process one thread, unless the user chose a number."""
    launcher = psutil.Process(os.getppid())
    chosen = "OMP_NUM_THREADS" in launcher.environ() or any("cpu_threads" in a for a in launcher.cmdline())
    if not chosen and os.environ.get("OMP_NUM_THREADS") == "1":
        available = min(cores(), psutil.cpu_count(logical=False) or 1)
        torch.set_num_threads(max(1, available // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


def _die_with(launcher: int) -> None:
    """Ranks have sessions of their own, so they would outlive a killed launcher and hold the run."""
    while os.getppid() == launcher:
        time.sleep(0.2)
    os._exit(1)
