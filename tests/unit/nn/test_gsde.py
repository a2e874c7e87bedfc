from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import (
    build_reference_mlp,
    load_reference,
    make_small_algorithm,
    open_trainer,
    read_metric_rows,
    train_quietly,
)
from support.envs import BaseTestEnv, EchoEnv

from tandem import DDPG, SAC, TD3
from tandem.loops.learned_gsde import NoiseRollout, compute_noise_loss
from tandem.nn.actors import DeterministicActor
from tandem.nn.encoders import Encoder
from tandem.nn.gsde import Gsde
from tandem.ops.distributions import Gaussian
from tandem.ops.noise import Noise
from tandem.ops.returns import compute_gae

CASES = load_reference("td3_gsde")


def load_case(name):
    inputs = CASES[name]["inputs"]
    inputs = {key: value if key == "actor" else np.array(value) for key, value in inputs.items()}
    return inputs, CASES[name]["expected"]


@pytest.mark.usefixtures("full_precision")
@pytest.mark.parametrize("name", ["exp_full", "exp_shared", "expln_full", "expln_shared"])
def test_noise_density_and_gradients_match_reference(name):
    inputs, expected = load_case(f"gsde_{name}")
    gsde, z = Gsde(inputs["log_std"], expln="expln" in name), inputs["features"]
    policy = Gaussian(inputs["mean"], gsde.compute_noise_log_std(z, 3))
    rollout = NoiseRollout(z, inputs["action"] - inputs["mean"])
    compute_gradient = jax.jit(jax.grad(compute_noise_loss))

    close = partial(assert_allclose, atol=1e-5)  # Stable-Baselines3 adds 1e-6 within expln.
    close(np.broadcast_to(gsde.compute_std(), (4, 3)), expected["std"])
    close(gsde.compute_noise(z, inputs["unit_noise"][None]), expected["noise"])
    close(policy.std(), expected["action_std"])
    close(policy.log_prob(inputs["action"]).sum(-1), expected["log_prob"])
    close(policy.entropy().sum(-1), expected["entropy"])
    close(
        -compute_gradient(gsde, None, rollout, inputs["weight"], 0).log_std,
        expected["log_prob_grad"],
    )
    close(
        -compute_gradient(gsde, None, rollout, 0 * inputs["weight"], 1).log_std,
        expected["entropy_grad"],
    )


def test_each_environment_has_own_noise_matrix():
    inputs, expected = load_case("gsde_noise_per_environment")
    noise = Gsde(inputs["log_std"]).compute_noise(inputs["features"], inputs["unit_noise"])
    assert_allclose(noise, expected["noise"], atol=1e-8)


@pytest.mark.parametrize("name", ["shared", "full"])
def test_deterministic_actor_matches_reference(name):
    inputs, expected = load_case(f"actor_gsde_{name}")
    gsde = Gsde(inputs["log_std"], limit=0.5)
    actor = DeterministicActor(
        Encoder(), build_reference_mlp(inputs["actor"]), Noise((5, 2)), gsde=gsde
    )
    action, _, noise = actor.sample_with_features(inputs["obs"], inputs["unit_noise"][None])
    policy = actor.get_distribution(inputs["obs"])

    assert_allclose(actor(inputs["obs"], None), expected["deterministic"])
    assert_allclose(actor(inputs["obs"], None) + noise, expected["noisy_unclipped"], atol=1e-8)
    assert_allclose(action, np.clip(expected["noisy"], -1, 1), atol=1e-8)
    assert_allclose(policy.log_prob(inputs["action"]).sum(-1), expected["log_prob"])
    assert_allclose(policy.entropy(), expected["entropy_per_dimension"])


@pytest.mark.parametrize("log_std", [-30, 0, 100])
@pytest.mark.parametrize("feature", [0, 1000])
def test_extreme_scales_stay_finite(log_std, feature):
    gsde = Gsde(np.full((4, 2), log_std, np.float32), expln=True)
    rollout = NoiseRollout(np.full((3, 4), feature, np.float32), np.ones((3, 2), np.float32))
    loss, gradient = jax.jit(jax.value_and_grad(compute_noise_loss))(
        gsde, None, rollout, np.ones(3), 0.1
    )
    assert np.isfinite(loss)
    assert np.isfinite(gradient.log_std).all()


@pytest.mark.parametrize("log_std", [-30, 100])
@pytest.mark.parametrize("algorithm_class", [SAC, TD3])
@pytest.mark.slow
def test_extreme_scales_train(algorithm_class, log_std):
    rollout = {} if algorithm_class is SAC else {"gsde_rollout": 32}
    algorithm = make_small_algorithm(
        algorithm_class, gsde=True, gsde_expln=True, gsde_log_std=log_std, **rollout
    )
    assert np.isfinite(train_quietly(EchoEnv, 120, algorithm).score)


@pytest.mark.parametrize("algorithm_class", [SAC, TD3])
def test_noise_is_resampled_exactly_every_period(algorithm_class):
    created_envs = []
    frozen_settings = {
        "learning_rate": 0,
        "updates_per_step": 1,
        "updates_per_round": 1,
        "actor_every": 1,
    }
    algorithm = make_small_algorithm(
        algorithm_class,
        gsde=True,
        gsde_period=8,
        gsde_log_std=-3,
        warmup_steps=0,
        **frozen_settings,
    )
    run = train_quietly(
        lambda: created_envs.append(BaseTestEnv()) or created_envs[-1],
        4 * 40,
        algorithm,
        eval_every=0,
    )

    sent_actions = np.array([env.received_actions for env in created_envs])[..., 0]
    run.policy.reset(seed=0)
    deployed = [run.policy(np.zeros(3), sample=True)[0] for _ in range(40)]
    for actions in *sent_actions, deployed:
        assert (np.flatnonzero(np.diff(actions)) + 1).tolist() == [8, 16, 24, 32]
    assert len(set(sent_actions[:, 0])) == 4
    run.policy.reset()
    assert run.policy(np.zeros(3), sample=True)[0] != deployed[-1]


