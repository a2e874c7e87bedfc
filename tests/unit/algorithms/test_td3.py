"""TD3 and DDPG: their losses, update delays and exploration noise."""

from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import (
    build_reference_batch,
    build_reference_critics,
    build_reference_mlp,
    load_reference,
    make_small_algorithm,
    open_trainer,
    train_quietly,
)
from support.envs import BaseTestEnv, EchoEnv

from tandem import DDPG, TD3
from tandem.algorithms.td3 import DeterministicActorState, compute_actor_loss, smooth_target_action
from tandem.loops.critic_fitting import CriticState, bootstrap_target, compute_critic_loss
from tandem.nn.actors import DeterministicActor
from tandem.nn.encoders import Encoder
from tandem.nn.optimiser import Optimiser, OptimiserConfig
from tandem.ops.noise import Noise

CASES = load_reference("td3_gsde")
INPUTS, EXPECTED = CASES["td3_target"]["inputs"], CASES["td3_target"]["expected"]


def build_actor(layers):
    return DeterministicActor(Encoder(), build_reference_mlp(layers), Noise((2,)))


def build_critic_state():
    critics = build_reference_critics(INPUTS)
    return CriticState(
        critics,
        build_reference_critics(INPUTS, "_target"),
        Optimiser.create(critics, OptimiserConfig()),
        0,
    )


def test_actor_matches_reference():
    case = CASES["actor_deterministic"]
    action = build_actor(case["inputs"]["actor"])(np.array(case["inputs"]["obs"]), None)
    assert_allclose(action, case["expected"]["action"], atol=1e-8)


@pytest.mark.usefixtures("full_precision")
def test_smoothed_target_and_loss_match_reference():
    batch, state, noise = (
        build_reference_batch(INPUTS),
        build_critic_state(),
        np.array(INPUTS["unit_noise"]),
    )
    actor = build_actor(INPUTS["actor_target"])
    action = smooth_target_action(actor, batch.next_observation, noise, 0.2, 0.5)
    target = bootstrap_target(state.targets, batch, action, 1.0)
    assert_allclose(action, EXPECTED["next_action"], atol=1e-8)
    assert_allclose(target, EXPECTED["target"], atol=1e-8)
    assert_allclose(compute_critic_loss(state.critics, batch, target)[0], EXPECTED["critic_loss"])


@pytest.mark.usefixtures("full_precision")
def test_critic_update_uses_target_actor_and_delays_target_updates():
    update = jax.jit(TD3.preset("paper", gamma=INPUTS["gamma"], tau=1).update_critics)
    rest = (
        DeterministicActorState(None, build_actor(INPUTS["actor_target"]), None),
        build_reference_batch(INPUTS),
    )
    start, noise = build_critic_state(), np.array(INPUTS["unit_noise"])

    first, losses = update(start, *rest, noise, 0.01)
    second, _ = update(first, *rest, noise, 0.01)

    assert_allclose(losses["critic_1_loss"] + losses["critic_2_loss"], EXPECTED["critic_loss"])
    np.testing.assert_equal(*(jax.device_get(jax.tree.leaves(x.targets)) for x in (first, start)))
    np.testing.assert_equal(*(jax.device_get(jax.tree.leaves(x)) for x in second[:2]))


def test_actor_loss_uses_only_first_critic():
    actor, observations = build_actor(INPUTS["actor_target"]), np.array(INPUTS["obs"])
    critics = build_reference_critics(INPUTS)
    first = critics(observations, actor(observations, None))[0].mean()
    assert compute_actor_loss(actor, critics, observations, 0.0) == pytest.approx(-first)
    assert compute_actor_loss(actor, critics, observations, 0.1) > -first


def test_critic_decay_applies_only_to_matrices():
    batch = build_reference_batch(INPUTS)._replace(weight=np.zeros(6))
    frozen_state = DeterministicActorState(None, build_actor(INPUTS["actor_target"]), None)
    start = build_critic_state()
    after, _ = jax.jit(DDPG.preset("paper").update_critics)(
        start, frozen_state, batch, batch.action, 1e-3
    )
    old, new = start.critics.members[0], after.critics.members[0]
    assert_allclose(old.weights[0] - new.weights[0], 1e-3 * np.sign(old.weights[0]), atol=1e-5)
    assert_allclose(new.biases[0], old.biases[0], rtol=1e-6)


def test_identical_rows_get_independent_target_noise():
    with open_trainer(100, make_small_algorithm(TD3, batch_size=500), BaseTestEnv) as trainer:
        noise, actor = trainer.sample_inputs().critics.noise[0], trainer.get_policy().actor
    observations = np.zeros((500, 3), np.float32)
    zero_actor = jax.tree.map(np.zeros_like, actor)
    assert smooth_target_action(zero_actor, observations, noise, 0.2, 9).std() == pytest.approx(
        0.2, rel=0.1
    )
    assert abs(
        smooth_target_action(zero_actor, observations, noise, 0.2, 0.1)
    ).max() == pytest.approx(0.1)


@pytest.mark.parametrize(("algorithm_class", "delay"), [(TD3, 2), (DDPG, 1)])
def test_policy_delay_counts_over_all_updates(algorithm_class, delay):
    algorithm = make_small_algorithm(
        algorithm_class, actor_every=delay, updates_per_round=1, updates_per_step=1, envs=1
    )
    with open_trainer(50, algorithm, EchoEnv) as trainer:
        counts = [int(half.optimiser.state[0].count) for half in trainer.learner.state]
    assert counts == [10, 10 // delay]


def measure_exploration_noise(length, **settings):
    """The noise in 8,000 actions of an actor that never learns, in half-ranges."""
    env = BaseTestEnv(length)
    algorithm = make_small_algorithm(TD3, warmup_steps=0, updates_per_step=1e-9, **settings)
    policy = train_quietly(env, 8000, algorithm).policy
    return ((np.array(env.received_actions) - policy(np.zeros(3))) / 2).reshape(-1, length)


def test_gaussian_noise_is_independent_with_configured_std():
    noise = measure_exploration_noise(2, noise_std=0.1)
    assert noise.std() == pytest.approx(0.1, rel=0.05)
    assert abs(np.corrcoef(noise.T)[0, 1]) < 0.05


def test_ornstein_uhlenbeck_noise_decays_and_resets_each_episode():
    noise = measure_exploration_noise(4, noise="ou", noise_std=0.2, ou_theta=0.8, ou_dt=0.25)
    assert noise[:, 0].std() == pytest.approx(0.1, rel=0.05)
    assert np.polyfit(noise[:, 2], noise[:, 3], 1)[0] == pytest.approx(0.8, abs=0.04)
    assert abs(np.corrcoef(noise[:-1, 3], noise[1:, 0])[0, 1]) < 0.06


@pytest.mark.parametrize("algorithm_class", [TD3, DDPG])
@pytest.mark.slow
def test_paper_presets_train(algorithm_class):
    algorithm = algorithm_class.preset("paper", warmup_steps=20)
    with open_trainer(36, algorithm, partial(EchoEnv, 3)) as trainer:
        assert trainer.get_metrics()["updates"] == 16
