"""Compares two installed versions of tandem: array values, throughput, start-up and latency."""

import hashlib
import itertools
import re
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import gymnasium as gym
from safetensors.numpy import load_file

import tandem
from benchmarks.harness import Harness, Json
from benchmarks.libraries import QUIET, get_algorithm_class
from benchmarks.profiling import measure_median_seconds
from benchmarks.tables import Rows

# Other checkpoint arrays are bookkeeping, which a version may add or drop without changing results.
ARRAY_GROUPS = {
    "policy": ("policy.safetensors", r".*"),
    "learner": ("checkpoint/state.safetensors", r"learner\.(?!(td_)?errors$).*"),
    "replay": ("checkpoint/rows-*.safetensors", r".*"),
}
"""The arrays to compare, as a file pattern and a key pattern."""


class Case(NamedTuple):
    """A short training run. Only a case with `is_timed` is repeated and has its timings shown."""

    algorithm: str
    env_id: str
    steps: int
    report_every: int
    settings: dict[str, Json]
    is_timed: bool = False


CASES = {
    "sac": Case("sac", "Pendulum-v1", 8192, 256, {}, is_timed=True),
    "td3": Case("td3", "Pendulum-v1", 8192, 256, {}, is_timed=True),
    "qsm": Case("qsm", "Pendulum-v1", 5120, 256, {}, is_timed=True),
    "ppo": Case("ppo", "CartPole-v1", 61_440, 2048, {}, is_timed=True),
    "efficient-zero": Case("efficient-zero", "Pendulum-v1", 704, 16, {}, is_timed=True),
    "sac-discrete": Case("sac", "CartPole-v1", 1024, 256, {"history": 2}),
    "sac-gsde-prioritised": Case(
        "sac", "Pendulum-v1", 3072, 256, {"gsde": True, "prioritised": True}
    ),
    "td3-gsde": Case("td3", "Pendulum-v1", 3072, 256, {"gsde": True}),
    "ddpg": Case("ddpg", "Pendulum-v1", 1024, 256, {"noise": "ou"}),
    "a2c": Case("a2c", "Pendulum-v1", 4096, 1024, {}),
    "reinforce": Case("reinforce", "CartPole-v1", 4096, 1024, {}),
}


def _hash_arrays(file_pattern: str, key_pattern: str) -> dict[str, str]:
    return {
        f"{path.stem}:{key}": f"{array.dtype}:{hashlib.sha256(array.tobytes()).hexdigest()}"
        for path in Path("run").glob(file_pattern)
        for key, array in load_file(path).items()
        if re.fullmatch(key_pattern, key)
    }


def measure_case(case_name: str) -> Json:
    """Train a case, and return its array hashes and its timings in CPU seconds."""
    case, reports = CASES[case_name], []

    def record_report(report: tandem.Report) -> None:
        if report.metrics["updates"]:
            reports.append((time.process_time(), report.steps))

    tandem.train(
        get_algorithm_class(case.algorithm)(**case.settings),
        case.env_id,
        case.steps,
        out="run",
        report_every=case.report_every,
        checkpoint_seconds=1e6,  # Periodic checkpoints would split the replay by wall time.
        callback=record_report,
        **QUIET,
    )
    policy, (observation, _) = tandem.load("run"), gym.make(case.env_id).reset(seed=0)
    # The interval after the first update can still contain compilation.
    times, step_counts = zip(*reports[1:], strict=True)
    return {
        "source": str(Path(tandem.__file__).parent),
        "hashes": {group: _hash_arrays(*patterns) for group, patterns in ARRAY_GROUPS.items()},
        "start_up_seconds": reports[0][0],
        "interval_seconds": [end - start for start, end in itertools.pairwise(times)],
        "step_count": step_counts[-1] - step_counts[0],
        "action_seconds": min(
            measure_median_seconds(lambda: policy(observation)) for _ in range(5)
        ),
    }


