"""JAX environments, seeds under vmap, and the code for a GPU, which runs on one if there is one."""

from concurrent.futures import ThreadPoolExecutor

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import environment, spaces
from hypothesis import given
from hypothesis import strategies as st
from support import (
    SMALL_OFF_POLICY,
    get_stored_transitions,
    make_small_algorithm,
    open_trainer,
    parametrize_first_fast,
    read_checkpoint_bytes,
    train_quietly,
)
from support.envs import BarImageEnv, EchoEnv

import tandem
from tandem.loops import components
from tandem.loops.exploration import Exploration
from tandem.loops.seed_batcher import SeedBatcher
from tandem.ops.noise import Noise, NoiseState

HAS_GPU = jax.default_backend() == "gpu"


class ClockEnv(environment.Environment):
    """Observes the time and rewards the action. Truncated at step 5, or terminated at step 3."""

    default_params = environment.EnvParams(max_steps_in_episode=5)

    def __init__(self, terminates=False, breaks=False):
        self.terminates, self.breaks = terminates, breaks

    def reset_env(self, key, params):
        return jnp.zeros(1), environment.EnvState(0)

    def step_env(self, key, state, action, params):
        time = state.time + 1
        reward = jnp.where(self.breaks & (time == 2), jnp.nan, action[0])
        return (
            time * jnp.ones(1),
            state.replace(time=time),
            reward,
            self.terminates & (time == 3),
            {},
        )

    def observation_space(self, params):
        return spaces.Box(0, 9, (1,))

    def action_space(self, params):
        return spaces.Box(10, 20, (1,))


@pytest.mark.parametrize("terminates, length", [(False, 5), (True, 3)])
def test_compiled_rollout_separates_episodes(terminates, length):
    algorithm = make_small_algorithm(
        envs=2, warmup_steps=4, normalise_rewards="off", reward_scale=1.0
    )
    with open_trainer(60, algorithm, ClockEnv(terminates)) as trainer:
        rows, metrics = get_stored_transitions(trainer), trainer.get_metrics()
        previous = trainer.buffer.get_previous_indices(np.arange(trainer.steps))
    time = np.arange(len(previous)) // 2 % length
    assert rows.observation[:, 0].tolist() == time.tolist()
    assert rows.next_observation[:, 0].tolist() == (time + 1).tolist()
    assert (rows.discount == 0).tolist() == (terminates & (time == 2)).tolist()
    assert previous.tolist() == np.where(time, np.arange(len(time)) - 2, -1).tolist()
    assert rows.reward == pytest.approx(15 + 5 * rows.action[:, 0])
    episode_count = len(time) // (2 * length)
    returns = rows.reward[: episode_count * 2 * length].reshape(episode_count, length, 2).sum(1)
    assert metrics["episodes"] == 2 * episode_count
    assert metrics["train_return"] == pytest.approx(returns.ravel()[-10:].mean())


def test_compiled_rollout_matches_single_steps(monkeypatch):
    def collect_rows():
        with open_trainer(
            56, make_small_algorithm(tandem.PPO, envs=4), "gymnax/CartPole-v1"
        ) as trainer:
            return get_stored_transitions(trainer)

    compiled = collect_rows()
    monkeypatch.setattr(Exploration, "is_traceable", False)
    for actual, expected in zip(compiled, collect_rows(), strict=True):
        assert actual == pytest.approx(expected, abs=1e-5)


@given(st.integers(1, 5), st.integers(0, 4), st.integers(0, 4), st.integers(1, 12))
def test_noise_sequence_matches_single_samples(period, independent_steps, steps_left, steps):
    noise, first = (
        Noise((2,), period=period, independent_steps=independent_steps),
        NoiseState(np.ones((3, 2)), steps_left % period),
    )
    states, rng = [first], np.random.default_rng(0)
    for _ in range(steps):
        states.append(noise.sample_next(states[-1], np.zeros(3), rng))
    values, last = noise.sample_sequence(first, steps, np.random.default_rng(0))
    assert np.array_equal([*values, last.values], [state.values for state in states])
    assert last.steps_left == states[-1].steps_left


