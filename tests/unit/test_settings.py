import pickle
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pytest
from support import train_quietly
from support.envs import BaseTestEnv

import tandem
from tandem import SAC
from tandem.settings import Count, Settings, setting

if TYPE_CHECKING:
    from decimal import Decimal


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rte": 1}, "Unknown setting 'learning_rte'. Did you mean learning_rate"),
        ({"gamma": 1.5}, r"gamma cannot be 1.5. Expected float <= 1.0"),
        ({"gamma": float("nan")}, "gamma cannot be nan"),
        ({"learning_rate": float("inf")}, "Expected a finite number"),
        ({"batch_size": 0}, "batch_size cannot be 0. Expected int >= 1"),
        ({"batch_size": 2.5}, "batch_size cannot be 2.5"),
        ({"batch_size": True}, "batch_size cannot be True"),
        ({"critic_layers": (64, -1)}, "critic_layers cannot be"),
        ({"schedule": "linaer"}, "constant, linear, cosine"),
        ({"envs": "many"}, "Choose from: auto, or a number"),
        ({"envs": 0}, "envs cannot be 0. Expected int >= 1"),
        ({"schedule": print}, "Pass a value of a built-in type"),
        ({"gsde_period": 4}, "gsde_period does nothing while gsde is False. Set gsde to True"),
        ({"gsde": True, "gsde_layers": [8]}, "Set gsde_features to 'network'"),
        ({"prioritised": True, "recency": 2}, "recency does nothing while prioritised is True"),
        ({"final_rate_fraction": 0}, "does nothing with a constant schedule"),
        ({"history_encoder": "gru"}, "Increase history"),
        ({"critic_only": "key"}, "critic_only cannot be 'key'"),
        ({"temperature": 0}, "Turn learn_temperature off"),
    ],
)
def test_invalid_setting_error_names_setting(settings, message):
    with pytest.raises(tandem.SettingError, match=message):
        SAC(**settings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": -1}, "steps cannot be -1"),
        ({"seed": -1}, "seed cannot be -1"),
        ({"eval_evry": 1}, "Did you mean eval_every"),
        ({"stop_at": 1, "eval_every": 0}, "stop_at needs evaluations"),
        ({"tensorboard": True}, "Name one with out"),
        ({"algorithm": "sac"}, "is not an algorithm"),
        ({"algorithm": SAC(replay_size=2)}, "replay_size=2 must be at least envs"),
        ({"algorithm": SAC(replay_size=1e13)}, "Set replay_size to"),
        ({"algorithm": SAC(discrete_entropy=0.1)}, "discrete_entropy does nothing with Box"),
        ({"algorithm": SAC(discrete_period=3)}, "discrete_period does nothing with Box"),
        ({"algorithm": tandem.PPO(graph_size=8)}, "graph_size does nothing without a Graph"),
        ({"networks": {}}, "Pass a tandem.Networks"),
        ({"env_kwargs": ["a"]}, "Pass a dict"),
        ({"workers": 3, "algorithm": SAC(envs=2)}, "envs=2 must be at least workers=3"),
        ({"algorithm": tandem.TD3(gsde=True, replay_size=100)}, r"at least gsde_rollout \+ envs"),
        ({"callback": 3}, "callback cannot be 3"),
    ],
)
def test_invalid_train_argument_error_names_argument(arguments, message):
    with pytest.raises(tandem.SettingError, match=message):
        train_quietly(BaseTestEnv, **arguments)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gsde": True, "noise_std": 0}, "cannot start from noise_std=0"),
        ({"gsde": True, "gsde_log_std": -2, "noise_std": 0.3}, "noise_std does nothing"),
        ({"ou_theta": 1}, "Set noise to 'ou'"),
        ({"noise": "ou", "ou_theta": 3, "ou_dt": 1}, "would overshoot"),
    ],
)
def test_invalid_td3_noise_error_names_setting(settings, message):
    with pytest.raises(tandem.SettingError, match=message):
        tandem.TD3(**settings)


def test_values_convert_to_annotated_types():
    converted = SAC(replay_size=1e5, gamma=1, critics=np.int64(3), actor_layers=np.array([8, 8]))
    exact = SAC(replay_size=100_000, gamma=1.0, critics=3, actor_layers=(8, 8))
    assert SAC(schedule="Linear").schedule == "linear"
    assert repr(converted) == repr(exact)
    assert pickle.loads(pickle.dumps(converted)) == exact


