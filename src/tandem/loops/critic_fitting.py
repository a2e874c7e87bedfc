"""The critics' regression, which off-policy algorithms share. They differ in its target."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from tandem.loops.learner import TD_ERRORS, Metrics
from tandem.loops.scalars import is_enabled
from tandem.nn.critics import Critics, aggregate_q_values
from tandem.nn.optimiser import Optimiser
from tandem.ops.arrays import Array, Scalar
from tandem.replay.buffer import Batch


class CriticState(NamedTuple):
    critics: Critics
    targets: Critics
    optimiser: Optimiser
    updates: Array


def bootstrap_target(
    targets: Critics, batch: Batch, next_action: Array, pessimism: Scalar
) -> Array:
    """Return the TD target, of shape (batch,), for `next_action` of shape (batch, action_size).

    Args:
        targets: The target networks.
        batch: The n-step transitions.
        next_action: The action in `batch.next_observation`.
        pessimism: 0 uses the mean of the target networks, and 1 their minimum.
    """
    value = aggregate_q_values(targets(batch.next_observation, next_action), pessimism)
    return batch.reward + batch.discount * value


def compute_critic_loss(critics: Critics, batch: Batch, target: Array) -> tuple[Array, Metrics]:
    """Return the sum of the `critics`' weighted losses on `batch`, and metrics with TD errors.

    Each loss is a squared error, or a cross-entropy over bins, to `target` of shape (batch,).
    """
    outputs = critics.compute_outputs(batch.observation, batch.action)
    errors = critics.codec.decode(outputs) - target[None]
    losses = (batch.weight[None] * critics.codec.compute_loss(outputs, target[None])).mean(1)
    metrics: Metrics = {f"critic_{i}_loss": loss for i, loss in enumerate(losses, start=1)}
    return losses.sum(), metrics | {TD_ERRORS: jnp.abs(errors).mean(0)}


def fit_critics(
    state: CriticState,
    batch: Batch,
    target: Array,
    learning_rate: Scalar,
    tau: Scalar,
    l2_penalty: Scalar = 0.0,
) -> tuple[CriticState, Metrics]:
    """Take one gradient step towards `target`, and update the target networks.

    Args:
        state: The critics before the step.
        batch: The n-step transitions.
        target: The TD target, of shape (batch,).
        learning_rate: The step size.
        tau: The Polyak coefficient.
        l2_penalty: The coefficient of an L2 penalty on the weight matrices.
    """
    gradient, metrics = jax.grad(compute_critic_loss, has_aux=True)(state.critics, batch, target)
    if is_enabled(l2_penalty):
        gradient = jax.tree.map(
            lambda grad, weight: grad + l2_penalty * weight * (weight.ndim > 1),
            gradient,
            state.critics,
        )
    critics, optimiser = state.optimiser.step(state.critics, gradient, learning_rate)
    targets = optax.incremental_update(critics, state.targets, tau)
    return CriticState(critics, targets, optimiser, state.updates + 1), metrics
