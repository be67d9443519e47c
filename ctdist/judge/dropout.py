"""Dropout. On a processor, torch's spends a tenth of a training step drawing one number for each value."""

import torch
from torch import Tensor


def dropout(values: Tensor, rate: float) -> Tensor:
    if not 0 < rate < 0.99 or not values.is_cpu or torch.compiler.is_compiling():
        return torch.nn.functional.dropout(values, rate)
    # Each draw serves four values.
    draws = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    kept = draws.view(torch.int16)[: values.numel()].view(values.shape) >= round(rate * 2**16) - 2**15
    return (values * kept.view(torch.uint8).to(values.dtype)).mul_(1 / (1 - rate))
