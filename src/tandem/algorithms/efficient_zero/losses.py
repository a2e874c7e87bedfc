"""The loss of an unrolled model. Arrays have a leading axis of steps, and then one of sequences."""

from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import optax

from tandem.algorithms.efficient_zero.settings import EfficientZeroSettings
from tandem.algorithms.efficient_zero.targets import flatten_steps
from tandem.loops.learner import TD_ERRORS, Metrics
from tandem.loops.scalars import is_enabled
from tandem.nn.planner import MAX_SAMPLE_MAGNITUDE
from tandem.nn.world_model import Prior, WorldModel
from tandem.ops.arrays import Array, Scalar
from tandem.ops.distributions import Categorical, TanhGaussian
from tandem.ops.similarity import barlow_loss, cosine_loss
from tandem.ops.value_codecs import ValueCodec, cross_entropy
from tandem.replay.buffer import Sequences
from tandem.replay.search_targets import SearchTargets


class UnrollTargets(NamedTuple):
    """For the first and each unrolled step, with masks of shape (unroll + 1, batch)."""

    search: SearchTargets
    policy_mask: Array
    value: Array
    value_mask: Array


def compute_value_loss(
    codec: ValueCodec, outputs: Array, target: Array, expectile: Scalar
) -> Array:
    """Return the mean loss over the heads, which are the first axis of `outputs`.

    An underestimate of `target` has the weight `expectile`, so 0.5 halves the `codec`'s loss.
    """
    is_overestimate = codec.decode(jax.lax.stop_gradient(outputs)) > target
    weights = jnp.where(is_overestimate, 1 - expectile, expectile)
    return (weights * codec.compute_loss(outputs, target)).mean(0)


def compute_policy_loss(policy: Prior, actions: Array, weights: Array) -> Array:
    """Return the `policy`'s cross-entropy to weighted candidates, of shape (batch,).

    `actions` has shape (batch, candidates, action_size), and `weights` (batch, candidates).
    """
    if isinstance(policy, Categorical):
        return cross_entropy(policy.logits[:, 0], weights)
    broadcast_policy = type(policy)(policy.mean[:, None], policy.log_std[:, None])
    actions = actions.clip(-MAX_SAMPLE_MAGNITUDE, MAX_SAMPLE_MAGNITUDE)
    return -(weights * broadcast_policy.log_prob(actions).sum(-1)).sum(-1)


def estimate_entropy(policy: Prior, noise: Array) -> Array:
    """Return the `policy`'s entropy: exact or, for a tanh Gaussian, from the sample for `noise`."""
    if isinstance(policy, TanhGaussian):
        return -policy.sample_log_prob(noise)
    return policy.entropy().sum(-1)


def unroll_latents(model: WorldModel, observations: Array, actions: Array) -> Array:
    """Return latents of shape (steps + 1, batch, ...), with half the gradient through each step.

    `observations` has shape (batch, ...), and `actions` (steps, batch, action_size).
    """
    latents = [model.encode_observations(observations)]
    for action in actions:
        latents.append(optax.scale_gradient(model.predict_next_latent(latents[-1], action), 0.5))
    return jnp.stack(latents)


def compute_model_losses(
    settings: EfficientZeroSettings, model: WorldModel, latents: Array, steps: Sequences
) -> dict[str, Array]:
    """Return the losses of the `steps` that led to `latents`, of shape (unroll, batch, ...)."""
    count, shape = len(latents), latents.shape[:2]
    rewards = steps.reward[:count].cumsum(0) if settings.value_prefix else steps.reward[:count]
    outputs = model.predict_rewards(latents)
    observations = flatten_steps(steps.observation[1 : count + 1])
    observed = jax.lax.stop_gradient(model.projector(model.encode_observations(observations)))
    predicted = model.predictor(model.projector(flatten_steps(latents)))
    losses = {
        "reward_loss": model.output_spec.reward.compute_loss(outputs[..., :-1], rewards),
        "ending_loss": optax.sigmoid_binary_cross_entropy(
            outputs[..., -1], steps.terminated[:count]
        ),
        "consistency_loss": cosine_loss(predicted, observed).reshape(shape),
    }
    if is_enabled(settings.barlow_weight):
        mask = steps.valid_mask[:count].ravel()
        losses["barlow_loss"] = barlow_loss(predicted, observed, mask, settings.barlow_off_diagonal)
    return losses


def compute_total_loss(
    settings: EfficientZeroSettings,
    model: WorldModel,
    steps: Sequences,
    targets: UnrollTargets,
    weight: Array,
    noise: Array,
) -> tuple[Array, Metrics]:
    """Return the loss, and metrics with each term's masked mean and the first values' errors.

    Args:
        settings: Supply the coefficients.
        model: The model to update.
        steps: The sequences, with normalised observations and scaled rewards.
        targets: The policy and value targets.
        weight: The importance sampling weights, of shape (batch,).
        noise: Standard normal, of shape (unroll + 1, batch, action_size).
    """
    unroll, shape, codec = settings.unroll, targets.value.shape, model.output_spec.value
    latents = unroll_latents(model, steps.observation[0], steps.action[:unroll])
    losses = compute_model_losses(settings, model, latents[1:], steps)

    features = model.trunk(flatten_steps(latents))
    values = jnp.stack([head(features).reshape(*shape, -1) for head in model.values])
    policy = model.get_distribution(features)
    actions, weights = (flatten_steps(column) for column in targets.search[:2])
    losses["value_loss"] = compute_value_loss(codec, values, targets.value, settings.expectile)
    losses["policy_loss"] = compute_policy_loss(policy, actions, weights).reshape(shape)
    losses["entropy"] = estimate_entropy(policy, flatten_steps(noise)).reshape(shape)

    step_mask = steps.valid_mask[:unroll]
    entropy_weight = 0 if model.is_discrete else settings.entropy_weight
    terms = {
        "reward_loss": (1, step_mask),
        "ending_loss": (1, step_mask),
        "consistency_loss": (cast(float, settings.consistency_weight), step_mask),
        "barlow_loss": (settings.barlow_weight, step_mask),
        "value_loss": (settings.value_weight, targets.value_mask),
        "policy_loss": (settings.policy_weight, targets.policy_mask),
        "entropy": (-settings.policy_weight * entropy_weight, targets.policy_mask),
    }
    total, metrics = jnp.asarray(0.0), dict[str, Scalar]()
    for name, loss in losses.items():
        coefficient, mask = terms[name]
        total += coefficient * (weight * mask * loss).sum() / weight.size / unroll
        metrics[name] = (mask * loss).sum() / jnp.maximum(mask.sum(), 1)
    first_values = codec.decode(values[:, 0]).min(0)
    errors = first_values - targets.value[0]
    return total, metrics | {"loss": total, "value": first_values.mean(), TD_ERRORS: errors}