@pytest.mark.parametrize("algorithm_class", [SAC, TD3])
@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({}, (16, 1)),
        ({"gsde_full_std": True}, (16, 6)),
        ({"gsde_features": "state"}, (17, 1)),
        ({"gsde_features": "network", "gsde_layers": (5, 7)}, (7, 1)),
        ({"gsde_features": "network", "gsde_layers": ()}, (17, 1)),
    ],
)
def test_settings_reach_the_actor(algorithm_class, settings, shape):
    algorithm = make_small_algorithm(
        algorithm_class, gsde=True, gsde_log_std=1, gsde_expln=True, gsde_clip=0.01, **settings
    )
    policy = train_quietly("HalfCheetah-v5", 4, algorithm, eval_every=0).policy
    assert_allclose(policy.actor.gsde.compute_std(), np.full(shape, 1.6931472))
    noise = policy(np.ones((50, 17)), sample=True) - policy(np.ones(17))
    assert abs(noise).max() == pytest.approx(0.01, rel=0.05)


class ActionCostEnv(BaseTestEnv):
    """Rewards `sign` times the squared first action, at the end of the episode."""

    def __init__(self, sign):
        super().__init__(length=3, terminates=True)
        self.sign = sign

    def compute_reward(self, action):
        return self.sign * float(self.received_actions[-3][0] ** 2) if self.t == 2 else 0.0

    def sample_observation(self):
        return np.float32([self.t == 0, self.t == 1, self.t == 2])


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.slow
def test_noise_scale_is_learned_from_delayed_reward(sign):
    settings = {"gsde_features": "state", "gsde_period": 1, "gsde_log_std": -1.5}
    settings |= {"gsde_rollout": 240, "gsde_learning_rate": 0.03, "normalise_observations": False}
    algorithm = make_small_algorithm(TD3, gsde=True, actor_rate_factor=0, **settings)
    policy = train_quietly(partial(ActionCostEnv, sign), 5000, algorithm, eval_every=0).policy
    change = policy.actor.gsde.log_std[:, 0] + 1.5
    assert sign * change[0] > 0.3
    assert abs(change[1:]).max() < sign * change[0]


@pytest.mark.parametrize(
    ("algorithm_class", "settings", "updated"),
    [
        (TD3, {"learning_rate": 0}, {"gsde"}),
        (TD3, {"gsde_learning_rate": 0}, {"actor"}),
        (DDPG, {}, {"actor", "gsde"}),
        (SAC, {}, {"actor", "gsde"}),
    ],
)
@pytest.mark.slow
def test_each_optimiser_updates_only_its_own_weights(algorithm_class, settings, updated):
    rollout = {} if algorithm_class is SAC else {"gsde_rollout": 32}
    algorithm = make_small_algorithm(
        algorithm_class, gsde=True, gsde_features="network", **rollout, **settings
    )
    before, after = (train_quietly(EchoEnv, steps, algorithm).policy.actor for steps in (4, 200))
    for name, part in [
        ("actor", lambda actor: actor.network.weights[0]),
        ("gsde", lambda actor: actor.gsde.log_std),
        ("gsde", lambda actor: actor.gsde.network.weights[0]),
    ]:
        assert (part(before) != part(after)).any() == (name in updated)


def test_annealing_replaces_learning():
    algorithm = make_small_algorithm(
        TD3, gsde=True, gsde_log_std=-1, gsde_final_log_std=-3, gsde_rollout=20
    )
    train_quietly(EchoEnv, 400, algorithm, out="run", horizon=200, report_every=100)
    assert np.log([row["gsde_std"] for row in read_metric_rows("run")]) == pytest.approx(
        [-2, -3, -3, -3]
    )


def test_rollout_stores_unclipped_noise():
    env = EchoEnv()
    algorithm = make_small_algorithm(
        TD3, gsde=True, gsde_clip=0.05, gsde_log_std=-1, learning_rate=0
    )
    with open_trainer(70, replace(algorithm, normalise_observations=False), env) as trainer:
        noise, actor = (
            trainer.exploration.rollout.noise[: trainer.exploration.rollout_length],
            trainer.get_policy().actor,
        )
        observations = trainer.buffer.get_n_step_batch(np.arange(40, 70), 1, 1).observation
    assert abs(noise).max() > 0.05
    assert_allclose(
        np.array(env.received_actions[40:]) / 2,
        actor(observations, None) + noise.clip(-0.05, 0.05),
        0,
        1e-6,
    )


def test_returns_stop_at_termination_and_bootstrap_with_discount():
    # Two environments in turn. The first terminates at row 2, and the second is cut at row 3.
    reward, discount = np.array([1, 10, 100, 20, 3]), np.array([0.5, 0.5, 0, 0.5, 0.5])
    value, next_value = np.array([7, 7, 7, 7, 7]), np.array([7, 7, 999, 8, 4])
    actual = compute_gae(reward, discount, value, next_value, np.array([-1, -5, 0, 1, -1]))
    assert (actual + value).tolist() == [51, 22, 100, 24, 5]
