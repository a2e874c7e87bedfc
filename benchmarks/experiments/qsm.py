"""QSM: training from scratch, multimodality, fine-tuning from demonstrations, and throughput."""

import time
import timeit

import numpy as np

import tandem
from benchmarks.harness import REPOSITORY_ROOT, Harness, Json
from benchmarks.libraries import QUIET
from benchmarks.profiling import measure_median_seconds
from benchmarks.tables import (
    SEEDS,
    TIME_TO_TARGET_HEADER,
    Rows,
    RunBudget,
    compare_time_to_target,
    format_values,
)
from benchmarks.tasks.synthetic import OPTIMAL_ACTIONS, BimodalBandit

ENV_ID = "Hopper-v5"
GFLOP_PER_UPDATE = 4.4
MATRIX_SIZE = 2048
MODE_RADIUS = 0.5
DEMONSTRATOR_RETURN_RANGE = 1200, 1600


def tabulate_qsm_time_to_target(harness: Harness) -> Rows:
    """CPU seconds until the mean of 5 episodes reaches the target. ">" marks a timeout."""
    yield TIME_TO_TARGET_HEADER
    budgets = {"tandem-qsm": RunBudget(3, 30)}
    yield from compare_time_to_target(harness, "Pendulum-v1", -200, budgets, interval=1000)
    budgets = {"tandem-qsm": RunBudget(3, 260), "sbx": RunBudget(1, 2000)}
    yield from compare_time_to_target(harness, "HalfCheetah-v5", 5000, budgets)


def measure_multimodality(plot_path: str, steps: int = 10_000) -> Json:
    """Return the fraction of actions near each optimum by seed, and plot the first seed's."""
    from matplotlib.figure import Figure

    figure, fractions = Figure(figsize=(6.4, 3.4), layout="constrained"), {}
    for axes, name in zip(figure.subplots(1, 2, sharey=True), ("QSM", "SAC"), strict=True):
        fractions[name.lower()] = fractions_by_seed = []
        for seed in SEEDS:
            run = tandem.train(getattr(tandem, name)(), BimodalBandit, steps, seed=seed, **QUIET)
            run.policy.reset(seed)
            actions = run.policy(np.zeros((2000, 1)), sample=True)
            distances = (np.linalg.norm(actions - mode, axis=1) for mode in OPTIMAL_ACTIONS)
            fractions_by_seed.append([(distance < MODE_RADIUS).mean() for distance in distances])
            if seed == SEEDS[0]:
                axes.scatter(*actions.T, s=4, alpha=0.3, linewidths=0, label="sampled actions")
        modes = OPTIMAL_ACTIONS, OPTIMAL_ACTIONS
        axes.scatter(*modes, marker="+", color="black", s=90, label="optimal actions")
        axes.set(title=name, xlim=(-1.05, 1.05), ylim=(-1.05, 1.05), aspect=1)
        axes.set(xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    axes.legend(loc="upper left", frameon=False)
    figure.savefig(plot_path, dpi=100)
    return fractions


def tabulate_qsm_multimodality(harness: Harness) -> Rows:
    """The fraction of sampled actions near each of two optimal actions."""
    yield ["Algorithm", *(f"Seed {seed}" for seed in SEEDS)]
    plot_path = str(REPOSITORY_ROOT / "docs" / "two-peaks.png")
    result = harness.load_or_measure("qsm/multimodality", measure_multimodality, plot_path)
    for name, fractions in result.items():
        yield [name, *(f"{first:.0%} and {second:.0%}" for first, second in fractions)]


def _is_suitable_demonstrator(report: tandem.Report) -> bool:
    """Check on more and more episodes. The last 50 are those that will be recorded."""
    low, high = DEMONSTRATOR_RETURN_RANGE
    return all(low < tandem.evaluate(report.policy, ENV_ID, n).mean < high for n in (1, 5, 50))


def measure_fine_tuning(seed: int, steps: int = 200_000) -> Json:
    """Record a suboptimal SAC policy, clone it with QSM, and fine-tune the clone."""
    options = {"seed": seed, "report_every": 250, "callback": _is_suitable_demonstrator}
    demonstrator = tandem.train(tandem.SAC(), ENV_ID, steps, **options, **QUIET).policy
    demonstrations = tandem.record(demonstrator, ENV_ID, "demos", episodes=50)
    points = []
    tandem.train(
        tandem.QSM(),
        ENV_ID,
        steps,
        seed=seed,
        demos="demos",
        eval_every=10_000,
        report_every=10_000,
        eval_episodes=10,
        progress=False,
        callback=lambda report: points.append(
            {"steps": report.steps, "return": report.eval_return}
        ),
    )
    return {"demonstrations": demonstrations.mean, "points": points}


def tabulate_qsm_fine_tuning(harness: Harness) -> Rows:
    """Returns on Hopper-v5, starting from 50 recorded episodes."""
    yield ["Seed", "Demonstrations", "Clone", "Minimum after cloning", "After 200,000 steps"]
    for seed in SEEDS[:3]:
        run = harness.load_or_measure(f"qsm/fine_tuning_{seed}", measure_fine_tuning, seed)
        clone_return, *later_returns = (point["return"] for point in run["points"])
        yield [
            str(seed),
            f"{run['demonstrations']:,.0f}",
            f"{clone_return:,.0f} ({clone_return / run['demonstrations']:.0%} of them)",
            *(
                f"{value:,.0f} ({value / clone_return:.0%} of the clone)"
                for value in (min(later_returns), later_returns[-1])
            ),
        ]


def _measure_matmul_gflops() -> float:
    matrix = np.ones((MATRIX_SIZE, MATRIX_SIZE), np.float32)
    seconds = min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=5))
    return 2 * MATRIX_SIZE**3 / seconds / 1e9


