"""Sweeps, environments written in JAX, and environment worker processes."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import tandem
from benchmarks.harness import Harness, Json
from benchmarks.libraries import QUIET
from benchmarks.peers import rejax
from benchmarks.profiling import read_metrics
from benchmarks.tables import Rows, format_values
from benchmarks.tasks.synthetic import SlowPendulum

SWEEP_STEPS = {"sac HalfCheetah-v5": 100_000, "ppo Hopper-v5": 250_000}
SWEEP_CORE_COUNT = 2
PPO_SETTINGS = {
    "default": {"envs": 16, "rollout_steps": 1024, "batch_size": 256, "activation": "relu"},
    "small": {"envs": 4, "rollout_steps": 512, "batch_size": 128, "activation": "tanh"},
}
ROLLOUT_COUNT, WARMUP_ROLLOUT_COUNT, REPEAT_COUNT = 150, 4, 3
WORKLOADS = {
    "collection only": {"warmup_steps": 0, "updates_per_step": 1e-9},
    "default training": {},
}


def _time_commands(harness: Harness, commands: list[str], core_count: int) -> float:
    """Run tandem commands concurrently, each on `core_count` cores and with an empty cache."""

    def time_command(index: int, command: str) -> float:
        with TemporaryDirectory() as cache:
            return harness.with_options(
                cores=harness.cores[index * core_count :],
                core_count=core_count,
                variables={"XDG_CACHE_HOME": cache},
            ).run_python("-m", "tandem", *command.split(), "--out=out")

    with ThreadPoolExecutor(len(commands)) as executor:
        return round(max(executor.map(time_command, range(len(commands)), commands)), 2)


def tabulate_sweep_scaling(harness: Harness) -> Rows:
    """Wall seconds of whole commands with compilation, for two seeds on two cores."""
    yield ["Runs", "Each seed alone", "Concurrent commands", "Sweep", "Parallel efficiency"]

    def load_seconds(name: str, commands: list[str], core_count: int = 1) -> float:
        compute = partial(_time_commands, harness, commands, core_count)
        return harness.load_or_compute(f"sweep/{name}", compute)

    for job, steps in SWEEP_STEPS.items():
        algorithm, arguments = job.split()[0], f"{job} --steps={steps}"
        commands = [f"train {arguments} --seed={seed}" for seed in range(SWEEP_CORE_COUNT)]
        serial_seconds = [
            load_seconds(f"{algorithm}_{seed}", [command]) for seed, command in enumerate(commands)
        ]
        concurrent_seconds = load_seconds(f"{algorithm}_concurrent", commands)
        sweep_command = f"sweep {arguments} --seeds={SWEEP_CORE_COUNT}"
        sweep_seconds = load_seconds(f"{algorithm}_sweep", [sweep_command], SWEEP_CORE_COUNT)
        yield [
            f"{job}, {steps:,} steps",
            format_values(serial_seconds, 1),
            f"{concurrent_seconds:.1f}",
            f"{sweep_seconds:.1f}",
            f"{sum(serial_seconds) / sweep_seconds / SWEEP_CORE_COUNT:.2f}",
        ]


def measure_ppo_throughput(
    env_id: str, settings: dict[str, Json], seed_count: int, steps: int, repeat_count: int
) -> list[int]:
    """Return PPO's steps per second after compilation, summed over seeds that share a `vmap`."""
    algorithm, rates = tandem.PPO(rms_norm=False, **settings), []
    for repeat_index in range(repeat_count):
        output_directory = Path(f"run-{repeat_index}")
        options = {"out": output_directory, **QUIET}
        if seed_count == 1:
            tandem.train(algorithm, env_id, steps, **options)
        else:
            options |= {"seeds": seed_count, "together": seed_count, "jobs": 1}
            tandem.sweep(algorithm, env_id, steps, **options)
        rows = read_metrics(min(output_directory.rglob("metrics.jsonl")))
        first, *_, last = (row for row in rows if row["updates"] >= WARMUP_ROLLOUT_COUNT)
        rate = (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])
        rates.append(round(seed_count * rate))
    return rates


def _load_ppo_rate(harness: Harness, backend: str, settings_name: str, seed_count: int) -> int:
    settings = PPO_SETTINGS[settings_name] | {"passes": 4}
    call = {
        "gymnax": (measure_ppo_throughput, "gymnax/CartPole-v1"),
        "gymnasium": (measure_ppo_throughput, "CartPole-v1"),
        "rejax": (rejax.measure_ppo_throughput,),
    }[backend]
    arguments = settings, seed_count, ROLLOUT_COUNT * settings["rollout_steps"], REPEAT_COUNT
    harness = harness.with_options(core_count=2, library=backend)
    name = f"jax/{backend}_{settings_name}_{seed_count}"
    return median(harness.load_or_measure(name, *call, *arguments))


def tabulate_jax_environments(harness: Harness) -> Rows:
    """PPO's steps per second on CartPole and two cores, over all seeds, as the median of 3 runs."""
    yield ["Settings", "Seeds", "gymnax", "Gymnasium", "Speedup", "Rejax", "Speedup"]
    for settings_name, seed_count in ("default", 1), ("small", 1), ("default", 8):
        gymnax_rate = _load_ppo_rate(harness, "gymnax", settings_name, seed_count)
        row = [settings_name, str(seed_count), f"{gymnax_rate:,}"]
        for backend, backend_seed_count in ("gymnasium", 1), ("rejax", seed_count):
            rate = _load_ppo_rate(harness, backend, settings_name, backend_seed_count)
            row += [f"{rate:,}", f"{gymnax_rate / rate:.1f}x"]
        yield row


def measure_worker_throughput(steps: int = 3000, repeat_count: int = REPEAT_COUNT) -> Json:
    """Return TD3's steps per second on `SlowPendulum`, with 0 and with 2 workers."""
    rates = {workload: ([], []) for workload in WORKLOADS}
    for _ in range(repeat_count):
        for workload, settings in WORKLOADS.items():
            for values, worker_count in zip(rates[workload], (0, 2), strict=True):
                reports = []
                options = {"workers": worker_count, "callback": reports.append, **QUIET}
                tandem.train(tandem.TD3(**settings), SlowPendulum, steps, **options)
                first, last = reports[0], reports[-1]
                values.append(round((last.steps - first.steps) / (last.seconds - first.seconds), 1))
    return rates


def tabulate_workers(harness: Harness) -> Rows:
    """Steps per second from environments that take 2 ms of CPU time per step, on two cores."""
    yield ["Workload", "One process", "2 workers", "Speedup"]
    result = harness.with_options(core_count=2).load_or_measure(
        "workers", measure_worker_throughput
    )
    for workload, (serial_rates, parallel_rates) in result.items():
        speedup = f"{median(parallel_rates) / median(serial_rates):.2f}x"
        yield [workload, format_values(serial_rates), format_values(parallel_rates), speedup]


TABLES = tabulate_sweep_scaling, tabulate_jax_environments, tabulate_workers
