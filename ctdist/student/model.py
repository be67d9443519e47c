"""Span scores from a frozen encoder's view of the words at each span's edges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ctdist.charts.scores import pair_scores
from ctdist.judge.batch import send
from ctdist.judge.dropout import dropout
from ctdist.judge.scorer import Scorer
from ctdist.parsing.units import Units

_WIDTH = 64
# Induced trees are noisy, and a head that cannot memorise them learns what they have in common.
_DROPOUT = 0.5


@dataclass(frozen=True)
class Reading:
    rows: Tensor  # [words + 2, hidden]: the sentence's start, each word's mean state, and its end
    units: Units


def read[T](
    encoder: Scorer, sentences: Sequence[list[str]], finish: Callable[[list[Reading]], Sequence[T]]
) -> list[T]:
    """What `finish` makes of each normalised sentence. It gets a pass at a time, on that pass's core."""
    encoded = list(map(encoder.vocabulary.encode_by_word, sentences))

    def pool(group: list[int], states: Tensor) -> Sequence[T]:
        sizes = [len(sentences[i]) + 2 for i in group]
        offsets = np.cumsum([0, *sizes])
        owners = np.concatenate([encoded[i][1] + offsets[k] for k, i in enumerate(group)])
        # A word may have no tokens, if the tokenizer drops its characters.
        counts = np.bincount(owners, minlength=offsets[-1]).clip(1).astype(np.float32)
        rows = torch.zeros(len(counts), states.shape[1], device=states.device)
        rows.index_add_(0, send(owners, rows.device), states.float()).div_(send(counts, rows.device)[:, None])
        return finish(
            [Reading(own, Units.of(sentences[i])) for i, own in zip(group, rows.split(sizes), strict=True)]
        )

    results: dict[int, T] = {}
    for group, found in encoder.passes([ids for ids, _ in encoded], pool):
        results.update(zip(group, found, strict=True))
    return [results[i] for i in range(len(sentences))]


class Head(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.edges, self.score = nn.Linear(hidden, 4 * _WIDTH), nn.Linear(_WIDTH, 1, bias=False)
        self.register_buffer("centre", torch.zeros(hidden))
        self.register_buffer("spread", torch.ones(hidden))

    def standardize(self, readings: Sequence[Reading]) -> None:
        """An encoder has a few states far larger than the rest, which would drown them."""
        rows = torch.cat([reading.rows[1:-1] for reading in readings])
        self.centre.copy_(rows.mean(0))
        self.spread.copy_(rows.std(0, correction=0).clamp_min(1e-3))

    def wrap_layers(self, wrap: Callable[[nn.Module, Any], Any]) -> None:
        """Too small to shard by layer."""

    def forward(self, readings: Sequence[Reading]) -> Tensor:
        """Each sentence's [units + 1, units + 1] scores, flattened and laid end to end."""
        rows = (torch.cat([reading.rows for reading in readings]) - self.centre) / self.spread
        before, first, last, after = self.edges(dropout(rows, _DROPOUT * self.training)).chunk(4, 1)
        # Row i of these belongs to the gap after row i.
        opening, closing = before[:-1] + first[1:], last[:-1] + after[1:]
        offsets = np.cumsum([0, *(len(reading.rows) for reading in readings)])
        edges = [np.stack([r.units.starts, r.units.ends]) + offsets[i] for i, r in enumerate(readings)]
        starts, ends = send(np.concatenate(edges, 1), rows.device)
        sizes = [len(reading.units) + 1 for reading in readings]
        # Under ZeRO-3 each call of a module is an exchange, so ranks must not make one for each sentence.
        weights = self.score(torch.eye(_WIDTH, device=rows.device))
        return pair_scores(opening[starts], closing[ends], sizes, lambda hidden: hidden @ weights)
