"""The value targets. Arrays have a leading axis of steps, and then one of sequences."""

import jax
import jax.numpy as jnp

from tandem.nn.world_model import WorldModel
from tandem.ops.arrays import Array, Scalar
from tandem.replay.buffer import Sequences


def flatten_steps(array: Array) -> jax.Array:
    """Reshape `array` from (steps, batch, ...) to (steps * batch, ...)."""
    return jax.lax.collapse(jnp.asarray(array), 0, 2)


def compute_td_values(target: WorldModel, steps: Sequences, count: int, n_step: int) -> Array:
    """Return `n_step` returns of shape (count, batch), for the first `count` of `steps`."""
    observations = flatten_steps(steps.observation[n_step : n_step + count])
    features = target.trunk(target.encode_observations(observations))
    values = target.predict_value(features).reshape(count, -1)
    for offset in reversed(range(n_step)):
        rows = slice(offset, offset + count)
        discounted = target.output_spec.gamma * jnp.where(steps.terminated[rows], 0, values)
        values = jnp.where(steps.valid_mask[rows], steps.reward[rows] + discounted, values)
    return values


def compute_imagined_values(target: WorldModel, observations: Array, step_count: int) -> Array:
    """Return the returns of greedy rollouts of `step_count` steps in the `target` model.

    `observations` has shape (steps, batch, ...), and the result (steps, batch).
    """
    rows = flatten_steps(observations)
    state = target.init_state(target.encode_observations(rows))
    total_reward: Scalar = 0.0
    total_discount: Scalar = 1.0
    for step in range(step_count):
        action = target.get_greedy_action(target.trunk(state.latent), None if step else rows)
        reward, discount, state = target.step(state, action)
        total_reward = total_reward + total_discount * reward
        total_discount = total_discount * discount
    values = total_reward + total_discount * target.predict_value(target.trunk(state.latent))
    return values.reshape(observations.shape[:2])
