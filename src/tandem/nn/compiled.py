"""Just-in-time compilation with a bounded cache, and the JAX configuration for inference."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import update_wrapper, wraps
from typing import Any
from weakref import WeakSet

import jax
import numpy as np

# The lighter LLVM passes compile 25% faster, and the programs run at the same speed.
COMPILER_OPTIONS = {"xla_backend_optimization_level": 1}

MAX_CACHED_PROGRAMS = 40
"""A training update holds about 200 memory mappings, and Linux allows 65,530 by default."""


class _BoundedJit[**P, R]:
    """A jitted function whose compiled programs can be released."""

    def __init__(self, function: Callable[P, R], jit_options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self._function, self._jit_options = function, jit_options
        self.release_programs()

    def release_programs(self) -> None:
        """Replace the jitted function. A call that is running in another thread is unaffected."""

        # JAX's caches hold weak references to this wrapper, so its programs are freed with it.
        @wraps(self._function)
        def count_trace(*args: P.args, **kwargs: P.kwargs) -> R:
            self.trace_count += 1
            return self._function(*args, **kwargs)

        self.trace_count = 0
        self._jitted = jax.jit(count_trace, **self._jit_options)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._jitted(*args, **kwargs)


_bounded_functions: WeakSet[_BoundedJit] = WeakSet()


def bounded_jit[**P, R](function: Callable[P, R], **jit_options: Any) -> Callable[P, R]:
    """Like `jax.jit`, but `release_stale_programs` can free the compiled programs.

    Args:
        function: The function to compile. The result does not bind as a method.
        **jit_options: Keyword arguments of `jax.jit`, such as `compiler_options`.
    """
    bounded = _BoundedJit(function, jit_options)
    _bounded_functions.add(bounded)
    return bounded


def count_cached_programs() -> int:
    """Return the number of programs traced through `bounded_jit` since the last release."""
    return sum(function.trace_count for function in list(_bounded_functions))


def release_stale_programs() -> None:
    """Free all of `bounded_jit`'s programs if there are more than `MAX_CACHED_PROGRAMS`.

    Call it between runs, so that a run never recompiles. The caller's own JAX caches are kept.
    """
    if count_cached_programs() > MAX_CACHED_PROGRAMS:
        for function in list(_bounded_functions):
            function.release_programs()
        gc.collect()


@contextmanager
def configure_inference(dtype: np.dtype) -> Iterator[None]:
    """Run JAX on the CPU in precision `dtype`, regardless of the caller's JAX configuration."""
    with (
        jax.enable_x64(dtype == np.float64),
        jax.numpy_rank_promotion("allow"),
        jax.default_device("cpu"),
    ):
        yield
