"""The transitions that reach the replay buffer, from each type of environment."""

from contextlib import closing
from functools import partial
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from support import (
    REQUIRES_DM_CONTROL,
    get_stored_transitions,
    make_small_algorithm,
    open_trainer,
    read_checkpoint_bytes,
    train_quietly,
)
from support.envs import BaseTestEnv, CountingEnv, EchoEnv, FaultyEnv, make_env_class

import tandem

MEMBER_FACTORIES = [partial(CountingEnv, 3, True, 0), partial(CountingEnv, 5, False, 1)]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("vector_type", "algorithm_class"),
    [
        *product(["sync", "wrapped"], [tandem.SAC, tandem.TD3, tandem.DDPG, tandem.PPO]),
        ("async", tandem.SAC),
    ],
)
def test_transitions_stay_within_episodes(mode, vector_type, algorithm_class):
    if vector_type == "async":
        envs = AsyncVectorEnv(MEMBER_FACTORIES, autoreset_mode=mode, context="spawn")
    else:
        envs = SyncVectorEnv(MEMBER_FACTORIES, autoreset_mode=mode, copy=False)
    algorithm = make_small_algorithm(algorithm_class, warmup_steps=10_000)
    env = VectorWrapper(envs) if vector_type == "wrapped" else envs
    with closing(envs), open_trainer(40, algorithm, env) as trainer:
        batch, rows = get_stored_transitions(trainer), trainer.buffer.export_rows(0)
        episode_count = trainer.get_metrics()["episodes"]

    observations, next_observations = batch.observation, batch.next_observation
    env_indices, _, time_steps = next_observations.T
    assert (next_observations - observations == [0, 0, 1]).all()
    assert (rows["terminated"] == ((env_indices == 0) & (time_steps == 3))).all()
    is_first = observations[:, 2] == 0
    assert ((rows["previous"] == -1) == is_first).all()
    assert (next_observations[rows["previous"][~is_first]] == observations[~is_first]).all()
    assert episode_count == (time_steps == 3 + 2 * env_indices).sum()


@pytest.mark.parametrize("env_count", [1, 4])
def test_environment_may_reuse_its_observation_array(any_algorithm_class, env_count):
    class BufferReusingEnv(CountingEnv):
        buffer = np.zeros(3, np.float32)

        def sample_observation(self):
            self.buffer[:] = super().sample_observation()
            return self.buffer

    env_indices = iter(range(env_count))
    algorithm = make_small_algorithm(any_algorithm_class, envs=env_count)
    with open_trainer(
        12, algorithm, lambda: BufferReusingEnv(5, False, next(env_indices))
    ) as trainer:
        batch = get_stored_transitions(trainer)
    assert (batch.next_observation - batch.observation == [0, 0, 1]).all()


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("reward", np.nan, "the reward is nan"),
        ("reward", 1e300, r"the reward is 1e\+300"),
        ("reward", [1, 2], "the reward is .*not one real number"),
        ("observation", np.nan, r"observation\[2\] is nan"),
        ("observation", -np.inf, r"observation\[2\] is -inf"),
    ],
)
def test_invalid_value_is_located_and_earlier_steps_are_saved(
    field, value, message, any_algorithm_class
):
    fault_steps = iter([0, 37])

    def create_env():
        return FaultyEnv(field, value, next(fault_steps, 0))

    options = {
        "algorithm": make_small_algorithm(any_algorithm_class, envs=2),
        "eval_every": 0,
        "horizon": 200,
    }
    with pytest.raises(tandem.EnvError, match=f"environment 1 of FaultyEnv, .* step 37, {message}"):
        train_quietly(create_env, out="interrupted", **options)
    assert tandem.load("interrupted").origin.steps == 72

    for output_directory in "interrupted", "uninterrupted":
        train_quietly(create_env, out=output_directory, **options)
    assert read_checkpoint_bytes("interrupted") == read_checkpoint_bytes("uninterrupted")


def test_invalid_value_from_vector_environment_is_located():
    envs = VectorWrapper(SyncVectorEnv([EchoEnv, partial(FaultyEnv, "observation", np.nan, 7)]))
    with pytest.raises(tandem.EnvError, match=r"environment 1 .* step 7, observation\[2\] is nan"):
        train_quietly(envs)


