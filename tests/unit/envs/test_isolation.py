"""Each environment has private random streams, whichever generator it uses."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from support import read_checkpoint_bytes, train_quietly
from support.batched_envs import ScalarEnv, collect_observations, open_training_envs, step_envs

from tandem.envs.isolation import MONITORED_CALL_COUNT, IsolatedEnv

# ruff: noqa: NPY002 (The legacy global generator is the subject of these tests.)

MODULE_RNG = np.random.default_rng(0)
REBOUND_RNG = None


class StandardEnv(ScalarEnv):
    def compute_observation(self, action):
        return self.np_random.random()


class NumpyGlobalEnv(ScalarEnv):
    def start_episode(self, seed):
        if seed is not None:
            np.random.seed(seed)

    def compute_observation(self, action):
        return np.random.randn()


class PythonGlobalEnv(ScalarEnv):
    def compute_observation(self, action):
        return random.gauss()


class LibraryGlobalEnv(ScalarEnv):
    def compute_observation(self, action):
        return scipy.stats.uniform.rvs()  # SciPy draws from NumPy's global generator.


class AttributeEnv(ScalarEnv):
    def __init__(self, rng=None):
        self.rng = rng or np.random.RandomState(0)

    def compute_observation(self, action):
        return self.rng.random()


class NestedAttributeEnv(ScalarEnv):
    def start_episode(self, seed):
        if seed is not None:
            self.simulator = SimpleNamespace(rng=random.Random(seed))

    def compute_observation(self, action):
        return self.simulator.rng.random()


class ClassAttributeEnv(ScalarEnv):
    rng = np.random.default_rng(0)

    def compute_observation(self, action):
        return self.rng.random()


class ModuleVariableEnv(ScalarEnv):
    def compute_observation(self, action):
        return MODULE_RNG.random()


class ReboundVariableEnv(ScalarEnv):
    def start_episode(self, seed):
        global REBOUND_RNG
        if seed is not None:
            REBOUND_RNG = np.random.default_rng(seed)

    def compute_observation(self, action):
        return REBOUND_RNG.random()


class SpaceSamplingEnv(ScalarEnv):
    def compute_observation(self, action):
        return self.observation_space.sample()[0]


RANDOM_ENVS = [
    StandardEnv,
    NumpyGlobalEnv,
    PythonGlobalEnv,
    LibraryGlobalEnv,
    AttributeEnv,
    partial(AttributeEnv, np.random.default_rng(0)),
    NestedAttributeEnv,
    ClassAttributeEnv,
    ModuleVariableEnv,
    ReboundVariableEnv,
    SpaceSamplingEnv,
]
EACH_RANDOM_ENV = pytest.mark.parametrize("env", RANDOM_ENVS)
STEP_COUNT = 2 * MONITORED_CALL_COUNT


def record_stream(env, seed=0, env_count=2, **options):
    with open_training_envs(env, env_count, seed, **options) as envs:
        return collect_observations(envs, STEP_COUNT)


@EACH_RANDOM_ENV
def test_evaluation_does_not_alter_training_stream(env):
    with open_training_envs(env, 2) as training, open_training_envs(env) as evaluation:
        chunks = []
        for _ in range(STEP_COUNT // 2):
            chunks.append(collect_observations(training, 2))
            evaluation.reset(10_000)
            collect_observations(evaluation, 3)
    assert np.array_equal(np.concatenate(chunks), record_stream(env))


@EACH_RANDOM_ENV
def test_copies_and_seeds_never_repeat_a_value(env):
    values = np.array([record_stream(env, seed) for seed in (0, 100)])
    assert len(np.unique(values)) == values.size


@EACH_RANDOM_ENV
@pytest.mark.parametrize("saved_step", [2, 4, 6, 20, 22])
def test_resumption_is_exact(env, saved_step, caplog):
    with open_training_envs(env, 2) as envs:
        collect_observations(envs, saved_step)
        state = envs.get_state()
        expected = collect_observations(envs, STEP_COUNT)
    with open_training_envs(env, 2) as envs:
        envs.set_state(state._replace(metadata=json.loads(json.dumps(state.metadata))))
        assert not envs.resume_episodes().any()
        assert np.array_equal(collect_observations(envs, STEP_COUNT), expected)
    assert not caplog.text


@pytest.mark.parametrize("env", [NumpyGlobalEnv, PythonGlobalEnv, ModuleVariableEnv])
def test_threads_do_not_affect_each_other(env):
    seeds = 0, 100, 200
    with ThreadPoolExecutor(len(seeds)) as pool:
        actual = list(pool.map(partial(record_stream, env), seeds))
    assert np.array_equal(actual, [record_stream(env, seed) for seed in seeds])


def test_torch_generators_are_isolated_and_restored():
    torch = pytest.importorskip("torch")

    class TorchEnv(ScalarEnv):
        def __init__(self):
            self.rng = torch.Generator()

        def compute_observation(self, action):
            return float(torch.rand(()) + torch.rand((), generator=self.rng))

    caller_state, expected = torch.get_rng_state(), record_stream(TorchEnv)
    assert torch.equal(torch.get_rng_state(), caller_state)
    assert len(np.unique(expected)) == expected.size
    with open_training_envs(TorchEnv, 2) as envs:
        collect_observations(envs, 6)
        state = envs.get_state()
    with open_training_envs(TorchEnv, 2) as envs:
        envs.set_state(state)
        assert not envs.resume_episodes().any()
        assert np.array_equal(collect_observations(envs, STEP_COUNT - 6), expected[6:])


def test_workers_have_the_same_streams():
    assert np.array_equal(record_stream(PythonGlobalEnv, workers=2), record_stream(PythonGlobalEnv))


def test_vector_environment_is_isolated():
    first, second = (
        record_stream(VectorWrapper(SyncVectorEnv([PythonGlobalEnv] * 2))) for _ in range(2)
    )
    assert np.array_equal(first, second)


def test_global_generators_of_the_caller_are_preserved():
    def sample_after(envs):
        np.random.seed(1)
        random.seed(1)
        for env in envs:
            record_stream(env)
        return np.random.random(), random.random()

    assert sample_after([NumpyGlobalEnv, PythonGlobalEnv]) == sample_after([])


def test_standard_environment_is_unaffected_and_stepped_directly():
    env, reference = IsolatedEnv(gym.make("Pendulum-v1")), gym.make("Pendulum-v1")
    assert np.array_equal(env.reset(seed=3)[0], reference.reset(seed=3)[0])
    for _ in range(MONITORED_CALL_COUNT):
        env.step(np.zeros(1))
    assert env.step == env.env.step
    assert np.array_equal(env.reset()[0], reference.reset()[0])


def test_replacement_episodes_depend_on_the_seed():
    def record_resumed_stream(seed):
        with open_training_envs(VectorWrapper(SyncVectorEnv([StandardEnv])), 1, seed) as envs:
            step_envs(envs)
            envs.set_state(envs.get_state())
            assert envs.resume_episodes().all()
            return collect_observations(envs, 3)

    assert not np.intersect1d(record_resumed_stream(0), record_resumed_stream(1)).size


def test_training_is_independent_of_evaluation_and_interruption():
    train_quietly(NumpyGlobalEnv, 96, out="whole", eval_every=0)
    for steps in 48, 96:
        train_quietly(NumpyGlobalEnv, steps, out="parts", eval_every=24, horizon=96)
    assert read_checkpoint_bytes("parts") == read_checkpoint_bytes("whole")
