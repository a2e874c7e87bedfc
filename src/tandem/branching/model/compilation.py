"""Numba compilation with an optional disk cache."""

from collections.abc import Callable
from contextlib import suppress

import numba


def compile_cached[Function: Callable[..., object]](function: Function) -> Function:
    """Decorate `function` with `numba.njit`, and cache its machine code if that is possible."""
    dispatcher = numba.njit(error_model="numpy")(function)
    with suppress(RuntimeError):  # Numba found no writable cache directory.
        dispatcher.enable_caching()
    return dispatcher
