"""Conversion between pytrees and arrays that are keyed by their paths.

Leaves under an attribute named `hyperparameters` derive from the settings, and are not stored.
"""

from typing import TYPE_CHECKING

import numpy as np

from tandem.storage.files import Arrays

if TYPE_CHECKING:
    from jax.tree_util import KeyPath


class MismatchError(ValueError):
    """Stored arrays do not match the pytree that they are to fill."""


def flatten_tree(tree: object) -> Arrays:
    """Return the leaves of `tree` as NumPy arrays, keyed by their dotted paths."""
    import jax  # Deferred: solving with a branching rule reads files without JAX.

    leaves = jax.tree.leaves_with_path(tree)
    return {key: np.asarray(leaf) for path, leaf in leaves if (key := _get_key(path)) is not None}


def unflatten_tree[Tree](template: Tree, arrays: Arrays) -> Tree:
    """Invert `flatten_tree`, given a `template` with the same structure, shapes and dtypes."""
    import jax

    def get_array(path: KeyPath, leaf: np.ndarray) -> np.ndarray:
        if (key := _get_key(path)) is None:
            return leaf
        actual, expected = arrays.get(key), np.asarray(leaf)
        if actual is None or (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            raise MismatchError(f"{key} is missing, or has another shape or type")
        return actual

    return jax.tree.map_with_path(get_array, template)


def _get_key(path: KeyPath) -> str | None:
    from jax.tree_util import GetAttrKey, keystr

    if GetAttrKey("hyperparameters") in path:
        return None
    return keystr(path, simple=True, separator=".")
