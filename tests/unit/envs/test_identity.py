"""Which environments count as the same."""

import enum
import json
import os
import subprocess
import sys
import time
from argparse import Namespace
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import ClipReward, TimeLimit, TransformReward
from support.batched_envs import ScalarEnv, collect_observations, open_training_envs

from tandem.envs.arguments import format_env_kwargs, parse_env_kwargs
from tandem.envs.factory import EnvFactory
from tandem.envs.format_1 import upgrade_env_name
from tandem.envs.identity import find_difference

SOURCE = """
import gymnasium as gym
AMOUNT = {}
class Plant(gym.Env):
    def __init__(self, options=None): self.options = options
    def step(self, action): return 0, AMOUNT, action in {{"a", "b", "c"}}, False, {{}}
def create_plant(): return Plant({{"x", "y", "z"}})
"""


class Level(enum.Enum):
    EASY, HARD = 1, 2


@dataclass
class Config:
    gain: float


class ParameterisedEnv(ScalarEnv):
    def __init__(self, value=1, position=0.0, mass=1, api_key=None, log=None):
        self.value, self.position, self.log = value, position, log
        self.inertia = 2 * float(mass)
        self.header, self.start_time = f"Bearer {api_key}", time.time() + mass

    def compute_observation(self, action):
        self.position += 1
        if self.log is not None:
            self.log.append(action)
        return self.position


class ScaleWrapper(gym.Wrapper):
    def __init__(self, env, scale):
        super().__init__(env)
        self._scale = scale


def make_closure(value):
    return lambda: ParameterisedEnv(value)


def make_local_class(value):
    class LocalEnv(ScalarEnv):
        def compute_observation(self, action):
            return value

    return LocalEnv


def get_identity(env, **kwargs):
    with EnvFactory(env, kwargs) as factory:
        return json.loads(json.dumps(factory.identity, allow_nan=False))


def are_same(first, second):
    return find_difference(first, second) is None


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (1.5, np.inf),
        (Path("2023.csv"), Path("2024.csv")),
        (np.zeros(5000), np.eye(1, 5000, 2500)[0]),
        (list(range(100)), list(range(1, 101))),
        (Config(1), Config(2)),
        (Level.EASY, Level.HARD),
        ({"a": [{1, 2}]}, {"a": [{1, 3}]}),
        (b"a", b"b"),
        (np.random.default_rng(1), np.random.default_rng(2)),
        (date(2023, 1, 1), date(2024, 1, 1)),
        (np.sin, np.cos),
        (lambda x: x + 1, lambda x: x - 1),
        (gym.spaces.Discrete(2), gym.spaces.Discrete(3)),
    ],
)
@pytest.mark.parametrize(
    "describe_env",
    [
        lambda value: get_identity(ParameterisedEnv, value=value),
        lambda value: get_identity(partial(ParameterisedEnv, value)),
        lambda value: get_identity(make_closure(value)),
        lambda value: get_identity(lambda value=value: ParameterisedEnv(value)),
        lambda value: get_identity(ParameterisedEnv(value)),
        lambda value: get_identity(ScaleWrapper(ScalarEnv(), value)),
        lambda value: get_identity(SyncVectorEnv([ParameterisedEnv, make_closure(value)])),
    ],
    ids=["kwargs", "partial", "closure", "default", "instance", "wrapper", "vector"],
)
def test_argument_determines_identity(describe_env, first, second):
    assert describe_env(first) == describe_env(first)
    assert not are_same(describe_env(first), describe_env(second))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda: ParameterisedEnv(value=100), lambda: ParameterisedEnv(value=-100)),
        (lambda: ParameterisedEnv(value=2), lambda: ParameterisedEnv(mass=2)),
        (ParameterisedEnv(mass=1), ParameterisedEnv(mass=2)),
        (make_local_class(1), make_local_class(2)),
        (TimeLimit(ScalarEnv(), 5), TimeLimit(ScalarEnv(), 6)),
        (ClipReward(ScalarEnv(), 0, 1), ClipReward(ScalarEnv(), 0, 2)),
        (TransformReward(ScalarEnv(), lambda r: r), TransformReward(ScalarEnv(), lambda r: -r)),
        (gym.make("FrozenLake-v1", desc=["SG"]), gym.make("FrozenLake-v1", desc=["GS"])),
    ],
)
def test_different_environments_differ(first, second):
    assert not are_same(get_identity(first), get_identity(second))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (ParameterisedEnv, partial(ParameterisedEnv, 1.0)),
        (partial(ParameterisedEnv, (1, 2)), partial(ParameterisedEnv, value=np.array([1, 2]))),
        ("Pendulum-v1", gym.make("Pendulum-v1", render_mode="rgb_array")),
        (partial(ParameterisedEnv, api_key="a"), ParameterisedEnv),
        (ParameterisedEnv(api_key="a"), ParameterisedEnv(api_key="b")),
        (lambda: ParameterisedEnv(2, api_key="a"), lambda: ParameterisedEnv(2, api_key="b" + "c")),
        (lambda: ParameterisedEnv(1, 0, 1, "a"), lambda: ParameterisedEnv(1, 0, 1, "b")),
        (lambda: ParameterisedEnv({"token": "a"}), lambda: ParameterisedEnv({"token": "b"})),
        (lambda: ParameterisedEnv("db://u:a@host"), lambda: ParameterisedEnv("db://u:b@host")),
    ],
)
def test_spellings_and_secrets_do_not_affect_identity(first, second):
    assert get_identity(first) == get_identity(second)


