"""Numeric conversions that reject or preserve what a plain cast would change."""

from decimal import Decimal
from numbers import Real

import numpy as np


def parse_real_array(value: object) -> np.ndarray:
    """Return `value` as a boolean, integer or floating-point array, without narrowing it.

    Raises:
        TypeError: It holds complex numbers, strings, dates, masked entries or other objects.
        ValueError: It is ragged.
        OverflowError: It holds an integer outside the range of float64.
    """
    array = np.asarray(value)
    if array is not value and _has_masked_entries(value, array.ndim):
        raise TypeError("the array has masked entries")
    if array.dtype.kind in "fiub":
        return array
    if np.can_cast(array.dtype, np.float64) or (
        array.dtype.kind == "O"
        and all(isinstance(item, Real | Decimal | np.bool_) for item in array.flat)
    ):
        return array.astype(np.float64)
    raise TypeError(f"dtype {array.dtype} is not real")


def _has_masked_entries(value: object, ndim: int) -> bool:
    """`np.asarray` exposes the data under a mask. A masked scalar becomes NaN instead."""
    if isinstance(value, list | tuple):
        return ndim > 1 and any(_has_masked_entries(item, ndim - 1) for item in value)
    return isinstance(value, np.ndarray) and np.ma.is_masked(value)


def subtract_offset(values: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Return `values - offset` in float64. Integers are subtracted before they are rounded."""
    difference = values.astype(np.float64) - offset
    if values.dtype.kind in "iu" and offset.dtype.kind in "iu":
        # Modular int64 subtraction is exact wherever the difference itself fits.
        exact = np.subtract(values.astype(np.int64), offset.astype(np.int64))
        return np.where(abs(difference) < 2.0**62, exact, difference)
    return np.asarray(difference)
