"""What the launcher asked for, read from its environment. What cannot be honoured is refused."""

import json
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import psutil
import torch
from torch.torch_version import TorchVersion

from ctdist.errors import InputError, reason
from ctdist.processes import cores, die_with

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
    parent, elastic = os.getppid(), "TORCHELASTIC_RUN_ID" in os.environ
    words = psutil.Process(parent).cmdline() if "ACCELERATE_MIXED_PRECISION" in os.environ else []
    accelerate = any(word.endswith(("launch", "launch.py")) for word in words)
    if accelerate or elastic:
        # Left behind by a killed launcher, this process would hold the run against its requeue.
        die_with(parent)
    if not torch.cuda.is_available():
        # Accelerate gives each process one thread, unless the user chose a number.
        if accelerate and not any("num_cpu_threads" in word.replace("-", "_") for word in words):
            _use_the_cores(psutil.Process(parent))
    elif elastic and _local_ranks() > (gpus := torch.cuda.device_count()):
        raise InputError(f"{_local_ranks()} ranks were launched on {gpus} GPUs; lower --num_processes")
    return launch


def _local_ranks() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _use_the_cores(launcher: psutil.Process) -> None:
    if "OMP_NUM_THREADS" not in launcher.environ():
        torch.set_num_threads(max(1, min(cores(), psutil.cpu_count(logical=False) or 1) // _local_ranks()))