def _measure_command(harness: Harness) -> float:
    """Return the wall time of a short `tandem train`, with a warm compilation cache."""
    with TemporaryDirectory() as cache:
        variables = dict.fromkeys(["XDG_CACHE_HOME", "JAX_COMPILATION_CACHE_DIR"], cache)
        command = "-m tandem train sac Pendulum-v1 --steps=700 --eval-every=0 --out=run"
        harness = harness.with_options(variables=variables)
        return min(harness.run_python(*command.split()) for _ in range(5))


def _run_pair(
    harnesses: list[Harness], function: Callable[[Harness], Json], repeat_index: int
) -> list[Json]:
    """Call `function` for both versions at once, on two cores that swap with `repeat_index`."""
    cores = harnesses[0].cores[:2]
    pinned_harnesses = [
        harness.with_options(cores=(cores[(index + repeat_index) % len(cores)],))
        for index, harness in enumerate(harnesses)
    ]
    with ThreadPoolExecutor(len(cores)) as executor:
        return list(executor.map(function, pinned_harnesses))


def _find_unmatched_keys(hashes: dict[str, str], other_hashes: dict[str, str]) -> list[str]:
    """Compare as multisets of values, because keys may be renamed between versions."""
    surplus = Counter(hashes.values()) - Counter(other_hashes.values())
    return [key for key, value in hashes.items() if value in surplus]


def _summarise_timings(runs: list[Json]) -> list[float]:
    """Every repeat does identical work, so the minimum has the least interference."""
    intervals = zip(*(run["interval_seconds"] for run in runs), strict=True)
    return [
        runs[0]["step_count"] / sum(map(min, intervals)),
        min(run["start_up_seconds"] for run in runs),
        1e6 * min(run["action_seconds"] for run in runs),
    ]


def _format_change(baseline: float, current: float, digits: int) -> str:
    return f"{baseline:,.{digits}f}; {current:,.{digits}f} ({current / baseline - 1:+.1%})"


def compare_versions(
    harness: Harness, baseline_interpreter: Path, case_names: list[str], repeat_count: int
) -> tuple[Rows, list[str]]:
    """Measure the tandem of `baseline_interpreter` beside this interpreter's.

    Args:
        harness: Supplies the cores. Nothing is stored.
        baseline_interpreter: A Python executable with another version of tandem installed.
        case_names: Keys of `CASES`.
        repeat_count: Runs of each timed case.

    Returns:
        A table whose pairs are `baseline; current`, and one line for each mismatch of arrays.
    """
    harness = harness.with_options(variables={"JAX_ENABLE_COMPILATION_CACHE": "false"})
    harnesses = [harness.with_options(interpreter=baseline_interpreter), harness]
    rows = [["Case", "Identical arrays", "Steps per second", "Start-up, s", "Action, µs"]]
    mismatches = []
    for name in case_names:
        measure = partial(Harness.call_function, function=measure_case, case_name=name)
        repeats = range(repeat_count if CASES[name].is_timed else 1)
        pairs = [_run_pair(harnesses, measure, index) for index in repeats]
        baseline, current = pairs[0]
        if name == case_names[0]:
            print(f"baseline: {baseline['source']}\ncurrent: {current['source']}\n", flush=True)
        counts = []
        for group in ARRAY_GROUPS:
            old, new = baseline["hashes"][group], current["hashes"][group]
            only_old, only_new = _find_unmatched_keys(old, new), _find_unmatched_keys(new, old)
            common_count = (Counter(old.values()) & Counter(new.values())).total()
            counts.append(f"{group} {common_count}/{max(len(old), len(new))}")
            if only_old or only_new:
                mismatches.append(f"{name} {group}: baseline {only_old}, current {only_new}")
        timings = ["", "", ""]
        if CASES[name].is_timed:
            summaries = map(_summarise_timings, zip(*pairs, strict=True))
            timings = list(map(_format_change, *summaries, (0, 2, 1), strict=True))
        rows.append([name, ", ".join(counts), *timings])
    if "sac" in case_names:
        seconds = _run_pair(harnesses, _measure_command, 0)
        rows.append(["`tandem train sac`, warm cache", "", "", _format_change(*seconds, 2), ""])
    return iter(rows), mismatches
