"""SAC beside Stable-Baselines3, SBX and RLtools."""

import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

import tandem
from benchmarks.harness import Harness, Json
from benchmarks.libraries import measure_curve
from benchmarks.profiling import read_metrics
from benchmarks.tables import (
    SEEDS,
    TIME_TO_TARGET_HEADER,
    Rows,
    RunBudget,
    compare_throughput,
    compare_time_to_target,
    format_values,
)
from benchmarks.tasks import synthetic

LOCOMOTION_TARGETS = {"HalfCheetah-v5": 5000, "Hopper-v5": 2000, "Walker2d-v5": 2000}
DISCRETE_TARGETS = {
    "Acrobot-v1": -110,
    "MountainCar-v0": -160,
    "CartPole-v1": 475,
    "FrozenLake-v1": 0.5,
}
UNTUNED_STEPS = {"Ant-v5": 100_000, "Reacher-v5": 30_000, "InvertedDoublePendulum-v5": 30_000}


def _load_last_points(
    harness: Harness, group: str, library: str, env_id: str, seed_count: int, **options: Json
) -> list[dict]:
    return [
        harness.load_or_measure_curve(group, library, env_id, seed, **options)[-1]
        for seed in SEEDS[:seed_count]
    ]


def tabulate_sac_throughput(harness: Harness) -> Rows:
    """Steps per second with the paper's settings on HalfCheetah-v5, on two cores."""
    libraries = ["tandem-paper", "tandem-paper-bfloat16", "sbx", "sbx-rounds", "sb3"]
    return compare_throughput(harness, [*libraries, "rltools-paper"], interval=400, steps=1200)


def tabulate_sac_time_to_target(harness: Harness) -> Rows:
    """CPU seconds until the mean of 5 episodes reaches the target. ">" marks a timeout."""
    yield TIME_TO_TARGET_HEADER
    budgets = {
        "tandem": RunBudget(5, 330),
        "rltools": RunBudget(5, 330),
        "sbx": RunBudget(1, 2000),
        "sbx-like-tandem": RunBudget(1, 330),
    }
    for env_id, target in LOCOMOTION_TARGETS.items():
        yield from compare_time_to_target(harness, env_id, target, budgets)


def _time_cold_and_warm(harness: Harness, library: str, seed: int) -> dict[str, float]:
    """Time two whole processes, of which the first has empty compilation caches."""
    with TemporaryDirectory() as cache:
        variables = {"TMPDIR": cache, "XDG_CACHE_HOME": cache}
        harness = harness.with_options(library=library, variables=variables)

        def time_process() -> float:
            start_time = time.perf_counter()
            if library == "tandem":
                command = f"-m tandem train sac Pendulum-v1 --stop-at=-200 --seed={seed}"
                harness.run_python(*command.split())
            else:
                arguments = library, "Pendulum-v1", seed, 20_000
                harness.call_function(measure_curve, *arguments, target=-200, interval=1000)
            return round(time.perf_counter() - start_time, 2)

        cold_seconds = time_process()
        has_cache = library in ("tandem", "rltools")
        return {"cold": cold_seconds, "warm": time_process() if has_cache else cold_seconds}


def tabulate_first_use(harness: Harness) -> Rows:
    """Wall seconds for a whole process to reach -200 on Pendulum-v1, on one core."""
    yield ["Library", "Cold cache", "tandem's speedup", "Warm cache", "tandem's speedup"]
    runs = {}
    for library, seed_count in {"tandem": 3, "rltools": 3, "sb3-zoo": 3, "sbx-zoo": 1}.items():
        runs[library] = [
            harness.load_or_compute(
                f"first-use/{library}_{seed}", partial(_time_cold_and_warm, harness, library, seed)
            )
            for seed in SEEDS[:seed_count]
        ]
        row = [library]
        for cache_state in "cold", "warm":
            seconds = [run[cache_state] for run in runs[library]]
            speedup = median(seconds) / median(run[cache_state] for run in runs["tandem"])
            row += [format_values(seconds, 1), f"{speedup:.1f}x"]
        yield row