@pytest.mark.slow
def test_ppo_learns_and_standalone_evaluation_agrees():
    run = train_quietly("gymnax/CartPole-v1", 60_000, tandem.PPO(), stop_at=200, eval_episodes=3)
    assert run.score >= 200
    alone = tandem.evaluate(run.policy, gymnax.make("CartPole-v1")[0], 3, seed=10_000)
    assert alone.mean == pytest.approx(run.score, rel=0.05)
    short = {"max_steps_in_episode": 9}
    assert tandem.evaluate(run.policy, "gymnax/CartPole-v1", 1, env_kwargs=short).lengths == [9]


@parametrize_first_fast(
    "algorithm",
    make_small_algorithm(gsde=True, dtype="float64"),
    make_small_algorithm(tandem.PPO),
    make_small_algorithm(tandem.TD3, history=2),
    make_small_algorithm(tandem.QSM),
    make_small_algorithm(tandem.EfficientZero),
)
def test_jax_run_resumes_exactly(algorithm):
    train_quietly("gymnax/Pendulum-v1", 100, algorithm, out="parts", horizon=300)
    train_quietly("gymnax/Pendulum-v1", 300, algorithm, out="parts")
    train_quietly("gymnax/Pendulum-v1", 300, algorithm, out="whole")
    assert read_checkpoint_bytes("parts") == read_checkpoint_bytes("whole")


def test_non_finite_reward_is_reported():
    with pytest.raises(
        tandem.EnvError, match=r"environment 0 of ClockEnv, at its step 2, the reward"
    ):
        train_quietly(ClockEnv(breaks=True), 100, make_small_algorithm(tandem.PPO))


@parametrize_first_fast("algorithm_class", tandem.PPO, tandem.SAC)
@pytest.mark.slow
def test_batched_seeds_match_separate_runs(algorithm_class):
    def train_weights(seed):
        policy = train_quietly(
            "gymnax/Pendulum-v1", 120 + 60 * seed, make_small_algorithm(algorithm_class), seed=seed
        ).policy
        return np.hstack([x.ravel() for x in jax.tree.leaves(policy.actor)])

    batcher = SeedBatcher(2)
    with ThreadPoolExecutor(2) as threads:
        together = list(threads.map(lambda seed: batcher.run_member(train_weights, seed), [0, 1]))
    for seed in 0, 1:
        assert together[seed] == pytest.approx(train_weights(seed), abs=1e-4)


@pytest.mark.slow
def test_sweep_trains_seeds_together():
    options = {"seeds": 3, "together": 3, "stop_at": 200, "out": "many", "progress": False}
    result = tandem.sweep(tandem.PPO(), "gymnax/CartPole-v1", **options)
    assert min(run.score for run in result.runs) >= 200


@parametrize_first_fast(
    "env, algorithm",
    (EchoEnv, make_small_algorithm(prioritised=True, history=2, replay_size=150)),
    (BarImageEnv, make_small_algorithm(tandem.TD3)),
    (EchoEnv, make_small_algorithm(tandem.QSM, chunk=2, dtype="float64")),
    (EchoEnv, make_small_algorithm(tandem.TD3, gsde=True, gsde_rollout=32)),
    (EchoEnv, make_small_algorithm(tandem.EfficientZero)),
)
def test_device_buffer_gives_identical_results(env, algorithm, monkeypatch):
    train_quietly(env, 300, algorithm, out="host")
    train_quietly(env, 100, algorithm, out="mixed", horizon=300)
    with monkeypatch.context() as patch:
        patch.setattr(components, "should_mirror_buffer", lambda platform: True)
        train_quietly(env, 220, algorithm, out="mixed")
        with open_trainer(SMALL_OFF_POLICY["warmup_steps"], algorithm, env) as trainer:
            assert isinstance(get_stored_transitions(trainer).observation, jax.Array)
    train_quietly(env, 300, algorithm, out="mixed")
    assert read_checkpoint_bytes("mixed") == read_checkpoint_bytes("host")


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
def test_run_resumes_on_another_device(any_algorithm_class):
    for steps, device in (100, "gpu"), (200, "cpu"), (300, "gpu"):
        assert (
            train_quietly(
                EchoEnv, steps, make_small_algorithm(any_algorithm_class), out="run", device=device
            ).steps
            >= steps
        )


@pytest.mark.skipif(HAS_GPU, reason="has a GPU")
def test_missing_gpu_is_reported():
    for function in tandem.train, tandem.sweep:
        with pytest.raises(tandem.SettingError, match=r"finds no gpu.*cuda"):
            function(make_small_algorithm(), EchoEnv, out="run", device="gpu")
