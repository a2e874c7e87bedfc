"""Start-up, throughput, latency and memory of every algorithm, from Python and the command line."""

import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

import tandem
from benchmarks.harness import BenchmarkError, Harness, Json
from benchmarks.libraries import ALGORITHM_CLASS_NAMES, QUIET, get_algorithm_class
from benchmarks.peers import stable_baselines
from benchmarks.peers.stable_baselines import SURVEY_SECONDS
from benchmarks.profiling import measure_median_seconds, read_metrics
from benchmarks.tables import Rows

ACROBOT, PUSHER, HUMANOID, BOXING = "Acrobot-v1", "Pusher-v5", "Humanoid-v5", "Atari/Boxing-v0"
ENV_IDS = {
    "sac": [ACROBOT, PUSHER, HUMANOID, BOXING],
    "td3": [PUSHER, HUMANOID],
    "ddpg": [PUSHER, HUMANOID],
    "qsm": [PUSHER, HUMANOID],
    "efficient-zero": [ACROBOT, HUMANOID, "MinAtar/Seaquest-v1"],
    "reinforce": [ACROBOT, HUMANOID],
    "a2c": [ACROBOT, HUMANOID],
    "ppo": [ACROBOT, HUMANOID, BOXING],
}
PEERS = {"sac": ["sbx"], "td3": ["sbx"], "ddpg": ["sbx"], "a2c": ["sb3"], "ppo": ["sb3", "sbx"]}
TRAINING_PROGRAM = """
import tandem
tandem.train(tandem.{}(), {!r}, 10**8, out="run", eval_every=0, report_every={})
"""
SOLVING_PROGRAM = """
import json, tandem
result = tandem.branching.solve({!r}, "run", time_limit=15)
keys = "seconds", "learned_decisions", "decision_seconds"
print(json.dumps({{key: getattr(result, key) for key in keys}}))
"""
MATMUL_EVENT_PREFIXES = "dot", "convolution", "ynn_fusion"


def _read_first_report_per_update() -> list[dict]:
    """Steps arrive in bursts between rounds, so a rate must span whole rounds of updates."""
    rows = {}
    for row in read_metrics(Path("run/metrics.jsonl")):
        if row["updates"]:
            rows.setdefault(row["updates"], row)
    return list(rows.values())


def _wait_for_reports(process: subprocess.Popen, report_count: int) -> list[dict]:
    while len(rows := _read_first_report_per_update()) < report_count:
        if process.poll() is not None:
            raise BenchmarkError(f"{process.args} exited with status {process.returncode}.")
        time.sleep(0.1)
    return rows


def _wait_for_peak_megabytes(process: subprocess.Popen) -> int:
    return os.wait4(process.pid, 0)[2].ru_maxrss // 1024


def _profile_training(*arguments: str) -> dict[str, float]:
    shutil.rmtree("run", ignore_errors=True)
    start_time = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL)
    _wait_for_reports(process, 1)
    start_up_seconds = time.perf_counter() - start_time
    time.sleep(SURVEY_SECONDS)
    _, first, *_, last = _wait_for_reports(process, 4)
    process.send_signal(signal.SIGINT)
    return {
        "start_up": start_up_seconds,
        "megabytes": _wait_for_peak_megabytes(process),
        "rate": (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"]),
    }


def _sum_matmul_seconds(trace_directory: Path) -> float:
    """Return the length of the union of the matrix products' intervals, which overlap on a core."""
    trace = json.loads(gzip.decompress(next(trace_directory.rglob("*.json.gz")).read_bytes()))
    intervals = sorted(
        (event["ts"], event["ts"] + event["dur"])
        for event in trace["traceEvents"]
        if event.get("name", "").startswith(MATMUL_EVENT_PREFIXES)
    )
    total_microseconds = covered_until = 0.0
    for start, end in intervals:
        total_microseconds += max(0, end - max(start, covered_until))
        covered_until = max(covered_until, end)
    return total_microseconds / 1e6


def _profile_step(algorithm: str, env_id: str, report_every: int) -> dict[str, float]:
    """Return the seconds per step spent in the environment and in compiled matrix products."""
    import jax

    samples, env_seconds = [], 0.0

    class TimedEnv(gym.Wrapper):
        def step(self, action: np.ndarray) -> tuple:
            nonlocal env_seconds
            start_time, result = time.thread_time(), self.env.step(action)
            env_seconds += time.thread_time() - start_time
            return result

    def record_report(report: tandem.Report) -> bool:
        if report.metrics["updates"] > (samples[-1]["updates"] if samples else 0):
            sample = {"steps": report.steps, "seconds": report.seconds, "env": env_seconds}
            samples.append(sample | {"updates": report.metrics["updates"]})
            if len(samples) == 2:
                options = jax.profiler.ProfileOptions()
                options.python_tracer_level = 0
                jax.profiler.start_trace("trace", profiler_options=options)
        return len(samples) > 2 and samples[-1]["seconds"] - samples[1]["seconds"] > 0.5

    tandem.train(
        get_algorithm_class(algorithm)(),
        lambda: TimedEnv(gym.make(env_id)),
        10**8,
        report_every=report_every,
        callback=record_report,
        **QUIET,
    )
    jax.profiler.stop_trace()
    step_count = samples[-1]["steps"] - samples[1]["steps"]
    return {
        "env": (samples[-1]["env"] - samples[1]["env"]) / step_count,
        "products": _sum_matmul_seconds(Path("trace")) / step_count,
    }


def measure_row(algorithm: str, env_id: str) -> Json:
    """Measure `algorithm` on `env_id` with its defaults."""
    os.environ["XDG_CACHE_HOME"] = str(Path("cache").absolute())
    report_every = 16 if algorithm == "efficient-zero" or "/" in env_id else 256
    command = ["-m", "tandem", "train", algorithm, env_id, "--steps=1e8", "--out=run"]
    command += ["--eval-every=0", f"--report-every={report_every}"]
    program = TRAINING_PROGRAM.format(ALGORITHM_CLASS_NAMES[algorithm], env_id, report_every)
    _profile_training(*command)  # Fills the command line's compilation cache.
    result = {"command": _profile_training(*command), "python": _profile_training("-c", program)}
    policy = tandem.load("run")
    tandem.evaluate(policy, env_id, episodes=1, max_steps=1)  # Registers a suite's ids.
    observation, _ = gym.make(env_id).reset(seed=0)
    result |= {
        "action": measure_median_seconds(lambda: policy(observation)),
        "save": measure_median_seconds(lambda: policy.save("copy"), 9),
        "load": measure_median_seconds(lambda: tandem.load("run"), 9),
    }
    return result | _profile_step(algorithm, env_id, report_every)


def _profile_solve(*arguments: str) -> dict[str, float]:
    start_time = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE)
    result = json.load(process.stdout)
    return result | {
        "megabytes": _wait_for_peak_megabytes(process),
        "start_up": time.perf_counter() - start_time - result["seconds"],
        "rate": result["learned_decisions"] / result["seconds"],
    }


