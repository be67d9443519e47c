"""This process's place on its machine."""

import atexit
import gc
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


def cores() -> int:
    """The cores that this process may use, which under Slurm are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def die_with(parent: int) -> None:
    """Ends this process when its parent ends, even by SIGKILL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def lasting() -> Iterator[None]:
    """For making millions of objects that a command keeps. Looking for cycles would double its time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        # Triton's bindings print a page of leaks if their objects outlive the interpreter.
        atexit.register(gc.unfreeze)