def test_exception_from_environment_propagates():
    with pytest.raises(ZeroDivisionError):
        train_quietly(FaultyEnv("crash"), out="run")
    assert tandem.load("run").origin.steps == 36


def test_legacy_gym_interface_is_rejected():
    class LegacyEnv(BaseTestEnv):
        def step(self, action):
            return self.sample_observation(), 0.0, False, {}

    with pytest.raises(tandem.EnvError, match="step did not return"):
        train_quietly(LegacyEnv)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_actions_have_the_shape_dtype_and_bounds_of_the_space(dtype, any_algorithm_class):
    low = np.array([[-1, 0, 10], [0.1, -7, 3]], dtype)
    space = Box(low, low + np.array([2, 0.1, 0], dtype), dtype=dtype)
    env = make_env_class(Box(0, 1, (2, 2)), space)()
    policy = train_quietly(env, algorithm=make_small_algorithm(any_algorithm_class)).policy
    assert all(space.contains(action) and action.dtype == dtype for action in env.received_actions)
    assert policy(np.zeros((7, 2, 2))).shape == (7, 2, 3)


def test_only_environments_that_tandem_created_are_closed():
    created_envs, eval_env = [], BaseTestEnv()
    train_quietly(
        lambda: created_envs.append(BaseTestEnv()) or created_envs[-1], 8, eval_env=eval_env
    )
    assert [env.closed for env in created_envs] == [True] * 4
    assert not eval_env.closed


@pytest.mark.parametrize(
    ("env", "algorithm", "message"),
    [
        ("Pendulm-v1", None, "Unknown environment 'Pendulm-v1'. Did you mean Pendulum-v1"),
        ("halfcheetah-v5", None, "Did you mean HalfCheetah-v5"),
        ("Hopper-v3", None, "Cannot make Hopper-v3"),
        ("", None, "Unknown environment"),
        ("CartPole-v1", tandem.TD3(), r"td3 .*Discrete\(2\) actions.* sac, efficient-zero, rein"),
        ("CartPole-v1", tandem.SAC(gsde=True), r"gsde does nothing with Discrete\(2\) actions"),
        pytest.param(
            "dm_control/cartpole-swingp-v0",
            None,
            "Did you mean dm_control/cartpole-swingup-v0",
            marks=REQUIRES_DM_CONTROL,
        ),
        (make_env_class(Box(0, 1), Box(-np.inf, np.inf)), tandem.DDPG(), "unbounded"),
        ("missing.py:Env", None, "There is no file missing.py"),
        ("missing.py", None, "missing.py:MyEnv"),
        ("no.module:Env", None, "There is no module 'no.module'"),
        ("support.envs:EckoEnv", None, "Did you mean EchoEnv"),
        (42, None, "42 is not a Gymnasium environment"),
        (gym.Env(), None, "has no observation_space"),
        (BaseTestEnv(), make_small_algorithm(envs=2), "cannot be created from one instance"),
        (partial(lambda env: env, BaseTestEnv()), None, "same environment twice"),
        (
            SyncVectorEnv(MEMBER_FACTORIES),
            make_small_algorithm(envs=3),
            "envs is 3, and the vector environment has 2",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_unusable_environment_is_rejected_before_any_output(env, algorithm, message, tmp_path):
    with pytest.raises(tandem.Error, match=message):
        train_quietly(env, algorithm=algorithm, out="run")
    assert not (tmp_path / "run").exists()


def test_images_from_members_that_reset_simultaneously():
    env_class = make_env_class(Box(0, 255, (64, 64, 3), np.uint8), Box(0, 1))
    envs = VectorWrapper(SyncVectorEnv([env_class] * 2))
    with open_trainer(24, make_small_algorithm(), envs) as trainer:
        batch = get_stored_transitions(trainer)
    assert (batch.next_observation[:8] == batch.observation[2:10]).all()


def test_error_inside_constructor_keeps_its_traceback():
    class BrokenEnv(BaseTestEnv):
        def __init__(self):
            super().__init__(size=3)

    gym.register("Broken-v0", BrokenEnv)
    for env in BrokenEnv, "Broken-v0":
        with pytest.raises(TypeError, match="'size'"):
            train_quietly(env)
