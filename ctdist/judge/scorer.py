"""Judging without gradient: a frozen copy of the judge, fed a stream under a token budget."""

import copy
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ctdist.errors import InputError
from ctdist.hardware import Hardware, out_of_memory
from ctdist.judge.batch import Batch, under_budget
from ctdist.judge.model import Judge
from ctdist.judge.packed import Kernels, Step

log = logging.getLogger(__name__)

_BATCHES_SORTED_TOGETHER = 64


class Scorer:
    """A copy of the judge in scoring precision, without dropout, that makes no collective calls."""

    def __init__(self, judge: Judge, hardware: Hardware) -> None:
        self.hardware, self.vocabulary, self._tokenizer = hardware, judge.vocabulary, judge.tokenizer
        self._budget = hardware.scoring_tokens
        # Seeding deepcopy's memo copies the structure without the weights.
        memo = {id(weight): nn.Parameter(torch.empty(0), False) for weight in judge.classifier.parameters()}
        self._classifier = copy.deepcopy(judge.classifier, memo).to(hardware.device)
        self.load(judge.classifier.named_parameters())

    def load(self, weights: Iterable[tuple[str, Tensor]]) -> None:
        """Takes on these weights. Those that need no cast are shared, and not copied."""
        hardware, own = self.hardware, dict(self._classifier.named_parameters())
        for name, weight in weights:
            own[name].data = weight.detach().to(hardware.device, hardware.dtype)
        kernels = Kernels(partial(_frozen_linear, hardware))
        if hardware.plain_attention:
            kernels = kernels._replace(attend=_plain_attention)
        self._judge = Judge(self._classifier, self._tokenizer, kernels).eval()

    @torch.inference_mode()
    def log_odds(
        self, sentences: Iterable[Sequence[str]], advance: Callable[[int], object] = lambda _: None
    ) -> np.ndarray:
        """Each normalised sentence's log odds of being grammatical. `advance` is told of progress."""
        results = [np.empty(0, np.float32)]
        with self.hardware.kernels():
            for window in self._windows(sentences):
                order, outputs = [], []
                for group in under_budget([len(ids) for ids in window], self._budget):
                    order += group
                    outputs.append(self._score([window[i] for i in group]))
                    advance(len(group))
                results.append(torch.cat(outputs).cpu().numpy()[np.argsort(order)])
        return np.concatenate(results)

    def _score(self, sequences: list[list[int]]) -> Tensor:
        try:
            return self._judge(Batch.of(sequences, self.hardware.device))
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
        # Outside the handler, whose traceback holds the failed pass's tensors.
        if len(sequences) == 1:
            raise InputError(f"out of memory while scoring one test of {len(sequences[0])} tokens")
        if (half := sum(map(len, sequences)) // 2) < self._budget:
            self._budget = half
            log.warning("Out of memory: going on with scoring passes of %d tokens", half)
        middle = len(sequences) // 2
        return torch.cat([self._score(sequences[:middle]), self._score(sequences[middle:])])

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
