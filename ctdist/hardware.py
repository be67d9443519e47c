"""The one place that picks precision, kernels and batch sizes from what the machine has."""

import logging
from dataclasses import dataclass

import torch

from ctdist.options import Precision

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    onednn: bool
    """Whether scoring calls oneDNN with weights packed ahead of time."""
    scoring_tokens: int
    """Tokens in one scoring pass."""
    training_tokens: int
    """Tokens in one forward and backward pass."""
    loader_workers: int

    @property
    def plain_attention(self) -> bool:
        """On short tests, oneDNN's two bf16 products take half the time of torch's fused kernel."""
        return self.onednn and self.dtype == torch.bfloat16

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 is native. torch's own checks count emulation, which is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def choose(precision: Precision = "auto", device: torch.device | None = None) -> Hardware:
    device = device or torch.device("cuda" if torch.cuda.is_available() else "cpu")
    native = has_bf16(device)
    bf16 = precision == "bf16" or (precision == "auto" and native)
    dtype = torch.bfloat16 if bf16 else torch.float32
    if device.type == "cuda":
        hardware = Hardware(device, dtype, False, 32_768, 4_096, 2)
    else:
        # MKL, torch's default for fp32, leaves AVX-512 unused on AMD; on AVX2 it is the faster.
        wide = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
        hardware = Hardware(device, dtype, wide and (native or not bf16), 2_048, 2_048, 1)
    log.info(
        "Computing on %s in %s%s",
        f"cpu ({torch.get_num_threads()} threads)" if device.type == "cpu" else device,
        "fp32" if not bf16 else "bf16" if native else "emulated bf16, which is slower than fp32",
        ", scoring through oneDNN" if hardware.onednn else "",
    )
    return hardware