def test_sac_paper_preset_matches_stable_baselines3():
    expected = {
        "learning_rate": 3e-4,
        "replay_size": 1_000_000,
        "warmup_steps": 100,
        "batch_size": 256,
        "tau": 0.005,
        "gamma": 0.99,
        "n_step": 1,
        "updates_per_step": 1,
        "actor_every": 1,
        "temperature": 1,
        "learn_temperature": True,
        "target_entropy": -1,
        "critics": 2,
        "pessimism": 1,
        "actor_layers": [256, 256],
        "critic_layers": [256, 256],
    }
    assert SAC.preset("paper").to_dict().items() >= expected.items()
    assert SAC.preset("paper", gamma=0.9).gamma == 0.9
    with pytest.raises(tandem.SettingError, match=r"Unknown preset 'papr'\. Did you mean paper"):
        SAC.preset("papr")


@pytest.mark.parametrize(
    ("algorithm_class", "expected"),
    [
        (
            tandem.TD3,
            {"critics": 2, "actor_every": 2, "batch_size": 100, "tau": 0.005, "noise_std": 0.1}
            | {"target_noise": 0.2, "target_noise_clip": 0.5, "actor_rate_factor": 1},
        ),
        (
            tandem.DDPG,
            {"critics": 1, "actor_every": 1, "batch_size": 64, "tau": 0.001, "noise_std": 0.2}
            | {"target_noise": 0, "noise": "ou", "critic_decay": 0.01, "actor_rate_factor": 0.1},
        ),
    ],
)
def test_paper_presets_match_published_values(algorithm_class, expected):
    common = {"actor_layers": [400, 300], "critic_layers": [400, 300], "learning_rate": 1e-3}
    assert algorithm_class.preset("paper").to_dict().items() >= (common | expected).items()
    assert algorithm_class.preset("paper", gsde=True, prioritised=True).gsde


def test_given_names_survive_replace_and_pickling():
    settings = SAC(gamma=0.99, batch_size="auto")
    assert settings.given_names == {"gamma"}
    assert settings == SAC() and hash(settings) == hash(SAC())
    copy = replace(pickle.loads(pickle.dumps(settings)), tau=0.5)
    assert copy.given_names == {"gamma", "tau"}
    assert copy.resolve_auto_values(batch_size=8).given_names == {"gamma", "tau"}
    assert copy.replace_values(critics=copy.critics).given_names == {"gamma", "tau", "critics"}
    assert SAC.preset("paper", history=1).given_names == {*SAC.presets["paper"], "history"}


@dataclass(frozen=True, kw_only=True)
class ExampleSettings(Settings):
    enabled: bool = setting(False, "Enables period.")
    period: Count = setting(4, "Inactive by default.", enabled=True)
    scale: float = setting(2.0, "Did not exist in the stored run.", legacy=1.0)


def test_from_stored_ignores_current_defaults_and_removed_settings():
    settings = ExampleSettings.from_stored({"enabled": False, "period": 9, "removed": 1})
    assert settings.to_dict() == {"enabled": False, "period": 9, "scale": 1.0}
    assert replace(settings, scale=3).period == 9
    with pytest.raises(tandem.SettingError, match="period does nothing"):
        replace(settings, period=8)
    with pytest.raises(tandem.SettingError, match="period cannot be 0"):
        ExampleSettings.from_stored({"period": 0})


def test_annotations_may_name_types_that_exist_only_for_type_checking():
    @dataclass(frozen=True, kw_only=True)
    class DeferredSettings(ExampleSettings):
        defaults: ClassVar = {"scale": 5.0}
        table: ClassVar[Decimal | None] = None
        bounds: tuple[Decimal, ...] = setting((), "Has an unresolvable annotation.")

    assert (
        DeferredSettings(bounds=(1, 2)).to_dict().items()
        >= {"scale": 5.0, "bounds": [1, 2]}.items()
    )
    with pytest.raises(tandem.SettingError, match="scale cannot be 'large'"):
        DeferredSettings(scale="large")


@pytest.mark.parametrize(("name", "value"), [("gsde", True), ("smoothness", 0.1)])
def test_qsm_rejects_unsupported_feature_by_name(name, value):
    with pytest.raises(tandem.SettingError, match=f"'{name}': this algorithm does not support"):
        tandem.QSM(**{name: value})
