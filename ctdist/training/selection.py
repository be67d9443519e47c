"""Choosing weights by perplexity on held-out text, and slowing down when it stops falling."""

import logging
import sys
from collections.abc import Callable

import torch
from torch import Tensor, nn

log = logging.getLogger(__name__)

HALVINGS = 5

_BEST = "best."


class Selection:
    def __init__(
        self, network: nn.Module, perplexity: Callable[[], float], every: int, trained: bool
    ) -> None:
        """All ranks must get one `perplexity`. A `trained` network competes with what it becomes."""
        self.network, self.perplexity, self.every, self.trained = network, perplexity, every, trained
        self.figures: dict[str, float] = {}
        self.state = {"halvings": torch.tensor(0)} | self._snapshot(sys.float_info.max)
        """All that a checkpoint must keep."""

    @property
    def share(self) -> float:
        """Of the scheduled rate. It is 0 once training should end."""
        halvings = int(self.state["halvings"])
        return 0.5**halvings if halvings < HALVINGS else 0.0

    def review(self, done: int, last: bool) -> None:
        self.figures = {}
        if (done % self.every and not last) or not (done or self.trained):
            return
        self.network.eval()
        self.figures["perplexity"] = value = self.perplexity()
        self.network.train()
        if better := value < float(self.state["perplexity"]):
            self.state |= self._snapshot(value)
        else:
            self.state["halvings"] = self.state["halvings"] + 1
        verdict = "the best so far" if better else "no better" + ": halving the rates" * (not last)
        log.info("Held-out perplexity after step %d is %.2f, %s", done, value, verdict)
        if not self.share:
            log.info("Stopping, after %d checks that found no gain", HALVINGS)

    def best(self, _: dict[str, Tensor]) -> dict[str, Tensor]:
        return {key.removeprefix(_BEST): value for key, value in self.state.items() if key.startswith(_BEST)}

    def _snapshot(self, value: float) -> dict[str, Tensor]:
        weights = {_BEST + name: w.to("cpu", copy=True) for name, w in self.network.state_dict().items()}
        return weights | {"perplexity": torch.tensor(value, dtype=torch.float64)}
