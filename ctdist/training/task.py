"""What a stage gives the training loop."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ctdist.training.selection import Selection

Weights = Callable[[], Iterable[tuple[str, Tensor]]]
"""The network's whole weights as they are now. Where they are sharded, every rank must ask."""


class Loss(Protocol):
    """A term of a step's loss, which is the sum of all ranks' terms."""

    @property
    def tokens(self) -> int: ...

    def split(self, tokens: int) -> Sequence[Loss]:
        """Terms that sum to this one, each within the budget if it can be. An empty one has none."""

    def __call__(self, model: nn.Module, device: torch.device, /) -> Tensor: ...


class Replayable(Loss, Protocol):
    """A loss that is a fixed function of some arrays."""

    def arrays(self) -> Sequence[np.ndarray]:
        """They are filled out, so that few different shapes occur."""

    @staticmethod
    def of(model: nn.Module, *tensors: Tensor) -> Tensor: ...


Work = Callable[[range, Weights], Generator[Loss]]


@dataclass(frozen=True)
class Group:
    """Weights with a rule of their own, whose gradient is clipped as one."""

    rates: Mapping[nn.Parameter, float]
    """As multiples of the loop's rate."""
    clip: float
    sgd: bool = False


@dataclass(frozen=True)
class Task:
    name: str
    model: nn.Module
    """What losses are given. Its `wrap_layers` lets FSDP2 gather one layer at a time."""
    network: nn.Module
    """The part of the model that holds its weights, under the names that they are exported by."""
    files: Mapping[str, bytes]
    """The rest of an exported model's folder."""
    steps: int
    sentences: Callable[[int], int]
    """How many sentences a step holds, over all ranks."""
    work: Work
    """This rank's term for each of the steps. Each is asked for only after the update before it."""
    idle: Loss
    """A term that is 0 but reaches every weight, for a rank that must join an exchange with no work."""
    figures: Callable[[], dict[str, float]] = dict
    """The stage's own metrics for the step just taken."""
    adjust: Callable[[dict[str, Tensor]], dict[str, Tensor]] = dict
    """From the last checkpoint's weights to the exported model's."""
    groups: Sequence[Group] = ()
    """In place of plain Adam. Such a model is never sharded, so it must be small."""
    selection: Selection | None = None
    """Chooses the exported weights. It reads the network, and so needs `groups`."""
    replayable: bool = False
    """Whether its losses are `Replayable`, and its model never waits for the device."""
