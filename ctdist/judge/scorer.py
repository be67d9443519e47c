"""Judging without gradient: a frozen copy of the judge, fed a stream under a token budget."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ctdist.hardware import Hardware
from ctdist.judge.batch import Batch, under_budget
from ctdist.judge.model import Judge
from ctdist.judge.packed import Kernels, Step

_BATCHES_SORTED_TOGETHER = 64


class Scorer:
    """The judge's weights as they are now, in scoring precision and without dropout."""

    def __init__(self, judge: Judge, hardware: Hardware) -> None:
        self.hardware, self.vocabulary = hardware, judge.vocabulary
        # Seeding deepcopy's memo casts each weight once, and shares those that need no cast.
        memo = {
            id(weight): nn.Parameter(weight.detach().to(hardware.device, hardware.dtype), requires_grad=False)
            for weight in judge.classifier.parameters()
        }
        classifier = copy.deepcopy(judge.classifier, memo).to(hardware.device)
        kernels = Kernels(partial(_frozen_linear, hardware))
        if hardware.plain_attention:
            kernels = kernels._replace(attend=_plain_attention)
        self._judge = Judge(classifier, judge.tokenizer, kernels).eval()

    @torch.inference_mode()
    def log_odds(
        self, sentences: Iterable[Sequence[str]], advance: Callable[[int], object] | None = None
    ) -> np.ndarray:
        """Each normalised sentence's log odds of being grammatical. `advance` is told of progress."""
        results = [np.empty(0, np.float32)]
        for window in self._windows(sentences):
            order, outputs = [], []
            for group in under_budget([len(ids) for ids in window], self.hardware.scoring_tokens):
                order += group
                outputs.append(self._judge(Batch.of([window[i] for i in group], self.hardware.device)))
                if advance:
                    advance(len(group))
            results.append(torch.cat(outputs).cpu().numpy()[np.argsort(order)])
        return np.concatenate(results)

    def _windows(self, sentences: Iterable[Sequence[str]]) -> Iterator[list[list[int]]]:
        window, tokens = [], 0
        for ids in map(self.vocabulary.encode, sentences):
            window.append(ids)
            tokens += len(ids)
            if tokens >= _BATCHES_SORTED_TOGETHER * self.hardware.scoring_tokens:
                yield window
                window, tokens = [], 0
        if window:
            yield window


def _plain_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, _: float) -> Tensor:
    scores = (query @ key.mT).mul_(query.shape[-1] ** -0.5)
    if mask is not None:
        scores.masked_fill_(~mask, -torch.inf)
    return scores.softmax(-1) @ value


def _frozen_linear(hardware: Hardware, modules: list[nn.Linear], gelu: bool) -> Step:
    weight, bias = modules[0].weight.data, modules[0].bias.data
    if len(modules) > 1:
        weight = torch.cat([module.weight for module in modules])
        bias = torch.cat([module.bias for module in modules])
    if hardware.onednn:
        # The calls that torch.compile emits for a frozen linear layer, without its minutes of compiling.
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, hardware.scoring_tokens)
        activation, algorithm = ("gelu", "none") if gelu else ("none", "")
        return lambda rows: torch.ops.mkldnn._linear_pointwise(rows, weight, bias, activation, [], algorithm)

    def apply(rows: Tensor) -> Tensor:
        out = nn.functional.linear(rows, weight, bias)
        return torch.ops.aten.gelu_(out) if gelu else out

    return apply
