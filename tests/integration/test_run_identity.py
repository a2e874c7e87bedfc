"""A stored run resumes after defaults change, and is never taken for a run of another task."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

import pytest
from support import (
    SMALL_OFF_POLICY,
    STORED_RUNS,
    make_small_algorithm,
    read_checkpoint_bytes,
    train_quietly,
)
from support.envs import BaseTestEnv, EchoEnv

import tandem
from tandem.cli.main import main
from tandem.settings import setting


@dataclass(frozen=True, kw_only=True)
class FutureSAC(tandem.SAC):
    """SAC with changed active and inactive defaults, and a new setting."""

    defaults: ClassVar = {"gamma": 0.5, "gsde_period": 7, "rms_norm": False}
    novelty: float = setting(1.0, "Newer than the stored runs.", legacy=0.0)


def test_policy_loads_after_defaults_change():
    policy = tandem.load(STORED_RUNS / "sac", FutureSAC)
    assert policy([1, 0, 0]) == tandem.load(STORED_RUNS / "sac")([1, 0, 0])
    assert policy.origin.settings["novelty"] == 0


def test_same_call_resumes_after_defaults_change():
    train_quietly(EchoEnv, 200, out="uninterrupted")
    train_quietly(EchoEnv, 100, out="resumed")
    run = train_quietly(EchoEnv, 200, FutureSAC(**SMALL_OFF_POLICY), out="resumed")
    assert (run.policy.origin.settings["gamma"], run.policy.origin.settings["novelty"]) == (0.99, 0)
    actual, expected = read_checkpoint_bytes("resumed"), read_checkpoint_bytes("uninterrupted")
    assert actual | {"policy": None} == expected | {"policy": None}


def test_stored_config_resumes_after_defaults_change(monkeypatch):
    monkeypatch.setattr("tandem.algorithms.sac.SAC", FutureSAC)
    shutil.copytree(STORED_RUNS / "sac", "run")
    assert main(["train", "sac", "Pendulum-v1", "--config=run/config.toml", "--out=run"]) == 0


def test_omitted_and_auto_settings_and_seed_come_from_run():
    train_quietly(EchoEnv, 200, out="uninterrupted", seed=3)
    train_quietly(EchoEnv, 100, out="resumed", seed=3)
    train_quietly(EchoEnv, 200, tandem.SAC(batch_size="auto"), out="resumed")
    assert read_checkpoint_bytes("resumed") == read_checkpoint_bytes("uninterrupted")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algorithm": tandem.SAC(gamma=0.99)}, "gamma is 0.9 there and 0.99 here"),
        ({"algorithm": FutureSAC(novelty=1)}, "novelty is 0.0 there and 1.0 here"),
        ({"algorithm": tandem.SAC.preset("paper")}, "batch_size is 16 there and 256 here"),
        ({"seed": 0}, "seed is 3 there and 0 here"),
    ],
)
def test_given_value_that_equals_default_is_still_compared(changes, message):
    train_quietly(EchoEnv, 8, make_small_algorithm(gamma=0.9), out="run", seed=3)
    with pytest.raises(tandem.SettingError, match=message):
        train_quietly(EchoEnv, 8, out="run", **{"algorithm": tandem.SAC()} | changes)


def test_config_with_removed_setting_is_accepted_only_if_inactive(capsys):
    config = Path(shutil.copy(STORED_RUNS / "qsm" / "config.toml", "old.toml"))
    command = ["train", "qsm", "Pendulum-v1", "--config=old.toml", "--steps=4", "--eval-every=0"]
    assert main(command) == 0
    config.write_text(config.read_text().replace("gsde = false", "gsde = true"))
    assert main(command) == 2
    assert "does not support gSDE" in capsys.readouterr().err


def make_short_env():
    return BaseTestEnv(length=2)


def make_long_env():
    return BaseTestEnv(length=9)


def make_env_from_file(path):
    return BaseTestEnv(length=int(path.read_text()))


@pytest.mark.parametrize(
    ("stored", "requested"),
    [
        ({"env": make_short_env}, {"env": make_long_env}),
        ({"env": partial(BaseTestEnv, 2)}, {"env": partial(BaseTestEnv, 9)}),
        (
            {"env": make_env_from_file, "env_kwargs": {"path": Path("short.txt")}},
            {"env": make_env_from_file, "env_kwargs": {"path": Path("long.txt")}},
        ),
    ],
)
def test_different_factory_or_argument_is_rejected(stored, requested):
    Path("short.txt").write_text("2")
    Path("long.txt").write_text("9")
    train_quietly(steps=8, out="run", **stored)
    with pytest.raises(tandem.SettingError, match="holds a different run: env"):
        train_quietly(steps=12, out="run", **requested)
    assert train_quietly(steps=12, out="run", **stored).steps == 12
