"""Judging without gradient: a frozen copy of the judge, fed a stream under a token budget."""

import copy
import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ctdist.corpus.normalize import normalize, spell
from ctdist.errors import InputError
from ctdist.hardware import Hardware, out_of_memory
from ctdist.judge import attention
from ctdist.judge.batch import Batch, send
from ctdist.judge.model import Judge
from ctdist.judge.packed import Kernels, Step, block_of, side_by_side

log = logging.getLogger(__name__)


# Few enough that a GPU still has passes queued while the next are built.
_TOKENS_SORTED_TOGETHER = 1 << 18
# A smaller pass would spend its time reading the weights.
_LEAST_TOKENS = 64


class Scorer:
    """A copy of the judge in scoring precision, without dropout, that makes no collective calls."""

    def __init__(self, judge: Judge, hardware: Hardware) -> None:
        if hardware.int8 and not judge.packed:
            log.info(
                "int8 is for BERT and RoBERTa, so this %s scores without it",
                judge.classifier.config.model_type,
            )
            hardware = replace(hardware, int8=False)
        self.hardware, self.vocabulary, self._tokenizer = hardware, judge.vocabulary, judge.tokenizer
        self._kind, self._budget = type(judge), hardware.scoring_tokens
        # Seeding deepcopy's memo copies the structure without the weights.
        memo = {id(weight): nn.Parameter(torch.empty(0), False) for weight in judge.classifier.parameters()}
        self._classifier = copy.deepcopy(judge.classifier, memo).to(hardware.device)
        self.load(judge.classifier.named_parameters())

    @torch.no_grad()
    def load(self, weights: Iterable[tuple[str, Tensor]]) -> None:
        """Takes on these weights. Those that need no cast are shared, and not copied."""
        hardware, own = self.hardware, dict(self._classifier.named_parameters())
        dtype = torch.float32 if hardware.int8 else hardware.dtype
        for name, weight in weights:
            own[name].data = weight.detach().to(hardware.device, dtype)
        if hardware.int8:
            from ctdist.judge.int8.kernels import CALIBRATION, KERNELS

            self._judge = self._kind(self._classifier, self._tokenizer, KERNELS).eval()
            self._score([self.vocabulary.encode(sentence.split()) for sentence in CALIBRATION])
        else:
            linear = partial(_frozen_linear, hardware)
            kernels = Kernels(linear, partial(block_of, linear), getattr(attention, hardware.attention))
            self._judge = self._kind(self._classifier, self._tokenizer, kernels).eval()

    def log_odds(
        self, sentences: Iterable[Sequence[str]], advance: Callable[[int], object] = lambda _: None
    ) -> np.ndarray:
        """Each normalised sentence's log odds of being grammatical. `advance` is told of progress."""
        results = [torch.empty(0, device=self.hardware.device)]
        for window in self._windows(sentences):
            groups, outputs = [], []
            with closing(self.passes(window, lambda _, output: output)) as passes:
                for group, output in passes:
                    groups.append(group)
                    outputs.append(output)
                    advance(len(output))
            order = send(np.argsort(np.concatenate(groups)), self.hardware.device)
            results.append(torch.cat(outputs)[order])
        # The only wait for a GPU.
        return torch.cat(results).cpu().numpy()

    def judge(self, sentences: Iterable[Sequence[str]]) -> np.ndarray:
        """As `log_odds`, from tokens as they were typed. Punctuation alone is read as it stands."""
        return self.log_odds(normalize(tokens).words or list(map(spell, tokens)) for tokens in sentences)

    def passes[T](
        self, sequences: list[list[int]], finish: Callable[[list[int], Tensor], T]
    ) -> Generator[tuple[list[int], T]]:
        """Each pass's indices, and what `finish` makes of them and the network's output."""

        def run(group: list[int]) -> tuple[list[int], T]:
            return group, finish(group, self._score([sequences[i] for i in group]))

        if sequences:
            with self.hardware.kernels(), self.hardware.streams() as spread:
                yield from spread(run, self._groups(list(map(len, sequences))))

    def _groups(self, sizes: list[int]) -> list[list[int]]:
        """Groups of about equal work, in a number that leaves no lane idle at the end."""
        lanes, total = self.hardware.lanes, sum(sizes)
        count = min(
            lanes * -(-total // (lanes * self._budget)), -(-total // min(_LEAST_TOKENS, self._budget))
        )
        order = np.argsort(sizes, kind="stable")
        cuts = np.searchsorted(np.cumsum(np.take(sizes, order)), np.arange(1, count) * total / count, "right")
        return [group.tolist() for group in np.split(order, cuts) if len(group)]

    @torch.inference_mode()
    def _score(self, sequences: list[list[int]]) -> Tensor:
        try:
            return self._judge(Batch.of(sequences, self.hardware.device))
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
        # Outside the handler, whose traceback holds the failed pass's tensors.
        if len(sequences) == 1:
            raise InputError(f"out of memory while scoring one sequence of {len(sequences[0])} tokens")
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
            if tokens >= _TOKENS_SORTED_TOGETHER:
                yield window
                window, tokens = [], 0
        if window:
            yield window


def _frozen_linear(hardware: Hardware, modules: list[nn.Linear], gelu: bool = False) -> Step:
    weight, bias = side_by_side(modules)
    if hardware.onednn:
        # The calls that torch.compile emits for a frozen linear layer, without its minutes of compiling.
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, hardware.scoring_tokens)
        activation, algorithm = ("gelu", "none") if gelu else ("none", "")
        return lambda rows: torch.ops.mkldnn._linear_pointwise(rows, weight, bias, activation, [], algorithm)
    if gelu and weight.is_cuda and weight.dtype == torch.bfloat16:
        # cuBLAS applies GELU's tanh form as it writes, which is closer than bf16 rounds.
        return lambda rows: torch._addmm_activation(bias, rows, weight.T, use_gelu=True)

    def apply(rows: Tensor) -> Tensor:
        out = nn.functional.linear(rows, weight, bias)
        return torch.ops.aten.gelu_(out) if gelu else out

    return apply
