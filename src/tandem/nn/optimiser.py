"""Adam, SGD with momentum or a custom Optax optimiser, with hyperparameters as runtime inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import GetAttrKey, register_dataclass

from tandem.nn.compiled import bounded_jit
from tandem.nn.mlp import static_field
from tandem.ops.arrays import Array, Scalar

_CONSTANT_VALUES = {
    "beta2": (0.99, 0.999),
    "epsilon": (1e-8, 1e-5),
    "max_norm": (0.5, 1.0, 2.0, 5.0),
    "l2_penalty": (2e-5, 1e-4),
    "weight_decay": (0.03,),
}
"""The values of the defaults and presets, which are compiled as constants, as is zero.

Every other value is a runtime input. That can change which products the compiler fuses into
multiply-adds, and so the last bit of an update, which these values must reproduce exactly.
"""


@dataclass(frozen=True)
class OptimiserConfig:
    """The choice of optimiser and its hyperparameters, except for the learning rate.

    It compares by value, unlike an Optax transformation, so equal runs share compiled programs.

    Attributes:
        beta2: Decay rate of Adam's second moment.
        epsilon: Added to the denominator of Adam's update.
        max_norm: The gradient's global norm is clipped to this. 0 disables clipping.
        custom_optimiser: Replaces Adam and ignores the learning rate.
        encoder_optimiser: A custom optimiser for the weights under the `encoder` attribute.
        momentum: If not None, SGD with this momentum replaces Adam.
        l2_penalty: Coefficient of the weights that are added to the gradient.
        weight_decay: AdamW's decoupled weight decay.
    """

    beta2: float = 0.999
    epsilon: float = 1e-8
    max_norm: float = 0.0
    custom_optimiser: optax.GradientTransformation | None = None
    encoder_optimiser: optax.GradientTransformation | None = None
    momentum: float | None = None
    l2_penalty: float = 0.0
    weight_decay: float = 0.0

    def build_transformation(
        self, learning_rate: Scalar, overrides: Mapping[str, Scalar]
    ) -> optax.GradientTransformation:
        """Chain the enabled stages, whose nesting determines the stored keys of the state.

        Args:
            learning_rate: The step size of the built-in optimisers.
            overrides: Replaces the values of non-zero hyperparameters, by field name.
        """
        values = {name: overrides.get(name, getattr(self, name)) for name in _CONSTANT_VALUES}
        adam_options = {"b2": values["beta2"], "eps": values["epsilon"]}
        if self.custom_optimiser:
            chain = self.custom_optimiser
        elif self.momentum is not None:
            chain = optax.sgd(learning_rate, self.momentum)
        elif self.weight_decay:
            decay_options = {"weight_decay": values["weight_decay"], "mask": _build_decay_mask}
            chain = optax.adamw(learning_rate, **adam_options, **decay_options)
        else:
            chain = optax.adam(learning_rate, **adam_options)
        if self.encoder_optimiser:
            partitions = {"encoder": self.encoder_optimiser, "rest": chain}
            chain = optax.partition(partitions, _label_encoder_weights)
        if self.l2_penalty:
            chain = optax.chain(optax.add_decayed_weights(values["l2_penalty"]), chain)
        if self.max_norm:
            chain = optax.chain(optax.clip_by_global_norm(values["max_norm"]), chain)
        return chain


def _build_decay_mask(weights: optax.Params) -> optax.Params:
    """Exempt `log_std` from weight decay, which would increase the exploration noise."""
    return jax.tree.map_with_path(lambda path, _: GetAttrKey("log_std") not in path, weights)


def _label_encoder_weights(weights: optax.Params) -> optax.Params:
    return jax.tree.map_with_path(
        lambda path, _: "encoder" if path[0] == GetAttrKey("encoder") else "rest", weights
    )


def _init_state(config: OptimiserConfig, weights: object) -> optax.OptState:
    return config.build_transformation(0.0, {}).init(weights)


_init_state_compiled = bounded_jit(_init_state, static_argnums=0)


@register_dataclass
@dataclass(frozen=True)
class Optimiser:
    """An optimiser as a pytree. Changing a hyperparameter's value does not recompile its step."""

    state: optax.OptState
    hyperparameters: dict[str, Array]
    """The runtime inputs, each of shape (). A field of this name is not stored."""
    config: OptimiserConfig = static_field()
    """Has a fixed placeholder for each of `hyperparameters`."""

    @classmethod
    def create(cls, weights: object, config: OptimiserConfig) -> Self:
        """Initialise the optimiser that `config` describes for the pytree `weights`."""
        dtype = jnp.result_type(float, *jax.tree.leaves(weights))
        hyperparameters: dict[str, Array] = {
            name: np.asarray(value, dtype)
            for name, constants in _CONSTANT_VALUES.items()
            if (value := getattr(config, name)) and value not in constants
        }
        config = replace(config, **dict.fromkeys(hyperparameters, 1.0))  # type: ignore[arg-type]
        if config.custom_optimiser or config.encoder_optimiser:
            return cls(_init_state_compiled(config, weights), hyperparameters, config)
        # The built-in optimisers start from zeros, which need no compilation.
        shapes = jax.eval_shape(partial(_init_state, config), weights)
        state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return cls(state, hyperparameters, config)

    def step[Weights](
        self,
        weights: Weights,
        gradient: Weights,
        learning_rate: Scalar,
        factor: Scalar | None = None,
    ) -> tuple[Weights, Self]:
        """Apply one update, and return the new weights and the new optimiser.

        Args:
            weights: The pytree to update.
            gradient: The loss gradient, with the structure of `weights`.
            learning_rate: The step size of the built-in optimisers.
            factor: Scales the update, including that of a custom optimiser.
        """
        transformation = self.config.build_transformation(learning_rate, self.hyperparameters)
        updates, state = transformation.update(gradient, self.state, weights)
        if factor is not None:
            updates = optax.tree.scale(factor, updates)
        return optax.apply_updates(weights, updates), replace(self, state=state)
