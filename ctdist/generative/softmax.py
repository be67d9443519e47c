"""The log probability of each state's next word. Over 10,000 words, this is half of a step."""

from functools import reduce
from typing import Any

import torch
from torch import Tensor

# A larger block would come from fresh pages on a processor, which cost as much as the softmax.
_PROCESSOR_BYTES = 24 << 20


def log_chances(states: Tensor, layer: torch.nn.Linear, words: Tensor) -> Tensor:
    return _LogChances.apply(states, layer.weight.to(states.dtype), layer.bias.to(states.dtype), words)


class _LogChances(torch.autograd.Function):
    """Autograd would fill three more tables of states by words, where the probabilities serve as they are."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor, words: Tensor) -> Tensor:
        ctx.rows = max(1, _PROCESSOR_BYTES // bias.nbytes) if states.is_cpu else len(states)
        chosen, excesses = [], []
        for some, wanted in zip(states.split(ctx.rows), words.split(ctx.rows), strict=True):
            chances = torch.addmm(bias, some, weight.T)
            torch.softmax(chances, 1, out=chances)
            places = torch.arange(len(some), device=some.device), wanted
            chosen.append(chances[places].float())
            if ctx.needs_input_grad[0]:
                excesses.append(chances.index_put_(places, (chosen[-1] - 1).to(chances)))
        ctx.save_for_backward(states, weight, *excesses)
        return torch.cat(chosen).clamp_min_(torch.finfo(torch.float32).tiny).log_()

    @staticmethod
    def backward(ctx: Any, pulls: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        states, weight, *excesses = ctx.saved_tensors
        pulls = -pulls[:, None].to(states)
        # The bias is the weight of an input that is always 1.
        inputs = torch.cat([states * pulls, pulls], 1).split(ctx.rows)
        slopes = reduce(Tensor.add_, map(torch.mm, (excess.T for excess in excesses), inputs))
        below = torch.cat([excess @ weight for excess in excesses]) * pulls
        return below, slopes[:, :-1], slopes[:, -1], None
