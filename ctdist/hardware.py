"""The one place that picks precision, kernels and batch sizes from what the machine has."""

import logging
import os
import re
import resource
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ctdist.errors import InputError, reason
from ctdist.options import Kernels, Precision

log = logging.getLogger(__name__)

_K80_INSTALL = "pip install torch==2.7.1 --index-url https://download.pytorch.org/whl/cu118"


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    """What training computes in, and scoring too unless it is in int8."""
    scoring_tokens: int
    """Tokens in one scoring pass."""
    training_tokens: int
    """Tokens in one forward and backward pass."""
    onednn: bool = False
    """Whether scoring calls oneDNN with weights packed ahead of time."""
    basic: bool = False
    """Whether to do without fused attention and a fused optimiser."""
    int8: bool = False
    attention: Literal["fused", "plain", "variable"] = "fused"
    compiled: bool = False
    """Whether training runs each layer through torch.compile."""
    graphs: bool = False
    """Whether passes may be replayed as CUDA graphs."""

    @property
    def loader_workers(self) -> int:
        return 2 if self.device.type == "cuda" else 1

    @property
    def lanes(self) -> int:
        """How many scoring passes run at once."""
        return torch.get_num_threads() if self.device.type == "cpu" and not self.basic else 1

    @contextmanager
    def streams(self) -> Iterator[Callable[..., Iterator[Any]]]:
        """A `map` for scoring passes. Cores that each take whole passes never wait for each other."""
        cores = self.lanes
        if cores == 1:
            yield map
            return
        pool = ThreadPoolExecutor(cores, initializer=_keep_to_one_core)
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)
            # Threads that start later take the last number that was set.
            torch.set_num_threads(cores)

    def autocast(self) -> AbstractContextManager:
        return torch.autocast(self.device.type, self.dtype) if self.dtype != torch.float32 else nullcontext()

    def kernels(self) -> AbstractContextManager:
        """Must span a backward pass too, which may compute attention again."""
        if self.basic:
            return sdpa_kernel(SDPBackend.MATH)
        # Not cuDNN's, which takes a tenth of a second to plan for each new shape.
        return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()

    def peak_bytes(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated(self.device)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _keep_to_one_core() -> None:
    # A thread's first call sets its number from the process's, so that must come first.
    torch.get_num_threads()
    torch.set_num_threads(1)


def out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an exception of its own; cuBLAS and the processor's have messages."""
    signs = ("can't allocate memory", "CUBLAS_STATUS_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(s in str(error) for s in signs)


def check_gpu() -> None:
    """Refuses a GPU that this torch cannot use, which would fail obscurely or be left idle."""
    if not torch.version.cuda or not torch.cuda.device_count():
        return
    advice = f"For a Tesla K80, run `{_K80_INSTALL}`. To use the processor, set CUDA_VISIBLE_DEVICES=-1"
    if not torch.cuda.is_available():
        raise InputError(
            f"torch {torch.__version__} cannot use this GPU; its driver may be too old. {advice}"
        )
    major, minor = torch.cuda.get_device_capability()
    built = [int(number) for number in re.findall(r"_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    if built and 10 * major + minor < min(built):
        raise InputError(
            f"torch {torch.__version__} has no kernels for this GPU's compute capability, "
            f"{major}.{minor}. {advice}"
        )


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 is native. torch's own checks count emulation, which is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def has_int8(device: torch.device) -> bool:
    """Whether oneDNN multiplies int8 with vector instructions, and so faster than fp32."""
    vectors = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and vectors and torch.backends.mkldnn.is_available()


def named_device(name: str) -> torch.device:
    try:
        device = torch.ones(1, device=name).device
        torch.ones(1, device=device).cpu()
    except Exception as error:  # each kind of device that torch lacks fails in its own way
        raise InputError(f"--device {name}: {reason(error).partition('. ')[0]}") from None
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def choose(
    precision: Precision = "auto", device: torch.device | str | None = None, kernels: Kernels = "auto"
) -> Hardware:
    if isinstance(device, str):
        device = named_device(device)
    if device is None:
        check_gpu()
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpu = device.type == "cuda"
    # Of other devices, such as Apple's, nothing is assumed but plain fp32 kernels.
    basic = kernels == "basic" or (
        torch.cuda.get_device_capability(device) < (5, 0) if gpu else device.type != "cpu"
    )
    if basic and precision in ("bf16", "int8"):
        raise InputError(
            f"--precision {precision} needs kernels that this device or --kernels basic lacks; use fp32"
        )
    if precision == "int8" and not has_int8(device):
        raise InputError("--precision int8 is for x86 processors with AVX2; use auto")
    native = has_bf16(device)
    bf16 = precision == "bf16" or (precision != "fp32" and native and not basic)
    dtype = torch.bfloat16 if bf16 else torch.float32
    if basic:
        hardware = Hardware(device, dtype, 16_384, 4_096, basic=True)
    elif gpu:
        flash = bf16 and native
        hardware = Hardware(
            device, dtype, 65_536, 4_096, attention="variable" if flash else "fused", graphs=flash
        )
    else:
        # oneDNN and torch each keep kernels for the last 1,024 shapes, which is gigabytes when
        # every unpadded batch has shapes of its own. They read these limits at their first product.
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
        os.environ.setdefault("LRU_CACHE_CAPACITY", "32")
        # Having once freed a block this large, glibc reuses smaller ones and stops mapping fresh pages.
        torch.empty(31 << 20, dtype=torch.uint8)
        # MKL, torch's default for fp32, leaves AVX-512 unused on AMD; on AVX2 it is the faster.
        wide = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
        onednn = wide and (native or not bf16)
        int8 = precision in ("auto", "int8") and has_int8(device)
        # On short tests, oneDNN's two bf16 products take half the time of torch's fused kernel.
        attention: Any = "plain" if onednn and bf16 else "fused"
        hardware = Hardware(device, dtype, 512, 2_048, onednn, int8=int8, attention=attention)
    log.info(
        "Computing on %s in %s%s",
        device if device.type != "cpu" else f"cpu ({torch.get_num_threads()} threads)",
        "fp32" if not bf16 else "bf16" if native else "emulated bf16, which is slower than fp32",
        ", with basic kernels" if basic else ", scoring in int8" if hardware.int8 else "",
    )
    return replace(hardware, compiled=kernels == "compiled" and not basic)
