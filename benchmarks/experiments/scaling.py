"""Time and memory as runs get longer, and as observations and instances get larger."""

import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil

import tandem
from benchmarks.harness import Harness, Json
from benchmarks.libraries import QUIET, get_algorithm_class
from benchmarks.profiling import get_peak_megabytes, measure_storage, read_metrics
from benchmarks.tables import Rows
from benchmarks.tasks.synthetic import RandomFrameEnv, RandomVectorEnv

STEPS = {"sac": 100_000, "td3": 100_000, "qsm": 40_000, "efficient-zero": 10_000, "ppo": 200_000}


def measure_scaling(algorithm: str, steps: int, scale: int) -> Json:
    """Return CPU time per step and memory in the first and last tenth of a run with tiny networks.

    The observation size and the replay size are proportional to `scale`.
    """
    settings = {"actor_layers": [16], "critic_layers": [16], "batch_size": 16}
    if algorithm != "ppo":
        settings["replay_size"] = 500 * scale
    if algorithm == "efficient-zero":
        settings |= {"model_layers": [16], "latent_size": 8, "simulations": 4, "candidates": 2}
    samples = []

    def record_report(report: tandem.Report) -> None:
        samples.append((time.process_time(), report.steps, psutil.Process().memory_info().rss))

    tandem.train(
        get_algorithm_class(algorithm)(**settings),
        lambda: RandomVectorEnv(4 * scale),
        steps * 11 // 10,  # An additional first tenth absorbs the warm-up and compilation.
        out="run",
        report_every=steps // 10,
        checkpoint_seconds=1,
        callback=record_report,
        **QUIET,
    )
    return [
        {"microseconds": 1e6 * (end[0] - start[0]) / (end[1] - start[1]), "megabytes": end[2] / 1e6}
        for start, end in (samples[:2], samples[9:11])
    ]


def measure_branching_scaling(item_count: int, tenth_seconds: float = 12) -> Json:
    """Return wall time per sample and peak memory in the first and last tenth of a training."""
    paths = tandem.branching.generate("knapsack", "instances", count=20, items=item_count, bins=4)
    options = {"out": "run", "method": "imitate", "width": 8, "workers": 1, "progress": False}
    tenths = []
    for end_seconds in 2 * tenth_seconds, 11 * tenth_seconds:
        # Training collects no samples at the end of its budget, so the budget exceeds the tenth.
        training = tandem.branching.train(paths, minutes=1.15 * end_seconds / 60, **options)
        rows = read_metrics(Path("run/metrics.jsonl"))
        curve = ([row[key] for row in rows] for key in ("seconds", "steps"))
        first_count, last_count = np.interp([end_seconds - tenth_seconds, end_seconds], *curve)
        microseconds = 1e6 * tenth_seconds / (last_count - first_count)
        tenths.append({"microseconds": microseconds, "megabytes": get_peak_megabytes()})
    return [tenths[0], tenths[1] | {"steps": training.samples}]


def _format_costs(small: Json, large: Json) -> list[str]:
    tenths = *small, large[1]
    return [f"{tenth['microseconds']:,.0f} µs, {tenth['megabytes']:.0f} MB" for tenth in tenths]


def tabulate_scaling(harness: Harness) -> Rows:
    """Time per step and memory, in the first and the last tenth of a run with tiny networks."""
    yield ["Algorithm", "Steps", "First tenth", "Last tenth", "Last tenth at 10x the size"]
    for algorithm, steps in STEPS.items():
        small, large = (
            harness.load_or_measure(
                f"scaling/{algorithm}_{scale}", measure_scaling, algorithm, steps, scale
            )
            for scale in (1, 10)
        )
        yield [algorithm, f"{steps:,}", *_format_costs(small, large)]
    small, large = (
        harness.load_or_measure(f"scaling/branch_{count}", measure_branching_scaling, count)
        for count in (40, 400)
    )
    yield ["branch", f"{small[1]['steps']:,}", *_format_costs(small, large)]


def measure_frame_storage(steps: int = 100_000) -> Json:
    """Fill a replay buffer with stacks of four random frames, without updates."""

    def make_env() -> gym.Env:
        return gym.wrappers.FrameStackObservation(gym.wrappers.TimeLimit(RandomFrameEnv(), 500), 4)

    tandem.train(tandem.TD3(warmup_steps=steps), make_env, steps, out="run", **QUIET)
    return measure_storage("run")


def tabulate_frame_storage(harness: Harness) -> Rows:
    """100,000 steps of four stacked 84x84 frames, in which every frame is distinct."""
    result = harness.load_or_measure("frames", measure_frame_storage)
    yield ["Peak memory", "Checkpoint on disk"]
    yield [f"{result['peak_megabytes']:,} MB", f"{result['disk_megabytes']:,} MB"]


TABLES = tabulate_scaling, tabulate_frame_storage
