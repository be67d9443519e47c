"""Compiling a loop with Numba, the same way everywhere."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles at the first call, assuming finite numbers, and keeps the code for later processes.

    Kept code is renewed only when its own file changes, so it must not read another module's values.
    """
    dispatcher = numba.njit(nogil=True, fastmath=True, error_model="numpy")(function)
    # A read-only container has nowhere to keep it.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher
