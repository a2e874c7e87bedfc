"""Helpers for tests of array functions."""

import jax
import numpy as np

from support import load_reference


def call_jitted(function, *arguments):
    """Call `function` as one program, which compiles faster than one operation at a time."""
    return jax.tree.map(np.asarray, jax.jit(function)(*arguments))


def load_reference_case(file_name, case_name):
    """Return a reference case's inputs and expected outputs. Numeric lists become arrays."""

    def convert_value(value):
        is_numeric_list = isinstance(value, list) and not isinstance(value[0], dict)
        return np.array(value) if is_numeric_list else value

    case = load_reference(file_name)[case_name]
    return [
        {key: convert_value(value) for key, value in case[section].items()}
        for section in ("inputs", "expected")
    ]
