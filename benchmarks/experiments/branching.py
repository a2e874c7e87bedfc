"""Learned branching beside SCIP's built-in rules."""

import shutil
import threading
from collections.abc import Iterable
from contextlib import suppress
from statistics import geometric_mean

import psutil

import tandem
from benchmarks.harness import REPOSITORY_ROOT, Harness, Json
from benchmarks.tables import Rows

RULES_DIRECTORY = REPOSITORY_ROOT / "benchmarks" / ".rules"
TRAINING_SEED, TEST_SEED = 1, 2
TIME_LIMIT_SECONDS = 300
TRAININGS = {
    "setcover": (1, {"minutes": 20}),
    "auction": (2, {"minutes": 3}),
    "facility": (1, {"minutes": 3, "method": "imitate"}),
    "indset": (1, {"minutes": 6, "method": "imitate"}),
    "knapsack-untrained": (1, {"minutes": 0, "method": "reinforce"}),
    "knapsack-reinforce": (1, {"minutes": 3, "method": "reinforce"}),
    "knapsack-gae": (1, {"minutes": 3, "method": "gae"}),
}
"""Each learned rule's core count and settings. A name's first word is the instance family."""
TEST_INSTANCE_COUNTS = {
    "setcover": 20,
    "auction": 20,
    "facility": 10,
    "indset": 10,
    "setcover-1000": 5,
    "knapsack": 100,
}
BASELINE_RULES = {
    "setcover": ["relpscost", "pscost", "stock"],
    "auction": ["relpscost", "pscost", "stock"],
    "facility": ["relpscost", "pscost"],
    "indset": ["relpscost", "pscost"],
    "setcover-1000": ["relpscost"],
}
RESULT_KEYS = "rule", "status", "objective", "nodes", "seconds", "decision_seconds"


def measure_training(family: str, run_directory: str, settings: dict[str, Json]) -> Json:
    """Train a rule on 100 instances, and sample the memory of all its processes every second."""
    resident_bytes, finished = [0], threading.Event()

    def sample_memory() -> None:
        parent = psutil.Process()
        while not finished.wait(1):
            with suppress(psutil.NoSuchProcess):
                processes = parent, *parent.children()
                resident_bytes.append(sum(process.memory_info().rss for process in processes))

    threading.Thread(target=sample_memory, daemon=True).start()
    paths = tandem.branching.generate(family, "train", count=100, seed=TRAINING_SEED)
    shutil.rmtree(run_directory, ignore_errors=True)
    training = tandem.branching.train(paths, out=run_directory, seed=1, **settings)
    finished.set()
    return {name: getattr(training, name) for name in ("seconds", "samples", "solves")} | {
        "chosen": training.policy.chosen,
        "peak_megabytes": max(resident_bytes) // 2**20,
    }


def measure_solves(
    family: str, sizes: dict[str, int], count: int, rule: str, run_directory: str | None = None
) -> Json:
    """Solve `count` test instances with one rule."""
    paths = tandem.branching.generate(family, "test", count=count, seed=TEST_SEED, **sizes)
    options = {"rule": rule, "time_limit": TIME_LIMIT_SECONDS}
    results = (tandem.branching.solve(path, run_directory, **options) for path in paths)
    return [{key: getattr(result, key) for key in RESULT_KEYS} for result in results]


def _load_training(harness: Harness, rule: str, core_count: int, settings: Json) -> Json:
    arguments = rule.partition("-")[0], str(RULES_DIRECTORY / rule), settings
    harness = harness.with_options(core_count=core_count)
    return harness.load_or_measure(f"branching/{rule}_training", measure_training, *arguments)


def _load_solves(harness: Harness, instance_set: str, rule: str) -> list[dict]:
    """`rule` is a key of `TRAININGS`, or one of SCIP's rules, whose results are reusable."""
    family, _, row_count = instance_set.partition("-")
    sizes = {"rows": int(row_count)} if row_count else {}
    arguments = [family, sizes, TEST_INSTANCE_COUNTS[instance_set], rule]
    if is_learned := rule in TRAININGS:
        _load_training(harness, rule, *TRAININGS[rule])
        arguments[-1:] = "learned", str(RULES_DIRECTORY / rule)
    return harness.load_or_compute(
        f"branching/{instance_set}_{rule}",
        lambda: harness.call_function(measure_solves, *arguments),
        reusable=not is_learned,
    )


def _compute_shifted_mean(results: Iterable[dict], key: str) -> float:
    """Return the geometric mean with a shift of 1."""
    return geometric_mean(result[key] + 1 for result in results) - 1


def _find_fastest_rule(results: Iterable[dict]) -> str | None:
    """Return the rule that solved one instance first, after checking that the optima agree."""
    solved = [result for result in results if result["status"] == "optimal"]
    if not solved:
        return None
    optima = [result["objective"] for result in solved]
    assert max(optima) - min(optima) <= 1e-6 * abs(optima[0]), f"The optima differ: {optima}"
    return min(solved, key=lambda result: result["seconds"])["rule"]


