"""Sequences of token ids, laid end to end with no padding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor


def send(array: np.ndarray, device: torch.device) -> Tensor:
    """From pinned memory, a copy to a GPU joins its queue, and the host runs ahead."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


@dataclass(frozen=True)
class Batch:
    ids: Tensor  # [tokens]
    positions: Tensor  # [tokens], from 0 in each sequence
    edges: Tensor  # [sequences + 1] in int32, where each first token lies, and then the end
    slots: Tensor  # [tokens], where each token lies in a padded [sequences * longest] layout
    mask: Tensor  # [sequences, longest], true at tokens

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]], device: torch.device) -> Batch:
        return cls(*(send(array, device) for array in cls.arrays(sequences)))

    @staticmethod
    def arrays(sequences: Sequence[Sequence[int]]) -> tuple[np.ndarray, ...]:
        lengths = np.fromiter(map(len, sequences), np.int64)
        ids = np.fromiter(chain.from_iterable(sequences), np.int64)
        mask = np.arange(lengths.max()) < lengths[:, None]
        slots = np.flatnonzero(mask)
        edges = np.cumsum(np.append(0, lengths), dtype=np.int32)
        return ids, slots % mask.shape[1], edges, slots, mask

    @property
    def ragged(self) -> bool:
        return self.mask.numel() > len(self.ids)

    def pad(self, rows: Tensor, value: int = 0) -> Tensor:
        """[tokens, ...] to [sequences, longest, ...]; free when the lengths are equal."""
        if self.ragged:
            rows = rows.new_full((self.mask.numel(), *rows.shape[1:]), value).index_copy_(0, self.slots, rows)
        return rows.unflatten(0, self.mask.shape)

    def unpad(self, padded: Tensor) -> Tensor:
        rows = padded.flatten(0, 1)
        return rows.index_select(0, self.slots) if self.ragged else rows


def under_budget(sizes: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Indices in groups of similar size, each within the budget unless it has one member."""
    group: list[int] = []
    total = 0
    for index in sorted(range(len(sizes)), key=sizes.__getitem__):
        if group and total + sizes[index] > budget:
            yield group
            group, total = [], 0
        group.append(index)
        total += sizes[index]
    if group:
        yield group
