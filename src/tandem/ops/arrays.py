"""Array types and helpers that let one formula run in NumPy (acting) and in JAX (learning).

This module does not import JAX at run time, because environment workers do not need it.
"""

from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import jax

type Array = np.ndarray | jax.Array
"""A NumPy array, or a JAX array or tracer."""

type Scalar = float | Array
"""A Python float or an array of shape (). Inside `jax.jit` it may be a tracer."""


def get_namespace(array: Array) -> ModuleType:
    """Return `numpy` or `jax.numpy`, whichever `array` belongs to."""
    return np if type(array) is np.ndarray else array.__array_namespace__()


def clip[A: Array](array: A, low: Scalar, high: Scalar) -> A:
    """Clip `array` to [`low`, `high`]. Several times faster than `numpy.clip` on small arrays."""
    xp = get_namespace(array)
    return xp.minimum(xp.maximum(array, low), high)


def all_finite(array: np.ndarray) -> bool:
    """Return whether `array` has no NaN or infinity. Twice as fast as `all` on small arrays."""
    return np.count_nonzero(np.isfinite(array)) == array.size
