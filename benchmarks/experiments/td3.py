"""TD3, DDPG and gSDE."""

import itertools
import time
import tomllib
from pathlib import Path
from statistics import median

import gymnasium as gym
import numpy as np

import tandem
from benchmarks.harness import Harness, Json
from benchmarks.libraries import QUIET, get_algorithm_class
from benchmarks.tables import (
    SEEDS,
    TIME_TO_TARGET_HEADER,
    Rows,
    RunBudget,
    compare_throughput,
    compare_time_to_target,
    format_values,
)

SMOOTHNESS_ENV_ID = "HalfCheetah-v5"
NOISE_SETTINGS = {
    "gaussian": {},
    "gsde": {"gsde": True},
    "gsde-smooth": {"gsde": True, "smoothness": 0.03},
}
ACTION_SEQUENCES = "training", "untrained", "trained", "deterministic", "noise"


def tabulate_td3_throughput(harness: Harness) -> Rows:
    """Steps per second on HalfCheetah-v5 with two layers of 256 and batch 256, on two cores."""
    libraries = ["tandem-td3-like-peers", "sbx-td3", "sbx-td3-rounds", "sb3-td3"]
    return compare_throughput(harness, libraries, interval=400, steps=1200)


def tabulate_td3_time_to_target(harness: Harness) -> Rows:
    """CPU seconds until the mean of 5 episodes reaches the target. ">" marks a timeout."""
    yield TIME_TO_TARGET_HEADER
    budgets = {
        "tandem-td3": RunBudget(5, 200),
        "tandem-ddpg": RunBudget(3, 100),
        "sbx-td3-zoo": RunBudget(1, 900),
    }
    yield from compare_time_to_target(harness, "HalfCheetah-v5", 5000, budgets)
    yield from compare_time_to_target(harness, "Hopper-v5", 2000, budgets)


def tabulate_sparse_reward(harness: Harness) -> Rows:
    """MountainCarContinuous-v0 with gSDE and otherwise default settings, for 30,000 steps."""
    yield ["Library", "Steps to 90 by seed", "Return at 30,000 steps"]
    for library in "tandem-td3-gsde", "tandem-sac-gsde":
        curves = [
            harness.load_or_measure_curve(
                "sparse",
                library,
                "MountainCarContinuous-v0",
                seed,
                step_limit=30_000,
                interval=2000,
            )
            for seed in SEEDS
        ]
        steps_to_target = (
            next((f"{point['steps']:,}" for point in curve if point["return"] >= 90), "never")
            for curve in curves
        )
        final_returns = format_values((curve[-1]["return"] for curve in curves), 1)
        yield [library, "; ".join(steps_to_target), final_returns]


class ActionRecorder(gym.Wrapper):
    """HalfCheetah-v5 that appends each action to `actions`."""

    def __init__(self, actions: list[np.ndarray]) -> None:
        super().__init__(gym.make(SMOOTHNESS_ENV_ID))
        self.actions = actions

    def step(self, action: np.ndarray) -> tuple:
        self.actions.append(action)
        return self.env.step(action)


def _compute_mean_change(actions: np.ndarray) -> float:
    return round(float(abs(np.diff(actions, axis=0)).mean()), 4)


def _run_episode(policy: tandem.Policy, sample: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return an episode's actions, and the deterministic actions for the same observations."""
    env, observations = ActionRecorder([]), []
    observation, _ = env.reset(seed=0)
    policy.reset(seed=0)
    for _ in range(1000):
        observations.append(observation)
        observation, *_ = env.step(policy(observation, sample=sample))
    return np.array(env.actions), policy(observations)


def measure_smoothness(algorithm_name: str, noise: str, seed: int, steps: int = 50_000) -> Json:
    """Measure the mean absolute change between consecutive actions, in `ACTION_SEQUENCES`."""
    algorithm = get_algorithm_class(algorithm_name)(**NOISE_SETTINGS[noise])
    tandem.train(algorithm, SMOOTHNESS_ENV_ID, 4200, out="compile", **QUIET)
    warmup_steps = tomllib.loads(Path("compile/config.toml").read_text())["warmup_steps"]
    actions_by_env: list[list[np.ndarray]] = []

    def make_env() -> gym.Env:
        actions_by_env.append([])
        return ActionRecorder(actions_by_env[-1])

    start_time = time.process_time()
    policy = tandem.train(algorithm, make_env, steps, seed=seed, **QUIET).policy
    seconds = time.process_time() - start_time
    training_actions = np.stack([actions for actions in actions_by_env if actions], axis=1)
    untrained_policy = tandem.train(algorithm, SMOOTHNESS_ENV_ID, 1, seed=seed, **QUIET).policy
    sampled_actions, mean_actions = _run_episode(policy, sample=True)
    sequences = {
        "training": training_actions[warmup_steps // training_actions.shape[1] :],
        "untrained": _run_episode(untrained_policy, sample=True)[0],
        "trained": sampled_actions,
        "deterministic": _run_episode(policy, sample=False)[0],
        "noise": sampled_actions - mean_actions,
    }
    return {
        "change": {name: _compute_mean_change(actions) for name, actions in sequences.items()},
        "noise_magnitude": round(float(abs(sequences["noise"]).mean()), 4),
        "return": round(tandem.evaluate(policy, SMOOTHNESS_ENV_ID, episodes=5).mean, 1),
        "seconds": round(seconds, 2),
    }


def tabulate_smoothness(harness: Harness) -> Rows:
    """Action changes in 50,000 steps of HalfCheetah-v5. Medians, except for the return."""
    changes = (f"Change, {name}" for name in ACTION_SEQUENCES)
    yield ["Algorithm", "Noise", *changes, "Noise magnitude", "Return by seed", "Seconds"]
    for algorithm, noise in itertools.product(("td3", "sac"), NOISE_SETTINGS):
        runs = [
            harness.load_or_measure(
                f"smoothness/{algorithm}-{noise}_{seed}", measure_smoothness, algorithm, noise, seed
            )
            for seed in SEEDS[:3]
        ]
        yield [
            algorithm,
            noise,
            *(f"{median(run['change'][name] for run in runs):.2f}" for name in ACTION_SEQUENCES),
            f"{median(run['noise_magnitude'] for run in runs):.2f}",
            format_values(run["return"] for run in runs),
            f"{median(run['seconds'] for run in runs):.1f}",
        ]


TABLES = (
    tabulate_td3_time_to_target,
    tabulate_td3_throughput,
    tabulate_sparse_reward,
    tabulate_smoothness,
)
