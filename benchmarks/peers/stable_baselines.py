"""Stable-Baselines3 (SB3) and SBX, which share an interface. `package` is the one to import."""

import time
from collections.abc import Callable
from importlib import import_module

import numpy as np

from benchmarks.curves import CurveRecorder
from benchmarks.profiling import get_peak_megabytes, measure_median_seconds

PACKAGES = {"sb3": "stable_baselines3", "sbx": "sbx"}
COMPILATION_STEPS = 100
"""Steps per environment between the first update and the start of the clock."""
SURVEY_SECONDS = 4
TANDEM_OFF_POLICY_SETTINGS = {"batch_size": 64, "n_steps": 2, "train_freq": 8, "gradient_steps": 16}
TANDEM_LAYERS = {"pi": [64, 64], "qf": [128, 128]}


def _compute_warmup_steps(action_size: int) -> int:
    return min(600 * action_size, 5000)


def _train_model(
    model: object,
    recorder: CurveRecorder,
    normalise: Callable[[np.ndarray], np.ndarray] = np.asarray,
    schedule_steps: int | None = None,
) -> None:
    clock_start_step = model.n_envs
    if hasattr(model, "learning_starts"):
        clock_start_step = model.learning_starts + COMPILATION_STEPS * model.n_envs

    def select_action(observation: np.ndarray) -> np.ndarray:
        return model.predict(normalise(observation), deterministic=True)[0]

    def should_continue(*_: object) -> bool:
        if model.num_timesteps == clock_start_step:
            recorder.start_clock(clock_start_step)
        return not recorder.record_point(model.num_timesteps, select_action)

    model.learn(schedule_steps or recorder.step_limit, callback=should_continue)


def train_with_defaults(
    recorder: CurveRecorder, seed: int, package: str, algorithm: str, **settings: object
) -> None:
    """Train the class `algorithm` of `package`, with `settings` in place of its defaults."""
    model_class = getattr(import_module(PACKAGES[package]), algorithm)
    env = recorder.task.make_training_env()
    _train_model(model_class("MlpPolicy", env, seed=seed, **settings), recorder)


def train_td3(recorder: CurveRecorder, seed: int, package: str, **settings: object) -> None:
    """Train TD3 with two layers of 256 and the zoo's action noise. The default has no noise."""
    from stable_baselines3.common.noise import NormalActionNoise

    shape = recorder.task.make_training_env().action_space.shape
    noise = NormalActionNoise(np.zeros(shape), np.full(shape, 0.1))
    settings |= {"action_noise": noise, "policy_kwargs": {"net_arch": [256, 256]}}
    train_with_defaults(recorder, seed, package, "TD3", **settings)


def train_zoo_ppo(recorder: CurveRecorder, seed: int) -> None:
    """Train SB3's PPO with the RL Baselines3 Zoo's settings for CartPole-v1, or else Hopper's."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize
    from torch import nn

    env_id = recorder.task.env_id
    if env_id == "CartPole-v1":
        model = PPO(
            "MlpPolicy",
            make_vec_env(env_id, n_envs=8, seed=seed),
            seed=seed,
            n_steps=32,
            batch_size=256,
            n_epochs=20,
            gamma=0.98,
            gae_lambda=0.8,
            learning_rate=lambda remaining_fraction: 1e-3 * remaining_fraction,
            clip_range=lambda remaining_fraction: 0.2 * remaining_fraction,
        )
        return _train_model(model, recorder, schedule_steps=100_000)
    envs = VecNormalize(make_vec_env(env_id, seed=seed), gamma=0.999)
    model = PPO(
        "MlpPolicy",
        envs,
        seed=seed,
        n_steps=512,
        batch_size=32,
        n_epochs=5,
        gamma=0.999,
        gae_lambda=0.99,
        learning_rate=9.80828e-05,
        ent_coef=0.00229519,
        vf_coef=0.835671,
        max_grad_norm=0.7,
        policy_kwargs={
            "net_arch": [256, 256],
            "activation_fn": nn.ReLU,
            "log_std_init": -2,
            "ortho_init": False,
        },
    )
    return _train_model(model, recorder, envs.normalize_obs)


def train_sac_like_tandem(recorder: CurveRecorder, seed: int) -> None:
    """Train SBX's SAC with tandem 0.1.0's defaults, except recency, pessimism and actor norms."""
    from sbx import SAC
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    envs = VecNormalize(make_vec_env(recorder.task.make_training_env, n_envs=4, seed=seed))
    model = SAC(
        "MlpPolicy",
        envs,
        seed=seed,
        learning_rate=3e-3,
        learning_starts=_compute_warmup_steps(envs.action_space.shape[0]),
        tau=0.03,
        policy_delay=4,
        ent_coef="auto_0.12",
        policy_kwargs={
            "net_arch": TANDEM_LAYERS,
            "layer_norm": True,
            "optimizer_kwargs": {"b2": 0.99},
        },
        **TANDEM_OFF_POLICY_SETTINGS,
    )
    _train_model(model, recorder, envs.normalize_obs)


def measure_survey_row(package: str, algorithm: str, env_id: str) -> dict[str, float]:
    """Measure a peer with tandem's default layer sizes, batch sizes and update-to-data ratio."""
    start_time = time.perf_counter()
    from stable_baselines3.common.env_util import make_vec_env

    is_on_policy = algorithm in ("ppo", "a2c")
    envs = make_vec_env(env_id, n_envs=16 if is_on_policy else 4)
    if is_on_policy:
        settings = {"n_steps": 64}
        settings |= {"batch_size": 256, "n_epochs": 4} if algorithm == "ppo" else {}
    else:
        settings = TANDEM_OFF_POLICY_SETTINGS | {
            "learning_starts": _compute_warmup_steps(envs.action_space.shape[0]),
            "policy_kwargs": {"net_arch": TANDEM_LAYERS},
        }
        settings |= {} if algorithm == "ddpg" else {"policy_delay": 4}
    times, step_counts = [], []

    class TimedModel(getattr(import_module(PACKAGES[package]), algorithm.upper())):
        def train(self, *args: object, **kwargs: object) -> None:
            super().train(*args, **kwargs)
            times.append(time.perf_counter())
            step_counts.append(self.num_timesteps)

    model = TimedModel("MlpPolicy", envs, **settings)
    model.learn(10**8, lambda *_: len(times) < 5 or times[-1] - times[2] < SURVEY_SECONDS)
    observation = envs.reset()[0]
    return {
        "start_up": times[0] - start_time,
        "rate": (step_counts[-1] - step_counts[2]) / (times[-1] - times[2]),
        "action": measure_median_seconds(lambda: model.predict(observation, deterministic=True)),
        "megabytes": get_peak_megabytes(),
    }
