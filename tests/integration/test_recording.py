"""`record` writes datasets that Minari reads, and cleans up after every failure."""

import json
import signal
import subprocess
from functools import partial
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from support import TANDEM_COMMAND, make_small_algorithm, read_files, train_quietly, wait_until
from support.envs import BaseTestEnv, EchoEnv, FaultyEnv
from support.limits import limit_file_size

import tandem
from tandem.cli.main import main
from tandem.datasets.reading import open_dataset
from tandem.envs.factory import EnvFactory


@pytest.fixture(scope="module")
def policy():
    return train_quietly(EchoEnv, 8, eval_every=0).policy


@pytest.fixture(autouse=True)
def _set_datasets_root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def train_policy(env, **options):
    return train_quietly(env, 8, eval_every=0, **options).policy


def test_minari_replays_what_the_command_records(capsys):
    train_policy("Pendulum-v1", out="run")
    assert main(["record", "run", "swing-v0", "--episodes=2", "--seed=5", "--max-steps=20"]) == 0
    assert "2 episodes (40 steps)" in capsys.readouterr().out
    dataset = minari.load_dataset("swing-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (2, 40)
    assert [episode["seed"] for episode in dataset.storage.get_episode_metadata([0, 1])] == [5, 6]
    env, episode = dataset.recover_environment(), dataset[1]
    observations = [env.reset(seed=6)[0], *(env.step(action)[0] for action in episode.actions)]
    assert (np.array(observations) == episode.observations).all()
    assert episode.truncations.tolist() == [False] * 19 + [True]
    assert not episode.terminations.any()

    files_before = read_files("swing-v0")
    assert main(["record", "run", "swing-v0"]) == 2
    assert read_files("swing-v0") == files_before


def test_dataset_id_is_derived_from_the_directory_name(policy):
    tandem.record(policy, EchoEnv, "my demos", episodes=1)
    assert minari.load_dataset("my demos").spec.dataset_name == "my-demos"


class MistypedEnv(BaseTestEnv):
    """Returns values that the dtypes of its space cannot all hold."""

    observation_space = Dict(
        counts=Tuple([Box(0, 9, (1,), np.int8), Box(0, 9, (1,), np.int8)]),
        mode=Discrete(2),
        time=Box(0, 2e9, (1,)),
    )

    def sample_observation(self):
        return {"counts": ([300], [3]), "mode": 1, "time": np.array([1.7e9 + 0.5])}


def test_observations_are_not_changed_by_a_cast():
    tandem.record(train_policy(MistypedEnv), MistypedEnv, "data-v0", episodes=1)
    observations = minari.load_dataset("data-v0")[0].observations
    assert observations["time"][0].item() == 1.7e9 + 0.5
    assert [values[0].item() for values in observations["counts"]] == [300, 3]
    assert observations["counts"][1].dtype == np.int8


class ContainerFlagEnv(EchoEnv):
    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, (terminated,), [truncated], info


def test_flags_in_containers_are_read_by_value(policy):
    tandem.record(policy, ContainerFlagEnv, "data-v0", episodes=1)
    episode = minari.load_dataset("data-v0")[0]
    assert episode.terminations.tolist() == [False] * 5


class CoinEnv(BaseTestEnv):
    """Rewards guessing a coin that the observation does not reveal."""

    action_space = Discrete(2)

    def compute_reward(self, action):
        return float(action == (self.np_random.random() > 0.5))


def test_sampling_is_independent_of_the_env_random_stream():
    policy = train_policy(CoinEnv, algorithm=make_small_algorithm(tandem.PPO))
    result = tandem.record(policy, CoinEnv, "data", 1, sample=True, env_kwargs={"length": 400})
    assert result.mean == pytest.approx(200, abs=40)


def test_time_limit_wrapper_overrides_the_default_episode_limit(policy):
    def make_env():
        return gym.wrappers.TimeLimit(BaseTestEnv(length=10**6), 10_001)

    assert tandem.record(policy, make_env, "data", episodes=1).lengths == [10_001]


class RemoteEnv(EchoEnv):
    def __init__(self, api_key=None, length=5, terminates=False):
        super().__init__(length, terminates)


@pytest.fixture
def remote_env_id(monkeypatch):
    spec = EnvSpec("Remote-v0", f"{__name__}:RemoteEnv", disable_env_checker=True)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    return spec.id


def test_env_kwargs_are_merged_and_secrets_are_not_stored(remote_env_id):
    policy = train_policy(remote_env_id, env_kwargs={"length": 3})
    result = tandem.record(policy, remote_env_id, "data-v0", 1, env_kwargs={"api_key": "hunter2"})
    assert result.lengths == [3]
    assert not any(b"hunter2" in data for data in read_files("data-v0").values())
    assert minari.load_dataset("data-v0").env_spec.kwargs == {"length": 3}


@pytest.mark.parametrize("has_identity", [True, False], ids=["tandem", "spec_only"])
def test_dataset_from_another_env_logs_a_warning(has_identity, caplog):
    policy, kwargs = train_policy("Pendulum-v1"), {"g": 1.0}
    tandem.record(policy, "Pendulum-v1", "data", 1, max_steps=2, env_kwargs=kwargs)
    if not has_identity:
        metadata = json.loads((path := Path("data/data/metadata.json")).read_text())
        del metadata["tandem_env"]
        path.write_text(json.dumps(metadata))
    for env, env_kwargs, is_different in [
        ("Pendulum-v1", kwargs, False),
        ("Pendulum-v1", kwargs | {"render_mode": "rgb_array"}, False),
        ("Pendulum-v1", None, True),
        ("Pendulum-v1", {"g": 2.0}, True),
        (lambda: gym.wrappers.ClipReward(gym.make("Pendulum-v1", g=1.0), -1, 0), None, True),
        (EchoEnv, None, True),
    ]:
        caplog.clear()
        with EnvFactory(env, env_kwargs) as env_factory:
            open_dataset(Path("data"), env_factory, policy.spaces.action)
        assert ("was recorded in Pendulum-v1" in caplog.text) == is_different, (env, env_kwargs)


def test_training_warns_of_demos_from_another_factory(policy, caplog):
    tandem.record(policy, partial(EchoEnv, 3), "data", episodes=1)
    train_policy(partial(EchoEnv, 3), demos="data")
    assert "was recorded in" not in caplog.text
    train_policy(partial(EchoEnv, 4), demos="data")
    assert "was recorded in" in caplog.text


@pytest.mark.parametrize("max_bytes", [100, 3_000, 20_000, 60_000])
def test_failed_write_raises_storage_error_and_leaves_no_files(policy, max_bytes):
    with pytest.raises(tandem.StorageError, match="Cannot write data"), limit_file_size(max_bytes):
        tandem.record(policy, partial(EchoEnv, 200), "data", episodes=30)
    assert not any(Path().iterdir())


class SignallingEnv(EchoEnv):
    def __init__(self, signal_number):
        super().__init__()
        self.signal_number = signal_number

    def compute_reward(self, action):
        if self.episode == 2:
            signal.raise_signal(self.signal_number)
        return 0.0


@pytest.mark.parametrize(
    ("env", "error"),
    [
        (FaultyEnv, tandem.EnvError),
        (partial(FaultyEnv, "crash"), ZeroDivisionError),
        (partial(SignallingEnv, signal.SIGINT), KeyboardInterrupt),
        (partial(SignallingEnv, signal.SIGTERM), SystemExit),
    ],
)
def test_interrupted_recording_leaves_no_files(policy, env, error):
    with pytest.raises(error):
        tandem.record(policy, env, "data")
    assert not any(Path().iterdir())


def test_next_recording_removes_the_files_of_a_killed_one_but_not_of_a_running_one():
    policy = train_policy("Pendulum-v1", out="run")
    command = [*TANDEM_COMMAND, "record", "run", "datasets/endless", "--episodes=1000000"]
    with subprocess.Popen(command) as process:
        try:
            (partial_file,) = wait_until(lambda: list(Path("datasets").rglob("*.hdf5")))
            tandem.record(policy, "Pendulum-v1", "datasets/first", 1, max_steps=2)
            assert partial_file.exists()
        finally:
            process.kill()
    tandem.record(policy, "Pendulum-v1", "datasets/second", 1, max_steps=2)
    assert sorted(path.name for path in Path("datasets").iterdir()) == ["first", "second"]