def _measure_update_rate(seed: int) -> float:
    samples = []

    def record_report(report: tandem.Report) -> None:
        samples.append((report.metrics["updates"], time.perf_counter()))

    options = {"seed": seed, "report_every": 80, "callback": record_report}
    tandem.train(tandem.QSM.preset("dppo"), ENV_ID, 560, **options, **QUIET)
    update_count, seconds = np.subtract(samples[-1], samples[0])
    return update_count / seconds


def measure_throughput() -> Json:
    """Measure the `dppo` preset's update rate beside NumPy's matmul rate, and action latency."""
    runs = [
        {"gflops": _measure_matmul_gflops(), "updates": _measure_update_rate(seed)}
        for seed in SEEDS[:3]
    ]
    tandem.train(tandem.QSM(), ENV_ID, 4, out="run", **QUIET)
    policy, observation = tandem.load("run"), np.zeros(11)
    action_seconds = measure_median_seconds(lambda: policy(observation), 5000)
    return {"runs": runs, "action_seconds": action_seconds}


def tabulate_qsm_throughput(harness: Harness) -> Rows:
    """The `dppo` preset on Hopper-v5 and two cores, and a default policy's action latency."""
    harness = harness.with_options(core_count=2)
    result = harness.load_or_measure("qsm/throughput", measure_throughput)
    runs = result["runs"]
    percentages = (100 * GFLOP_PER_UPDATE * run["updates"] / run["gflops"] for run in runs)
    yield ["Quantity", "Value by seed"]
    yield ["Updates per second", format_values((run["updates"] for run in runs), 1)]
    yield ["NumPy's matrix products, GFLOP/s", format_values(run["gflops"] for run in runs)]
    yield ["The updates' share of that rate, %", format_values(percentages)]
    yield ["Action latency, ms", f"{1e3 * result['action_seconds']:.2f}"]


TABLES = (
    tabulate_qsm_time_to_target,
    tabulate_qsm_multimodality,
    tabulate_qsm_fine_tuning,
    tabulate_qsm_throughput,
)