def measure_branching_row(training_minutes: float = 0.4, item_count: int = 200) -> Json:
    """Train a rule on auctions of 100 items, and solve one of `item_count` items."""
    branching = tandem.branching
    paths = branching.generate("auction", "small", count=10, seed=1)
    sizes = {"items": item_count, "bids": 5 * item_count}
    test_path = str(branching.generate("auction", "large", count=1, seed=3, **sizes)[0])
    rule = branching.train(paths, out="run", minutes=training_minutes, method="imitate").policy
    solve = _profile_solve("-c", SOLVING_PROGRAM.format(test_path))
    flags = "--policy=run", "--time-limit=15", "--json"
    return {
        "python": solve,
        "command": _profile_solve("-m", "tandem", "branch", "solve", test_path, *flags),
        "action": solve["decision_seconds"] / solve["learned_decisions"],
        "save": measure_median_seconds(lambda: rule.save("copy"), 9),
        "load": measure_median_seconds(lambda: branching.load("run"), 9),
        "env": (solve["seconds"] - solve["decision_seconds"]) / solve["learned_decisions"],
        "products": 0,
    }


def _format_row(result: Json) -> list[str]:
    def format_pair(key: str, format_spec: str) -> str:
        return "; ".join(format(result[api][key], format_spec) for api in ("python", "command"))

    overhead = 1 - (result["env"] + result["products"]) * result["python"]["rate"]
    return [
        format_pair("start_up", ".1f"),
        format_pair("rate", ",.0f"),
        f"{max(overhead, 0):.0%}",
        f"{1e6 * result['action']:,.0f}",
        f"{1e3 * result['save']:.0f}; {1e3 * result['load']:.0f}",
        format_pair("megabytes", ",d"),
    ]


def _format_fastest_peer(harness: Harness, algorithm: str, env_id: str, name: str) -> str:
    if algorithm not in PEERS or "/" in env_id or (algorithm, env_id) == ("sac", ACROBOT):
        return ""
    results = {
        peer: harness.with_options(library=peer).load_or_measure(
            f"{name}_{peer}", stable_baselines.measure_survey_row, peer, algorithm, env_id
        )
        for peer in PEERS[algorithm]
    }
    peer, result = max(results.items(), key=lambda item: item[1]["rate"])
    return (
        f"{peer}: {result['start_up']:.1f} s, {result['rate']:,.0f}/s, "
        f"{1e6 * result['action']:,.0f} µs, {result['megabytes']:,} MB"
    )


def tabulate_survey(harness: Harness) -> Rows:
    """Default settings on one core. A pair of values is `Python; command line`."""
    yield [
        *("Algorithm", "Task", "Start-up, s", "Steps per second", "Overhead"),
        *("Action, µs", "Save; load, ms", "Peak MB", "Fastest peer"),
    ]
    for algorithm, env_ids in ENV_IDS.items():
        for env_id in env_ids:
            name = f"survey/{algorithm}_{env_id.replace('/', '-')}"
            cells = _format_row(harness.load_or_measure(name, measure_row, algorithm, env_id))
            peer_cell = _format_fastest_peer(harness, algorithm, env_id, name)
            yield [algorithm, env_id, *cells, peer_cell]
    result = harness.load_or_measure("survey/branch", measure_branching_row)
    yield ["branch", "auction, doubled", *_format_row(result), ""]


TABLES = (tabulate_survey,)
