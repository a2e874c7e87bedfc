"""The named configurations of tandem and its peers, and the measurement of a learning curve."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from benchmarks.curves import CurveRecorder
from benchmarks.peers import rltools, stable_baselines
from benchmarks.peers.stable_baselines import train_td3, train_with_defaults
from benchmarks.profiling import get_peak_megabytes
from benchmarks.tasks.suite import get_task

ALGORITHM_CLASS_NAMES = {
    "sac": "SAC",
    "td3": "TD3",
    "ddpg": "DDPG",
    "qsm": "QSM",
    "efficient-zero": "EfficientZero",
    "reinforce": "Reinforce",
    "a2c": "A2C",
    "ppo": "PPO",
}
QUIET = {"eval_every": 0, "progress": False}
"""Keyword arguments of `tandem.train` that disable evaluation and progress output."""


def get_algorithm_class(algorithm: str) -> type:
    """Return tandem's settings class for a command-line name such as `efficient-zero`."""
    import tandem

    return getattr(tandem, ALGORITHM_CLASS_NAMES[algorithm])


def train_tandem(
    recorder: CurveRecorder,
    seed: int,
    algorithm: str = "sac",
    preset: str = "default",
    **settings: object,
) -> None:
    """Train tandem's `algorithm` on `recorder.task`, with `settings` overriding `preset`."""
    import tandem

    configured = get_algorithm_class(algorithm).preset(preset, **settings)
    train = partial(tandem.train, configured, lambda: recorder.task.make_training_env(), **QUIET)
    # Compile in a run that stops after its first update, so that the timed run compiles nothing.
    train(report_every=100, callback=lambda report: report.metrics["updates"] > 0)
    recorder.start_clock(0)
    with suppress(tandem.DivergedError):  # The curve then ends short of its target.
        train(
            steps=recorder.step_limit,
            seed=seed,
            report_every=recorder.interval,
            callback=lambda report: recorder.record_point(report.steps, report.policy),
        )


_train_sb3_sac = partial(train_with_defaults, package="sb3", algorithm="SAC")
_train_sbx_sac = partial(train_with_defaults, package="sbx", algorithm="SAC")

LIBRARIES: dict[str, Callable[..., None]] = {
    "tandem": train_tandem,
    "tandem-paper": partial(train_tandem, preset="paper"),
    "tandem-paper-bfloat16": partial(train_tandem, preset="paper", bfloat16=True),
    "tandem-frugal": partial(train_tandem, preset="frugal"),
    "tandem-sac-period-1": partial(train_tandem, discrete_period=1),
    "tandem-sac-gsde": partial(train_tandem, gsde=True),
    "tandem-td3": partial(train_tandem, algorithm="td3"),
    "tandem-td3-gsde": partial(train_tandem, algorithm="td3", gsde=True),
    "tandem-td3-like-peers": partial(
        train_tandem,
        algorithm="td3",
        preset="paper",
        actor_layers=(256, 256),
        critic_layers=(256, 256),
        batch_size=256,
        warmup_steps=100,
    ),
    "tandem-ddpg": partial(train_tandem, algorithm="ddpg"),
    "tandem-qsm": partial(train_tandem, algorithm="qsm"),
    "tandem-ppo": partial(train_tandem, algorithm="ppo"),
    "tandem-ppo-paper": partial(train_tandem, algorithm="ppo", preset="paper"),
    "tandem-a2c": partial(train_tandem, algorithm="a2c"),
    "tandem-reinforce": partial(train_tandem, algorithm="reinforce"),
    "sb3": _train_sb3_sac,
    "sb3-zoo": partial(_train_sb3_sac, learning_rate=1e-3),
    "sb3-td3": partial(train_td3, package="sb3"),
    "sb3-ppo": partial(train_with_defaults, package="sb3", algorithm="PPO"),
    "sb3-ppo-zoo": stable_baselines.train_zoo_ppo,
    "sbx": _train_sbx_sac,
    "sbx-zoo": partial(_train_sbx_sac, learning_rate=1e-3),
    "sbx-rounds": partial(_train_sbx_sac, train_freq=8, gradient_steps=8),
    "sbx-like-tandem": stable_baselines.train_sac_like_tandem,
    "sbx-td3": partial(train_td3, package="sbx"),
    "sbx-td3-rounds": partial(train_td3, package="sbx", train_freq=8, gradient_steps=8),
    "sbx-td3-zoo": partial(train_td3, package="sbx", learning_rate=1e-3, learning_starts=10_000),
    "sbx-ppo": partial(train_with_defaults, package="sbx", algorithm="PPO"),
    "rltools": rltools.train_sac,
    "rltools-paper": partial(
        rltools.train_sac,
        ACTOR_HIDDEN_DIM=256,
        CRITIC_HIDDEN_DIM=256,
        ACTOR_BATCH_SIZE=256,
        CRITIC_BATCH_SIZE=256,
    ),
}
"""Training functions by name. A name's first word selects the virtual environment."""


def measure_curve(
    library: str,
    task_name: str,
    seed: int,
    step_limit: int = 1_000_000,
    settings: dict[str, object] | None = None,
    **recorder_options: float,
) -> dict[str, object]:
    """Train once and return the learning curve.

    Args:
        library: A key of `LIBRARIES`.
        task_name: A task of the suite, or a Gymnasium id.
        seed: Training seed.
        step_limit: Steps after which to stop.
        settings: Keyword arguments of the library's training function.
        recorder_options: Other fields of `CurveRecorder`.
    """
    task = get_task(task_name)
    recorder_options = {"interval": task.eval_interval} | recorder_options
    recorder = CurveRecorder(task, step_limit, **recorder_options)
    LIBRARIES[library](recorder, seed, **(settings or {}))
    return {
        "first_step": recorder.first_step,
        "peak_megabytes": get_peak_megabytes(),
        "load_per_core": round(os.getloadavg()[0] / os.cpu_count(), 1),
        "points": recorder.points,
    }
