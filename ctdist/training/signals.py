"""Requests to stop. Training notes them, and stops where it can save."""

import signal
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

from torch.utils.data import DataLoader, Dataset

from ctdist.errors import Stopped

_REQUESTS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)

received = 0
"""The first signal that came, or 0."""


def _note(number: int, _: object) -> None:
    global received
    if number == received == signal.SIGINT:
        raise KeyboardInterrupt
    received = received or number


@contextmanager
def noted() -> Iterator[None]:
    global received
    received = 0
    previous = {number: signal.signal(number, _note) for number in _REQUESTS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def check(*_: object) -> None:
    """Gives up the step under way. With several ranks, call it inside `Ranks.each`, so that all do."""
    if received:
        raise Stopped(received)


def _ignore(_: int) -> None:
    for number in _REQUESTS:
        signal.signal(number, signal.SIG_IGN)


def load[T](dataset: Dataset[T], steps: range, workers: int) -> Generator[T]:
    """The steps' items, from workers that outlast a signal to the whole job: their death would end it."""
    # A fork server's workers would each import torch, and be sent a copy of the dataset.
    context = "fork" if workers and sys.platform == "linux" else None
    loader = DataLoader(
        dataset,
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        worker_init_fn=_ignore,
        multiprocessing_context=context,
    )
    items: Any = iter(loader)
    try:
        yield from items
    finally:
        if workers:
            # At exit, multiprocessing would send them SIGTERM and wait for ever.
            items._shutdown_workers()
