"""EfficientZero's losses, against the outputs of the original implementation."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import load_reference
from support.arrays import call_jitted, load_reference_case

from tandem import EfficientZero
from tandem.algorithms.efficient_zero.losses import (
    UnrollTargets,
    compute_model_losses,
    compute_policy_loss,
    compute_total_loss,
    compute_value_loss,
    estimate_entropy,
)
from tandem.nn.encoders import Encoder
from tandem.nn.layers import Lambda, Sequential
from tandem.nn.world_model import Dynamics, ModelOutputSpec, RewardHead, WorldModel
from tandem.ops.distributions import TanhGaussian
from tandem.ops.similarity import barlow_loss
from tandem.ops.truncated import TruncatedGaussian
from tandem.ops.value_codecs import ScalarCodec, SymlogCodec, TwoHotCodec
from tandem.replay.buffer import Sequences
from tandem.replay.search_targets import SearchTargets

VALUE_LOSS_CASES = [name for name in load_reference("efficient_zero") if "value_loss" in name]
MAX_MEAN = 1e9

load_case = partial(load_reference_case, "efficient_zero")


def build_identity_model(action_dim):
    """Return a model whose latent, and whose policy head's output, is the observation."""
    identity = Sequential()
    dynamics = Dynamics(identity, Lambda(lambda inputs: 0 * inputs[:, :1]), identity)
    spec = ModelOutputSpec(ScalarCodec(), ScalarCodec(), "squashed", action_dim, 1, 1, MAX_MEAN, 0)
    heads = RewardHead(identity), (identity,), identity
    return WorldModel(Encoder(), identity, dynamics, *heads, spec)


def build_one_step_sequences(observation, action_dim, is_valid):
    zeros = np.zeros((1, len(observation)))
    observations, actions = np.stack([observation] * 2), np.zeros((*zeros.shape, action_dim))
    return Sequences(None, zeros + is_valid, observations, actions, zeros, zeros)


def get_policy_targets(inputs):
    """The original uses all candidates for one action dimension, and otherwise only the best."""
    if inputs["mean"].shape[1] == 1:
        return inputs["sampled_actions"], inputs["target_policy"]
    return inputs["best_action"][:, None], np.ones((len(inputs["mean"]), 1))


@pytest.mark.parametrize("name", VALUE_LOSS_CASES)
def test_value_loss_matches_reference(name, full_precision):
    inputs, expected = load_case(name)
    if "logits" in inputs:
        codec, outputs = TwoHotCodec(inputs["high"], inputs["bins"]), inputs["logits"]
    else:
        codec, outputs = SymlogCodec(), inputs["prediction"][..., None]
    arguments = outputs, inputs["target"], inputs.get("expectile", 0.5)
    actual = call_jitted(partial(compute_value_loss, codec), *arguments)
    assert actual == pytest.approx(expected["loss"], abs=1e-5)


@pytest.mark.parametrize("name", ["policy_loss_1d", "policy_loss_3d"])
def test_policy_loss_matches_reference(name, full_precision):
    inputs, expected = load_case(name)
    policy = TanhGaussian(inputs["mean"], np.log(inputs["std"]))
    actual = compute_policy_loss(policy, *get_policy_targets(inputs))
    assert actual == pytest.approx(expected["loss"], abs=1e-6)


@pytest.mark.parametrize("name", ["policy_loss_1d", "policy_loss_3d"])
def test_masked_policy_loss_matches_reference(name, full_precision):
    inputs, expected = load_case(name)
    batch_size, action_dim = inputs["mean"].shape
    head_outputs = np.hstack([inputs["mean"], np.log(np.expm1(inputs["std"])) - 1])
    steps = build_one_step_sequences(head_outputs, action_dim, is_valid=False)
    zeros = np.zeros((2, batch_size))
    actions, weights = (np.stack([column] * 2) for column in get_policy_targets(inputs))
    policy_mask = np.stack([inputs["mask"], zeros[1]])
    targets = UnrollTargets(SearchTargets(actions, weights, zeros, None), policy_mask, zeros, zeros)
    settings = EfficientZero(unroll=1, policy_weight=1, entropy_weight=0, consistency_weight=1)
    differentiate_loss = jax.grad(partial(compute_total_loss, settings), argnums=3, has_aux=True)

    # The loss is linear in the importance weights, so their gradient is each row's contribution.
    model, noise = build_identity_model(action_dim), np.zeros((2, batch_size, action_dim))
    row_losses, metrics = call_jitted(
        differentiate_loss, model, steps, targets, np.ones(batch_size), noise
    )
    assert batch_size * row_losses == pytest.approx(expected["masked_loss"], abs=1e-6)
    expected_mean = expected["masked_loss"].sum() / inputs["mask"].sum()
    assert metrics["policy_loss"] == pytest.approx(expected_mean, abs=1e-6)


def test_barlow_off_diagonal_setting_weights_the_model_loss(full_precision):
    inputs, _ = load_case("barlow_loss_heavy_off_diagonal")
    z1, z2, weight = inputs["z1"], inputs["z2"], inputs["off_diagonal_weight"]
    settings = EfficientZero(barlow_weight=1, barlow_off_diagonal=weight)
    arguments = build_identity_model(2), z1[None], build_one_step_sequences(z2, 2, is_valid=True)
    losses = call_jitted(partial(compute_model_losses, settings), *arguments)
    expected = call_jitted(barlow_loss, z1, z2, np.ones(len(z1)), weight)
    assert losses["barlow_loss"] == pytest.approx(expected)


@pytest.mark.parametrize("distribution_class", [TanhGaussian, TruncatedGaussian])
def test_actions_at_the_bounds_have_finite_loss_and_gradient(distribution_class):
    def compute_loss(mean):
        policy = distribution_class(mean, jnp.full_like(mean, np.log(0.1)))
        policy_loss = compute_policy_loss(policy, jnp.float32([[[1, -1]]]), 1)
        return (policy_loss - estimate_entropy(policy, 0 * mean)).sum()

    loss, gradient = call_jitted(jax.value_and_grad(compute_loss), np.float32([[5, 5]]))
    assert np.isfinite(loss)
    assert np.isfinite(gradient).all()


def test_entropy_decreases_as_tanh_saturates():
    noise = np.random.default_rng(0).normal(size=(20_000, 1))
    policies = [TanhGaussian(np.full((1, 1), mean), np.log([[0.1]])) for mean in (0.0, 3.0, 5.0)]
    actual = [estimate_entropy(policy, noise).mean() for policy in policies]
    assert actual == pytest.approx([policy.entropy().item() for policy in policies], abs=0.02)
    assert actual[0] > actual[1] > actual[2]
