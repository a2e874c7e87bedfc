"""Each algorithm reaches a return threshold on standard tasks."""

import gymnasium as gym
import pytest
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformObservation

import tandem

pytestmark = pytest.mark.slow


def make_pendulum_without_velocity():
    env = gym.make("Pendulum-v1")
    return TransformObservation(env, lambda observation: observation[:2], Box(-1, 1, (2,)))


def assert_reaches_return(algorithm, env, max_steps, threshold, **options):
    run = tandem.train(algorithm, env, max_steps, stop_at=threshold, **options)
    assert run.score >= threshold


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_final_sac_policy_solves_pendulum(seed):
    run = tandem.train(tandem.SAC(), "Pendulum-v1", 10_000, seed=seed, eval_every=0)
    assert tandem.evaluate(run.policy, "Pendulum-v1", episodes=20).mean > -200


def test_sac_paper_preset_solves_pendulum():
    assert_reaches_return(tandem.SAC.preset("paper"), "Pendulum-v1", 10_000, -200)


@pytest.mark.parametrize(("env_id", "threshold"), [("HalfCheetah-v5", 4000), ("Hopper-v5", 2000)])
def test_sac_learns_locomotion(env_id, threshold):
    assert_reaches_return(tandem.SAC(), env_id, 200_000, threshold, eval_every=5000)


@pytest.mark.parametrize("algorithm_class", [tandem.TD3, tandem.DDPG, tandem.QSM, tandem.PPO])
def test_defaults_solve_pendulum(algorithm_class):
    assert_reaches_return(algorithm_class(), "Pendulum-v1", 100_000, -200)


@pytest.mark.parametrize("algorithm_class", [tandem.SAC, tandem.Reinforce, tandem.A2C, tandem.PPO])
def test_defaults_solve_cartpole(algorithm_class):
    assert_reaches_return(algorithm_class(), "CartPole-v1", 100_000, 475)


@pytest.mark.parametrize("algorithm_class", [tandem.SAC, tandem.TD3])
def test_gsde_solves_sparse_reward_task(algorithm_class):
    assert_reaches_return(algorithm_class(gsde=True), "MountainCarContinuous-v0", 30_000, 90)


@pytest.mark.parametrize("encoder", ["stack", "gru"])
@pytest.mark.parametrize("algorithm_class", [tandem.SAC, tandem.TD3])
def test_history_solves_pendulum_without_velocity(algorithm_class, encoder):
    algorithm = algorithm_class(history=4, history_encoder=encoder)
    assert_reaches_return(algorithm, make_pendulum_without_velocity, 30_000, -200)
