"""EfficientZero: returns with the defaults, ablations, and search throughput."""

import itertools
import time
from statistics import mean, median

import gymnasium as gym
import numpy as np

import tandem
from benchmarks.curves import compute_mean_return
from benchmarks.harness import Harness, Json
from benchmarks.libraries import QUIET
from benchmarks.peers.mctx import measure_search_throughput
from benchmarks.profiling import measure_storage
from benchmarks.tables import SEEDS, Rows, format_values

PUBLISHED_RETURNS = {"cartpole-swingup": 805, "cheetah-run": 595, "walker-walk": 945}
ABLATIONS = {
    "default": {},
    "sequential-expansion": {"expand_together": False},
    "reanalyse-all": {"reanalysed": 1},
    "double-width": dict.fromkeys(["model_layers", "actor_layers", "critic_layers"], (192, 192)),
}


def measure_training(env_id: str, steps: int, seed: int, target: float | None = None) -> Json:
    """Train the defaults, in wall time with compilation. Evaluate with and without search."""
    start_time, points = time.perf_counter(), []

    def record_report(report: tandem.Report) -> None:
        points.append([report.steps, report.metrics.get("train_return"), report.eval_return])

    options = {"eval_every": 0, "report_every": 5000} if target is None else {"stop_at": target}
    options |= {"seed": seed, "out": "run", "progress": False, "callback": record_report}
    run = tandem.train(tandem.EfficientZero(), env_id, steps, **options)
    result = {"seconds": time.perf_counter() - start_time, "steps": run.steps, "score": run.score}
    is_minatar = env_id.startswith("MinAtar")
    for name, policy in {"search": run.policy, "head": run.policy.without_search()}.items():
        returns = tandem.evaluate(policy, env_id, 50 if is_minatar else 10).returns
        result[name] = np.round(returns, 1).tolist()
    if is_minatar:
        env = gym.make(env_id)  # Training has registered the id.
        env.action_space.seed(0)
        result["random"] = compute_mean_return(
            lambda _: env.action_space.sample(), env, range(1000)
        )
    return result | {"points": points}


def _load_training(
    harness: Harness, env_id: str, steps: int, seed: int, target: float | None = None
) -> Json:
    name = f"efficient-zero/{env_id.replace('/', '_')}_{seed}{'' if target is None else '_stopped'}"
    return harness.load_or_measure(name, measure_training, env_id, steps, seed, target)


def _format_returns(run: Json, digits: int = 0) -> list[str]:
    return [f"{mean(run[name]):,.{digits}f}" for name in ("search", "head")]


def tabulate_efficient_zero_classic(harness: Harness) -> Rows:
    """Training on two cores until the mean of 5 episodes reaches the target."""
    yield ["Task", "Steps", "Seconds", "Return at the stop", "Return on 10 other episodes"]
    harness = harness.with_options(core_count=2)
    for env_id, steps, target in ("CartPole-v1", 10_000, 475), ("Pendulum-v1", 5000, -200):
        runs = [_load_training(harness, env_id, steps, seed, target) for seed in SEEDS[:3]]
        yield [
            f"{env_id} to {target}",
            *(format_values([run[key] for run in runs]) for key in ("steps", "seconds", "score")),
            format_values(mean(run["search"]) for run in runs),
        ]


def tabulate_efficient_zero_pendulum(harness: Harness) -> Rows:
    """The mean of 10 episodes of Pendulum-v1 after 5,000 steps, on one core."""
    yield ["Seed", "Seconds", "With search", "Policy head"]
    for seed in SEEDS[:3]:
        run = _load_training(harness, "Pendulum-v1", 5000, seed)
        yield [str(seed), f"{run['seconds']:.0f}", *_format_returns(run)]


