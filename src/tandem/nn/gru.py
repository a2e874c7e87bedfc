"""A gated recurrent unit (Cho et al. 2014)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import jax
import numpy as np
from jax.tree_util import register_dataclass
from numpy.typing import DTypeLike

from tandem.nn.mlp import MLP
from tandem.ops.arrays import Array, get_namespace


@register_dataclass
@dataclass(frozen=True)
class GRU:
    """Both linear layers output the candidate, the reset gate and the update gate, in order."""

    from_input: MLP
    from_state: MLP

    @classmethod
    def create(cls, input_size: int, size: int, rng: np.random.Generator, dtype: DTypeLike) -> Self:
        """Initialise a GRU with `input_size` input features and a state of width `size`."""
        return cls(*(MLP.create((width, 3 * size), rng, dtype) for width in (input_size, size)))

    def __call__(self, sequences: Array) -> Array:
        """Return the state, (batch, size), after `sequences`, (batch, time, inputs), from zero."""
        xp, size = get_namespace(sequences), len(self.from_state.weights[0])

        def update_state(state: Array, inputs: Array) -> Array:
            recurrent = self.from_state(state)
            gates = 0.5 + 0.5 * xp.tanh((inputs[:, size:] + recurrent[:, size:]) / 2)  # Sigmoid.
            candidate = xp.tanh(inputs[:, :size] + gates[:, :size] * recurrent[:, :size])
            return candidate + gates[:, size:] * (state - candidate)

        initial_state = xp.zeros((sequences.shape[0], size), sequences.dtype)
        projected = self.from_input(sequences.reshape(-1, sequences.shape[-1]))
        time_major = projected.reshape(*sequences.shape[:2], -1).swapaxes(0, 1)
        return _fold_sequence(update_state, initial_state, time_major)


def _fold_sequence(update: Callable[[Array, Array], Array], state: Array, sequence: Array) -> Array:
    """Reduce over the first axis of `sequence`, without unrolling it in a compiled program."""
    if isinstance(sequence, np.ndarray):
        return reduce(update, sequence, state)
    return jax.lax.scan(lambda state, item: (update(state, item), None), state, sequence)[0]