def test_only_the_accessed_settings_affect_identity():
    def describe_env(gain, steps, credential):
        flags, table = Namespace(gain=gain, steps=steps), {"mass": 1, "steps": steps}
        return get_identity(lambda: ParameterisedEnv(flags.gain, table["mass"], api_key=credential))

    assert describe_env(1, 100, "a") == describe_env(1, 200, "b") != describe_env(2, 100, "a")


def test_recorded_arguments_have_the_same_identity():
    kwargs = {"value": [Path("data.csv"), np.float32([0.1] * 100), {np.inf}]}
    recorded = parse_env_kwargs(format_env_kwargs(kwargs))
    assert get_identity(ParameterisedEnv, **recorded) == get_identity(ParameterisedEnv, **kwargs)


def test_stepping_does_not_change_identity():
    instance, log = ParameterisedEnv(position=3.0, log=[]), []
    for env in instance, lambda: ParameterisedEnv(log=log):
        expected = get_identity(env)
        for _ in range(2):
            with open_training_envs(env) as envs:
                collect_observations(envs, 3)
            assert get_identity(env) == expected
    expected = get_identity(instance)
    instance.step(np.ones(1))
    assert get_identity(instance) == expected


def test_class_may_be_edited_or_moved_but_not_both():
    def describe_file(name, amount):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(SOURCE.format(amount))
        return get_identity(f"{name}:Plant")

    original = describe_file("a/plant.py", 1)
    assert are_same(original, describe_file("a/plant.py", 2))
    assert are_same(original, describe_file("b/renamed.py", 1))
    assert "Plant" in find_difference(original, describe_file("b/plant.py", 2))


def test_path_is_compared_by_location_or_content(monkeypatch):
    identities = []
    for directory, content in ("a", "1"), ("b", "1"), ("c", "2"):
        Path(directory).mkdir()
        Path(directory, "data.csv").write_text(content)
        with monkeypatch.context() as patch:
            patch.chdir(directory)
            identities.append(get_identity(ParameterisedEnv, value=Path("data.csv")))
    assert get_identity(ParameterisedEnv, value=Path("a/data.csv").resolve()) == identities[0]
    assert [are_same(identities[0], each) for each in identities] == [True, True, False]


def test_script_in_another_process_equals_file_reference():
    program = "import json; from tandem.envs.factory import EnvFactory\n"
    program += "if __name__ == '__main__': print(json.dumps(EnvFactory(create_plant).identity))"
    Path("plant.py").write_text(SOURCE.format(1) + program)
    output = subprocess.check_output(
        [sys.executable, Path("plant.py").resolve()],
        cwd=Path.cwd().parent,
        env=os.environ | {"PYTHONHASHSEED": "123"},
    )
    assert json.loads(output) == get_identity("plant.py:create_plant")


def test_function_is_compared_without_its_code_across_python_versions():
    saved = get_identity(make_closure(1))
    saved["factory"] |= {"@python": "3.0", "code": "other bytecode"}
    assert are_same(saved, get_identity(make_closure(1)))
    assert not are_same(saved, get_identity(make_closure(2)))
    saved["factory"]["function"] = "create_other_env"
    assert not are_same(saved, get_identity(make_closure(1)))


def test_difference_names_the_argument():
    first, second = (get_identity("Pendulum-v1", g=g) for g in (2, 3.5))
    assert find_difference(first, second) == "arguments.g is 2 there and 3.5 here"


def test_suite_wrappers_are_not_recorded_and_format_1_name_matches():
    with EnvFactory("MinAtar/Breakout-v1") as factory:
        assert factory.name == "MinAtar/Breakout-v1" and "wrappers" not in factory.identity
        assert factory.matches_format_1("Reseeded of Forgetful of MinAtar/Breakout-v1", [])
        assert not factory.matches_format_1("Reseeded of Forgetful of MinAtar/Asterix-v1", [])


def test_format_1_arguments_match_the_original_call():
    kwargs = {"api_key": "new", "log": Path("log"), "mass": 2, "value": (np.ones(1), np.inf)}
    saved = ["api_key='old'", "log='<PosixPath object>'", "mass=2", "value=([1.0], inf)"]
    for mass, expected in (2, True), (3, False):
        with EnvFactory(ParameterisedEnv, kwargs | {"mass": mass}) as factory:
            assert factory.matches_format_1("ParameterisedEnv", saved) == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("(api_key='a, b')", ""),
        ("(g=2, token=123)", "(g=2)"),
        ("(token='a', g=2, secret='b', h=1)", "(g=2, h=1)"),
    ],
)
def test_upgrade_env_name_removes_secrets(arguments, expected):
    assert upgrade_env_name(f"Remote-v0{arguments}") == f"Remote-v0{expected}"