def measure_long_run(seed: int, steps: int = 1_000_000) -> Json:
    """Train the defaults on HalfCheetah-v5 through the command line."""
    env_class = synthetic.CheckpointTimedCheetah
    command = [sys.executable, "-m", "tandem", "train", "sac"]
    command += [f"{synthetic.__file__}:{env_class.__name__}", f"--steps={steps}", f"--seed={seed}"]
    env_class.log_path.touch()
    start_time = time.perf_counter()
    subprocess.run([*command, "--out=run"], check=True)
    seconds = time.perf_counter() - start_time
    rows = read_metrics(Path("run/metrics.jsonl"))
    return {
        "seconds": round(seconds, 1),
        "peak_megabytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024,
        "return": round(tandem.evaluate(tandem.load("run"), "HalfCheetah-v5").mean, 1),
        "checkpoint_seconds": list(map(float, env_class.log_path.read_text().split())),
        "curve": [
            [row["steps"], round(row["eval_return"])] for row in rows if "eval_return" in row
        ],
    }


def tabulate_long_run(harness: Harness) -> Rows:
    """One million steps of HalfCheetah-v5 with the defaults, as a whole process on one core."""
    yield ["Seed", "Return", "Seconds", "Peak memory", "Time in checkpoints", "Last checkpoint"]
    for seed in SEEDS[:3]:
        run = harness.load_or_measure(f"long-run/tandem_{seed}", measure_long_run, seed)
        yield [
            str(seed),
            f"{run['return']:,.0f}",
            f"{run['seconds']:,.0f}",
            f"{run['peak_megabytes']:,} MB",
            f"{sum(run['checkpoint_seconds']) / run['seconds']:.2%}",
            f"{run['checkpoint_seconds'][-1]:.2f} s",
        ]


def tabulate_untuned(harness: Harness) -> Rows:
    """Final return on tasks that were not used to choose the defaults, on one core."""
    yield ["Task", "Steps", "Library", "Return by seed", "Median seconds"]
    for env_id, steps in UNTUNED_STEPS.items():
        for library, seed_count in {"tandem": 3, "rltools": 1}.items():
            points = _load_last_points(
                harness, "untuned", library, env_id, seed_count, step_limit=steps, interval=10_000
            )
            returns = format_values((point["return"] for point in points), 1)
            seconds = median(point["seconds"] for point in points)
            yield [env_id, f"{steps:,}", library, returns, f"{seconds:.0f}"]


def tabulate_frugal(harness: Harness) -> Rows:
    """The `frugal` preset after 100,000 steps, on one core."""
    yield ["Task", "Return by seed", "Mean", "Seconds by seed"]
    for env_id in LOCOMOTION_TARGETS:
        points = _load_last_points(
            harness, "frugal", "tandem-frugal", env_id, 2, step_limit=100_000, interval=10_000
        )
        returns, seconds = ([point[key] for point in points] for key in ("return", "seconds"))
        yield [env_id, format_values(returns), f"{fmean(returns):,.0f}", format_values(seconds)]


def tabulate_bfloat16(harness: Harness) -> Rows:
    """The paper's settings on Pendulum-v1, with float32 and with bfloat16 matrix products."""
    yield ["Library", "Return after 6,000 steps, by seed"]
    for library in "tandem-paper", "tandem-paper-bfloat16":
        points = _load_last_points(
            harness, "bfloat16", library, "Pendulum-v1", 5, step_limit=6000, interval=6000
        )
        yield [library, format_values(point["return"] for point in points)]


def tabulate_discrete_actions(harness: Harness) -> Rows:
    """Thousands of steps until the mean of 5 episodes reaches the target. ">" is over 30."""
    yield ["Task", "Default", "`discrete_period=1`"]
    for env_id, target in DISCRETE_TARGETS.items():
        options = {"step_limit": 30_000, "interval": 2000, "target": target}
        cells = (
            "; ".join(
                str(point["steps"] // 1000) if point["return"] >= target else ">"
                for point in _load_last_points(harness, "discrete", library, env_id, 5, **options)
            )
            for library in ("tandem", "tandem-sac-period-1")
        )
        yield [f"{env_id} to {target}", *cells]


TABLES = (
    tabulate_sac_time_to_target,
    tabulate_sac_throughput,
    tabulate_bfloat16,
    tabulate_frugal,
    tabulate_discrete_actions,
    tabulate_first_use,
    tabulate_long_run,
    tabulate_untuned,
)
