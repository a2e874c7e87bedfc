"""Adapts a user's Equinox module to the `Network` protocol."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import jax
import numpy as np
from jax.tree_util import register_dataclass

from tandem.errors import SettingError
from tandem.nn.compiled import bounded_jit
from tandem.nn.mlp import static_field
from tandem.ops.arrays import Array

type Module = Callable[..., Array]
"""Maps one example, without a batch axis, to one array."""
type ModuleBuilder = Callable[[tuple[Array, ...]], Module]


@register_dataclass
@dataclass(frozen=True)
class CustomNetwork:
    """A module's floating-point arrays, and a function that rebuilds the module from them."""

    weights: tuple[Array, ...]
    build_module: ModuleBuilder = static_field()

    @classmethod
    def create(
        cls,
        role: str,
        factory: Callable[[jax.Array], Module],
        rng: np.random.Generator,
        dtype: np.dtype,
    ) -> Self:
        """Build and validate a module.

        Args:
            role: The module's name in error messages, such as "actor".
            factory: Maps a JAX random key to the module.
            rng: Seeds that key.
            dtype: The type of the weights.
        """
        import equinox  # Deferred: most runs have no custom network.

        with jax.enable_x64(dtype == np.float64):
            module = factory(jax.random.key(rng.integers(2**31)))
            # Only floats are stored, so the other leaves use a fixed key, which loading repeats.
            floats, static = equinox.partition(factory(jax.random.key(0)), equinox.is_inexact_array)
        if not callable(module):
            raise SettingError(
                f"The {role} function returned {module!r}, which is not callable. Return a module."
            )
        unsupported = equinox.nn.StateIndex | equinox.nn.Dropout
        for leaf in jax.tree.leaves(module, lambda node: isinstance(node, unsupported)):
            if isinstance(leaf, unsupported) and not getattr(leaf, "inference", False):
                raise SettingError(
                    f"The {role} contains {type(leaf).__name__}. A module that keeps state between "
                    "calls (BatchNorm) or needs a random key (Dropout) is not supported. "
                    "Use LayerNorm or RMSNorm."
                )
        structure = jax.tree.structure(floats)
        weights = jax.tree.leaves(equinox.filter(module, equinox.is_inexact_array))
        return cls(
            tuple(np.asarray(weight, dtype) for weight in weights),
            lambda weights: equinox.combine(jax.tree.unflatten(structure, weights), static),
        )

    def infer_output_shape(self, role: str, batch: object) -> tuple[int, ...]:
        """Return the output shape for one example of the pytree `batch`. Errors name `role`."""
        with jax.enable_x64(jax.tree.leaves(batch)[0].dtype == np.float64):
            outputs = jax.eval_shape(partial(_apply_module, self.build_module), self.weights, batch)
        if not isinstance(outputs, jax.ShapeDtypeStruct):
            raise SettingError(
                f"Calling the {role} gives a {type(outputs).__name__}. Return one array."
            )
        return outputs.shape[1:]

    def __call__(self, batch: object) -> Array:
        """Apply the module to each example of the pytree `batch`, and return (batch, outputs)."""
        outputs: Array
        if isinstance(first_leaf := jax.tree.leaves(batch)[0], np.ndarray):
            with jax.enable_x64(first_leaf.dtype == np.float64):
                outputs = np.asarray(_apply_module(self.build_module, self.weights, batch))
        else:
            outputs = _apply_module(self.build_module, self.weights, batch)
        return outputs.reshape(outputs.shape[0], -1)


@partial(bounded_jit, static_argnums=0)
def _apply_module(build_module: ModuleBuilder, weights: tuple[Array, ...], batch: object) -> Array:
    return jax.vmap(build_module(weights))(batch)
