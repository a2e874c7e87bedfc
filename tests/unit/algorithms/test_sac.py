"""SAC's losses, against reference values from the original implementations."""

import dataclasses

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import (
    build_reference_batch,
    build_reference_critics,
    build_reference_mlp,
    load_reference,
)

from tandem import SAC
from tandem.algorithms.sac import SoftActorState, compute_actor_loss, compute_soft_target
from tandem.loops.critic_fitting import CriticState, compute_critic_loss
from tandem.nn.actors import CategoricalActor, SquashedActor
from tandem.nn.critics import Critics, aggregate_q_values
from tandem.nn.encoders import Encoder
from tandem.nn.mlp import MLP
from tandem.nn.optimiser import Optimiser, OptimiserConfig
from tandem.ops.distributions import TanhGaussian
from tandem.ops.noise import Noise
from tandem.replay.buffer import Batch

CASES = load_reference("sac")
pytestmark = pytest.mark.usefixtures("full_precision")


def load_gaussian_case(name):
    inputs = {key: np.array(value) for key, value in CASES[name]["inputs"].items()}
    return TanhGaussian(inputs["mean"], inputs["log_std"]), inputs["noise"], CASES[name]["expected"]


def load_update_case(name, dtype="float64"):
    inputs = CASES[name]["inputs"]
    batch = build_reference_batch(inputs, dtype)
    critics, targets = (
        build_reference_critics(inputs, suffix, dtype) for suffix in ("", "_target")
    )
    noises = np.array(inputs["noise"], dtype), np.array(inputs["next_noise"], dtype)
    actor = SquashedActor(
        Encoder(), build_reference_mlp(inputs["actor"], dtype), Noise(batch.action.shape[1:])
    )
    return actor, critics, targets, batch, *noises


def create_adam(weights):
    return Optimiser.create(weights, OptimiserConfig())


# Stable-Baselines3 adds 1e-6 inside a logarithm, which tandem's exact form does not need.
@pytest.mark.parametrize(("name", "atol"), [("tanh_gaussian_exact", 1e-8), ("tanh_gaussian", 2e-5)])
def test_tanh_gaussian_matches_reference(name, atol):
    distribution, noise, expected = load_gaussian_case(name)
    assert_allclose(distribution.sample(noise), expected["action"], atol=1e-8)
    assert_allclose(distribution.sample_log_prob(noise), expected["log_prob"], atol=atol)


@pytest.mark.parametrize(("name", "half_range"), [("unit", 1), ("scaled", 2)])
def test_log_prob_is_summed_over_dimensions_in_unit_range(name, half_range):
    distribution, noise, expected = load_gaussian_case(f"tanh_gaussian_per_dimension_{name}_range")
    joint = (np.array(expected["log_prob_per_dimension"]) + np.log(half_range)).sum(1)
    assert_allclose(distribution.sample_log_prob(noise), joint, atol=2e-6)


@pytest.mark.filterwarnings("error")
def test_log_prob_stays_exact_when_tanh_saturates():
    mean = np.tile(np.float32([20, -20, 0]), (5, 1))
    with jax.numpy_rank_promotion("raise"):
        log_prob = TanhGaussian(mean, 0 * mean).sample_log_prob(0 * mean)
    assert_allclose(log_prob, np.full(5, 74.470596), rtol=1e-6)
    assert log_prob.shape == (5,)


def test_density_integrates_to_one():
    noise = np.linspace(-8, 8, 20_001)[:, None]
    distribution = TanhGaussian(np.full((1, 1), 0.4), np.full((1, 1), -0.5))
    area = np.trapezoid(
        np.exp(distribution.sample_log_prob(noise)), distribution.sample(noise)[:, 0]
    )
    assert area == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("name", ["update_1d", "update_3d"])
@pytest.mark.parametrize(("dtype", "atol"), [("float64", 2e-6), ("float32", 1e-5)])
def test_losses_and_actor_gradient_match_reference(name, dtype, atol):
    actor, critics, targets, batch, noise, next_noise = load_update_case(name, dtype)
    expected = CASES[name]["expected"]

    target = jax.jit(compute_soft_target)(actor, targets, 0.2, batch, next_noise, 1.0)
    total, errors = jax.jit(compute_critic_loss)(critics, batch, target)
    (loss, entropy), gradient = jax.jit(jax.value_and_grad(compute_actor_loss, has_aux=True))(
        actor, critics, 0.2, batch.observation, noise, 1.0
    )

    assert loss.dtype == dtype
    assert_allclose(target, expected["target"], atol=atol)
    assert_allclose(errors["critic_1_loss"], expected["q1_loss"], atol=atol)
    assert_allclose(total, expected["q1_loss"] + expected["q2_loss"], atol=2 * atol)
    assert_allclose(loss, expected["actor_loss"], atol=atol)
    assert_allclose(-entropy, np.mean(expected["log_prob"]), atol=1e-5)
    expected_gradient = build_reference_mlp(expected["actor_grad"])
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=atol), gradient.network, expected_gradient)