def tabulate_efficient_zero_dm_control(harness: Harness) -> Rows:
    """The mean of 10 episodes after 50,000 decisions, on one core."""
    yield ["Task", "Minutes", "With search", "Policy head", "Published"]
    for task_name, published_return in PUBLISHED_RETURNS.items():
        run = _load_training(harness, f"DMC/{task_name}-v0", 50_000, SEEDS[0])
        minutes = f"{run['seconds'] / 60:.1f}"
        yield [task_name, minutes, *_format_returns(run), str(published_return)]


def tabulate_efficient_zero_minatar(harness: Harness) -> Rows:
    """The mean of 50 episodes of MinAtar's Breakout, after training on one core."""
    run = _load_training(harness, "MinAtar/Breakout-v1", 44_000, SEEDS[0])
    minutes = f"{run['seconds'] / 60:.1f}"
    yield ["Steps", "Minutes", "With search", "Policy head", "Random"]
    yield [f"{run['steps']:,}", minutes, *_format_returns(run, 1), f"{run['random']:.2f}"]


def measure_atari_replay(steps: int = 100_000) -> Json:
    """Fill the `atari` preset's replay buffer through SAC's warm-up, which needs no search."""
    preset = tandem.EfficientZero.preset("atari")
    settings = {name: getattr(preset, name) for name in ("history", "envs", "replay_size")}
    algorithm = tandem.SAC(warmup_steps=steps, **settings)
    tandem.train(algorithm, "Atari/Pong-v0", steps, out="run", **QUIET)
    return measure_storage("run")


def tabulate_atari_replay(harness: Harness) -> Rows:
    """100,000 steps of Pong, as 96x96 colour frames with a history of 4."""
    result = harness.load_or_measure("efficient-zero/atari_replay", measure_atari_replay)
    yield ["Peak memory, MB", "Checkpoint, MB"]
    yield [f"{result['peak_megabytes']:,}", f"{result['disk_megabytes']:,}"]


def measure_ablation(settings: dict[str, Json], steps: int = 2000) -> Json:
    """Train on Pendulum-v1, and time the second half of the steps."""
    timed_steps, reports = steps // 2, []
    options = {"seed": 1, "report_every": timed_steps, "callback": reports.append}
    run = tandem.train(tandem.EfficientZero(**settings), "Pendulum-v1", steps, **options, **QUIET)
    return {
        "milliseconds": 1e3 * (reports[-1].seconds - reports[0].seconds) / timed_steps,
        "return": tandem.evaluate(run.policy, "Pendulum-v1").mean,
    }


def tabulate_efficient_zero_ablations(harness: Harness) -> Rows:
    """Pendulum-v1 on one core, with one of the default's optimisations disabled."""
    yield ["Ablation", "Milliseconds per step", "Return after 2,000 steps"]
    for name, settings in ABLATIONS.items():
        run = harness.load_or_measure(f"efficient-zero/ablation_{name}", measure_ablation, settings)
        yield [name, f"{run['milliseconds']:,.0f}", f"{run['return']:,.0f}"]


def tabulate_search_throughput(harness: Harness) -> Rows:
    """Searches per second on two cores, as the median of 5 interleaved repeats."""
    yield ["Actions", "Simulations", "Roots", "tandem", "mctx", "tandem's speedup"]
    harness = harness.with_options(core_count=2)
    for sizes in itertools.product((4, 18), (16, 32), (1, 256)):
        name = "efficient-zero/search_" + "_".join(map(str, sizes))
        rates = harness.load_or_measure(name, measure_search_throughput, *sizes)
        tandem_rate, mctx_rate = median(rates["tandem"]), median(rates["mctx"])
        speedup = f"{tandem_rate / mctx_rate:.1f}x"
        yield [*map(str, sizes), f"{tandem_rate:,.0f}", f"{mctx_rate:,.0f}", speedup]


TABLES = (
    tabulate_efficient_zero_classic,
    tabulate_efficient_zero_pendulum,
    tabulate_efficient_zero_dm_control,
    tabulate_efficient_zero_minatar,
    tabulate_atari_replay,
    tabulate_efficient_zero_ablations,
    tabulate_search_throughput,
)
