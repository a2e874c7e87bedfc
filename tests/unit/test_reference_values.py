"""Intermediate results of the original implementations, which span several modules."""

from dataclasses import replace
from functools import partial

import gymnasium as gym
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import (
    build_reference_batch,
    build_reference_critics,
    build_reference_mlp,
    load_reference,
    open_trainer,
)
from support.arrays import call_jitted, load_reference_case

from tandem import PPO
from tandem.algorithms.qsm import compute_action_gradient
from tandem.loops.critic_fitting import bootstrap_target
from tandem.loops.learned_gsde import NoiseRollout, compute_noise_loss
from tandem.nn.actors import DeterministicActor, SquashedActor
from tandem.nn.critics import ValueNetwork
from tandem.nn.diffusion import DiffusionActor
from tandem.nn.encoders import Encoder
from tandem.nn.gsde import Gsde
from tandem.nn.layers import Sequential
from tandem.ops.diffusion import Diffusion
from tandem.ops.noise import Noise

pytestmark = pytest.mark.usefixtures("full_precision")
assert_close = partial(assert_allclose, rtol=0, atol=1e-6)


def build_diffusion_actor(inputs):
    """DPPO's denoiser uses Mish, and receives the step index as one scalar."""
    denoiser = replace(build_reference_mlp(inputs["denoiser"]), activation="mish")
    diffusion = Diffusion("cosine", inputs["steps"], "estimate", inputs.get("min_std", 0), False)
    return DiffusionActor(Encoder(), denoiser, Sequential(), diffusion, 2)


def build_mish_critics(inputs, suffix=""):
    critics = build_reference_critics(inputs, suffix)
    members = tuple(replace(member, activation="mish") for member in critics.members)
    return replace(critics, members=members)


def stack_chain_noise(inputs):
    return np.stack([inputs["initial_noise"], *inputs["step_noise"]], axis=1)


@pytest.mark.parametrize("name", [name for name in load_reference("qsm") if "sample" in name])
def test_every_state_of_the_diffusion_chain_matches_dppo(name):
    inputs, expected = load_reference_case("qsm", name)
    actor = build_diffusion_actor(inputs)

    def record_chain(observations, noise):
        states = []

        def record_denoiser_input(rows):
            states.append(rows[:, : actor.size])
            return actor.denoiser(rows)

        action = replace(actor, denoiser=record_denoiser_input)(observations, noise)
        return [*states[1:], action]

    chain = call_jitted(record_chain, inputs["obs"], stack_chain_noise(inputs))
    assert_close(chain, expected["chain"])


def test_score_matching_terms_match_dppo():
    inputs, expected = load_reference_case("qsm", "actor_loss")
    actor, observations = build_diffusion_actor(inputs), inputs["obs"]
    noisy_actions = actor.diffusion.add_noise(inputs["action"], inputs["t"], inputs["noise"])
    _, noise = call_jitted(actor.predict_action_and_noise, observations, noisy_actions, inputs["t"])
    critics = build_mish_critics(inputs)
    gradient = call_jitted(compute_action_gradient, critics, observations, noisy_actions)
    assert_close(noisy_actions, expected["noisy_action"])
    assert_close(noise, expected["eps"])
    assert_close(inputs["q_grad_coeff"] * gradient, expected["scaled_q_grad"])


def test_diffusion_critic_target_matches_dppo():
    inputs, expected = load_reference_case("qsm", "critic_loss")
    action = build_diffusion_actor(inputs)(inputs["next_obs"], stack_chain_noise(inputs))
    critics, batch = build_mish_critics(inputs, "_target"), build_reference_batch(inputs)
    assert_close(action, expected["next_action"])
    assert_close(call_jitted(bootstrap_target, critics, batch, action, 1.0), expected["target"])


@pytest.mark.parametrize("name", ["update_1d", "update_3d"])
def test_sac_actions_and_log_probabilities_match_reference(name):
    inputs, expected = load_reference_case("sac", name)
    network = build_reference_mlp(inputs["actor"])
    actor = SquashedActor(Encoder(), network, Noise(inputs["action"].shape[1:]))
    for prefix, action_key in ("", "new_action"), ("next_", "next_action"):
        observations, noise = inputs[f"{prefix}obs"], inputs[f"{prefix}noise"]
        log_prob = actor.get_distribution(observations).sample_log_prob(noise)
        assert_close(actor(observations, noise), expected[action_key])
        # The original adds an epsilon inside the logarithm of tanh's derivative.
        assert_close(log_prob, expected[f"{prefix}log_prob"], atol=1e-5)


@pytest.mark.parametrize("name", ["actor_gsde_shared", "actor_gsde_full"])
def test_gsde_log_prob_gradient_of_the_deterministic_actor_matches_reference(name):
    inputs, expected = load_reference_case("td3_gsde", name)
    gsde = Gsde(inputs["log_std"], limit=inputs["clip_noise"])
    network = build_reference_mlp(inputs["actor"])
    actor = DeterministicActor(Encoder(), network, Noise(inputs["unit_noise"].shape), gsde=gsde)
    _, features, _ = actor.sample_with_features(inputs["obs"], inputs["unit_noise"][None])
    rollout = NoiseRollout(features, inputs["action"] - actor(inputs["obs"], None))
    gradient = call_jitted(jax.grad(compute_noise_loss), gsde, None, rollout, inputs["weight"], 0.0)
    assert_close(-gradient.log_std, expected["log_prob_grad"])


class ScriptedValueEnv(gym.Env):
    """Replays one environment of a reference rollout. Its observation is the state's value."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, inputs, env_index):
        self.values = np.vstack([inputs["value"], inputs["last_value"]])[:, [env_index]]
        self.rewards, self.dones = inputs["reward"][:, env_index], inputs["done"][:, env_index]
        self.step_index = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.values[self.step_index], {}

    def step(self, action):
        reward, done = self.rewards[self.step_index], bool(self.dones[self.step_index])
        self.step_index += 1
        return self.values[self.step_index], reward, done, False, {}


@pytest.mark.parametrize("env_index", range(3))
@pytest.mark.parametrize("name", ["gae_bootstrap", "gae_bootstrap_lambda_1"])
def test_bootstrapped_returns_of_the_on_policy_trainer_match_reference(name, env_index):
    inputs, expected = load_reference_case("returns", name)
    step_count = len(inputs["reward"])
    algorithm = PPO(
        envs=1,
        rollout_steps=step_count,
        gamma=inputs["gamma"],
        gae_lambda=inputs["lambda"],
        dtype="float64",
        normalise_observations=False,
        normalise_rewards="off",
        normalise_advantages="off",
        reward_scale=1,
    )
    with open_trainer(0, algorithm, lambda: ScriptedValueEnv(inputs, env_index)) as trainer:
        state = trainer.learner.state
        encoder = state.critics.critic.encoder
        critics = state.critics._replace(critic=ValueNetwork(encoder, Sequential()))
        trainer.learner.state = state._replace(critics=critics)
        while trainer.steps < step_count:
            trainer.collector.collect_steps(1)
        rollout, _ = trainer.estimate_advantages()
    assert_close(rollout.advantage, expected["advantage"][:, env_index])
    assert_close(rollout.value_target, expected["returns"][:, env_index])