def test_critic_update_uses_targets_and_applies_polyak_averaging():
    actor, critics, targets, batch, _, next_noise = load_update_case("update_3d")
    state = CriticState(critics, targets, create_adam(critics), 0)
    frozen_state = SoftActorState(actor, None, np.log(0.2), None)
    update = jax.jit(SAC.preset("paper", tau=0.25).update_critics)

    after, losses = update(state, frozen_state, batch, next_noise, 0.01)

    assert losses["critic_2_loss"] == pytest.approx(CASES["update_3d"]["expected"]["q2_loss"])
    old, new, new_target = (
        item.members[0].biases[1] for item in (targets, after.critics, after.targets)
    )
    assert abs(new - critics.members[0].biases[1]) == pytest.approx(0.01)
    assert (new_target - old) / (new - old) == pytest.approx(0.25)


# The entropy of this case is 0.386, over three dimensions.
@pytest.mark.parametrize(
    ("settings", "change"),
    [
        ({"target_entropy": 0.2}, 0.01),
        ({"target_entropy": 0.1}, -0.01),
    ],
)
def test_temperature_increases_only_below_target_entropy(settings, change):
    actor, critics, _, batch, noise, _ = load_update_case("update_3d")
    state = SoftActorState(actor, create_adam(actor), np.asarray(0.0), create_adam(np.asarray(0.0)))
    after, _ = jax.jit(SAC(**settings).update_actor)(
        state, CriticState(critics, None, None, 0), batch, noise, 0.01
    )
    assert after.log_temperature == pytest.approx(change)


@pytest.mark.parametrize(("pessimism", "value"), [(0, 3.0), (0.5, 2.0), (1, 1.0)])
def test_pessimism_interpolates_between_mean_and_minimum(pessimism, value):
    assert aggregate_q_values(np.array([[2.0], [1], [6]]), pessimism) == pytest.approx(value)


def test_discrete_actions_use_exact_expectations():
    def build_constant_mlp(*outputs):
        return build_reference_mlp([{"w": [[0] * len(outputs)], "b": outputs}])

    after_mask = Encoder(columns=(2, None))
    actor = CategoricalActor(after_mask, build_constant_mlp(0, np.log(3)), (2,))
    critics = Critics(
        after_mask, (build_constant_mlp(4, 9), build_constant_mlp(5, 8)), discrete=True
    )
    observations, ones = np.array([[1.0, 1, 0]] * 2), np.ones(2)
    batch = Batch(
        observations, np.array([[0.0], [1]]), ones, ones / 2, observations, np.array([1, 0.5])
    )

    # The policy is (1/4, 3/4), with an entropy of 0.562335, and the lower values are (4, 8).
    assert_allclose(
        compute_soft_target(actor, critics, 2.0, batch, None, 1.0), [5.062335] * 2, atol=1e-6
    )
    assert_allclose(
        compute_actor_loss(actor, critics, 2.0, observations, None, 1.0), [-8.12467, 0.562335], 1e-6
    )
    _, actual = compute_critic_loss(critics, batch, 5 * ones)
    assert (actual["critic_1_loss"], actual["td_errors"].tolist()) == (4.5, [0.5, 3.5])


def test_bfloat16_outputs_and_gradients_are_close_to_float32():
    rng = np.random.default_rng(0)
    exact, x = MLP.create([5, 128, 192, 2], rng, "float32"), rng.normal(size=(7, 5)).astype("f4")

    def compute_value_and_gradient(network):
        return jax.value_and_grad(lambda net: (net(jax.numpy.asarray(x)) ** 2).sum())(network)

    rounded = compute_value_and_gradient(dataclasses.replace(exact, bfloat16=True))
    for actual, expected in zip(
        *map(jax.tree.leaves, (rounded, compute_value_and_gradient(exact))), strict=True
    ):
        assert 0 < np.linalg.norm(actual - expected) < 0.05 * np.linalg.norm(expected)