def tabulate_branching_times(harness: Harness) -> Rows:
    """Solve time on unseen instances and one core, as shifted geometric means."""
    yield ["Instances", "Rule", "Solved", "Seconds", "Nodes", "Wins", "Learned rule's speedup"]
    for instance_set, baseline_rules in BASELINE_RULES.items():
        solves = {"learned": _load_solves(harness, instance_set, instance_set.partition("-")[0])}
        solves |= {rule: _load_solves(harness, instance_set, rule) for rule in baseline_rules}
        fastest_rules = list(map(_find_fastest_rule, zip(*solves.values(), strict=True)))
        for rule, results in solves.items():
            seconds = _compute_shifted_mean(results, "seconds")
            yield [
                instance_set,
                rule,
                f"{sum(result['status'] == 'optimal' for result in results)}/{len(results)}",
                f"{seconds:.2f}",
                f"{_compute_shifted_mean(results, 'nodes'):,.0f}",
                str(fastest_rules.count(rule)),
                f"{seconds / _compute_shifted_mean(solves['learned'], 'seconds'):.2f}x",
            ]


def measure_comparison(family: str, count: int, run_directory: str) -> Json:
    """Solve `count` test instances with every rule of `compare`, interleaved on one core."""
    paths = tandem.branching.generate(family, "test", count=count, seed=TEST_SEED)
    options = {"time_limit": TIME_LIMIT_SECONDS, "workers": 1}
    summaries = tandem.branching.compare(paths, run_directory, **options).rules
    return {
        rule: {key: getattr(summary, key) for key in ("solved", "seconds", "nodes", "wins")}
        for rule, summary in summaries.items()
    }


def tabulate_set_cover_two_cores(harness: Harness) -> Rows:
    """Set cover after 20 minutes of training on two cores, with the rules interleaved."""
    yield ["Rule", "Solved", "Seconds", "Nodes", "Wins", "Learned rule's speedup"]
    name, count = "setcover-two-cores", TEST_INSTANCE_COUNTS["setcover"]
    _load_training(harness, name, 2, {"minutes": 20})
    arguments = "setcover", count, str(RULES_DIRECTORY / name)
    summaries = harness.load_or_measure(f"branching/{name}", measure_comparison, *arguments)
    for rule, summary in summaries.items():
        yield [
            rule,
            f"{summary['solved']}/{count}",
            f"{summary['seconds']:.2f}",
            f"{summary['nodes']:,.0f}",
            str(summary["wins"]),
            f"{summary['seconds'] / summaries['learned']['seconds']:.2f}x",
        ]


def tabulate_branching_reinforcement(harness: Harness) -> Rows:
    """Reinforcement learning from random weights, on multiple knapsack instances."""
    yield ["Rule", "Nodes, first 10", "Nodes, all 100", "Seconds, all 100"]
    for rule in "knapsack-untrained", "knapsack-reinforce", "knapsack-gae", "relpscost":
        results = _load_solves(harness, "knapsack", rule)
        yield [
            rule.removeprefix("knapsack-"),
            f"{_compute_shifted_mean(results[:10], 'nodes'):.0f}",
            f"{_compute_shifted_mean(results, 'nodes'):.0f}",
            f"{_compute_shifted_mean(results, 'seconds'):.2f}",
        ]


def tabulate_branching_costs(harness: Harness) -> Rows:
    """The cost of training, and the fraction of solve time spent on the learned decisions."""
    yield ["Rule", "Cores", "Seconds", "Samples", "Peak MB", "Selected", "Time in decisions"]
    for rule, (core_count, settings) in TRAININGS.items():
        if not settings["minutes"]:
            continue
        training = _load_training(harness, rule, core_count, settings)
        results = _load_solves(harness, rule.partition("-")[0], rule)
        decision_seconds = sum(result["decision_seconds"] for result in results)
        yield [
            rule,
            str(core_count),
            *(f"{training[key]:,.0f}" for key in ("seconds", "samples", "peak_megabytes")),
            "" if "method" in settings else training["chosen"],
            f"{decision_seconds / sum(result['seconds'] for result in results):.1%}",
        ]


def measure_decision_cost(shapes: list[tuple[int, int]], density: float = 0.05) -> Json:
    """Time an untrained rule's first decisions on set covers of the given (rows, columns)."""
    from pyscipopt import SCIP_PARAMSETTING, Model

    results = []
    for row_count, column_count in shapes:
        sizes = {"rows": row_count, "columns": column_count, "density": density}
        paths = tandem.branching.generate("setcover", f"instances-{row_count}", count=1, **sizes)
        options = {"out": f"run-{row_count}", "minutes": 0, "method": "reinforce"}
        rule = tandem.branching.train(paths, **options).policy
        model = Model()
        model.hideOutput()
        model.readProblem(str(paths[0]))
        # The LP then has the whole matrix, and the first decision comes early.
        for set_emphasis in model.setPresolve, model.setSeparating, model.setHeuristics:
            set_emphasis(SCIP_PARAMSETTING.OFF)
        model.setParam("limits/nodes", 10)
        brancher = tandem.branching.attach(model, rule, always=True)
        model.optimize()
        non_zeros = round(row_count * column_count * density)
        results.append({"non_zeros": non_zeros, "seconds": brancher.seconds / brancher.decisions})
    return results


def tabulate_branching_decision_cost(harness: Harness) -> Rows:
    """The latency of one decision on set covers of two sizes."""
    yield ["Non-zeros", "Milliseconds", "Nanoseconds per non-zero"]
    shapes = [(500, 1000), (1000, 5000)]
    for result in harness.load_or_measure("branching/decision_cost", measure_decision_cost, shapes):
        non_zeros, seconds = result["non_zeros"], result["seconds"]
        yield [f"{non_zeros:,}", f"{1e3 * seconds:.2f}", f"{1e9 * seconds / non_zeros:.0f}"]


TABLES = (
    tabulate_branching_times,
    tabulate_set_cover_two_cores,
    tabulate_branching_reinforcement,
    tabulate_branching_costs,
    tabulate_branching_decision_cost,
)
