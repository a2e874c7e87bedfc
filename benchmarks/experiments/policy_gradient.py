"""PPO beside Stable-Baselines3 and SBX, A2C and REINFORCE, and the graph example."""

import runpy
import time

import gymnasium as gym
import numpy as np
from scipy import optimize

import tandem
from benchmarks.curves import compute_mean_return
from benchmarks.harness import REPOSITORY_ROOT, Harness, Json
from benchmarks.libraries import QUIET
from benchmarks.tables import (
    SEEDS,
    TIME_TO_TARGET_HEADER,
    Rows,
    RunBudget,
    compare_throughput,
    compare_time_to_target,
)

FIRST_GRAPH_SEED = 1000


def tabulate_ppo_throughput(harness: Harness) -> Rows:
    """Steps per second on HalfCheetah-v5 with Stable-Baselines3's defaults, on two cores."""
    libraries = ["tandem-ppo-paper", "sbx-ppo", "sb3-ppo"]
    return compare_throughput(harness, libraries, interval=4096, steps=12_288)


def tabulate_ppo_time_to_target(harness: Harness) -> Rows:
    """CPU seconds until the mean of 5 episodes reaches the target. ">" marks a timeout."""
    yield TIME_TO_TARGET_HEADER
    libraries = ["tandem-ppo", "sb3-ppo-zoo", "tandem-a2c", "tandem-reinforce"]
    budgets = dict.fromkeys(libraries, RunBudget(5, 100))
    yield from compare_time_to_target(harness, "CartPole-v1", 475, budgets, interval=1024)
    budgets = dict.fromkeys(libraries[:2], RunBudget(5, 300))
    yield from compare_time_to_target(harness, "Hopper-v5", 2000, budgets, interval=5120)


def _solve_vertex_cover(env: gym.Env, seed: int) -> float:
    graph, _ = env.reset(seed=seed)
    incidence = np.eye(len(graph.nodes))[graph.edge_links].sum(1)
    constraints = optimize.LinearConstraint(incidence, lb=1)
    weights = graph.nodes[:, 0]
    return optimize.milp(weights, constraints=constraints, integrality=1, bounds=(0, 1)).fun


def measure_vertex_cover(seed: int, steps: int = 15_000, graph_count: int = 100) -> Json:
    """Train PPO on small graphs, and compare it with greedy and optimal covers of large ones."""
    env_class = runpy.run_path(str(REPOSITORY_ROOT / "examples/vertex_cover.py"))["VertexCover"]
    start_time = time.process_time()
    policy = tandem.train(tandem.PPO(), env_class, steps, seed=seed, **QUIET).policy
    seconds = time.process_time() - start_time
    env = env_class(nodes=(50, 100))
    graph_seeds = range(FIRST_GRAPH_SEED, FIRST_GRAPH_SEED + graph_count)
    greedy_returns = [
        compute_mean_return(lambda _: env.select_greedy_action(), env, [graph_seed])
        for graph_seed in graph_seeds
    ]
    weights = {
        "learned": -np.array(tandem.evaluate(policy, env, graph_count, FIRST_GRAPH_SEED).returns),
        "greedy": -np.array(greedy_returns),
        "optimum": np.array([_solve_vertex_cover(env, graph_seed) for graph_seed in graph_seeds]),
    }
    return {name: round(values.mean(), 3) for name, values in weights.items()} | {
        "wins": int((weights["learned"] < weights["greedy"] - 1e-6).sum()),
        "seconds": round(seconds, 1),
    }


def tabulate_vertex_cover(harness: Harness) -> Rows:
    """Mean cover weight on 100 graphs of 50 to 100 nodes, after training on 15 to 30 nodes."""
    yield ["Seed", "Training seconds", "PPO", "Greedy", "Optimum", "Graphs where PPO beats greedy"]
    for seed in SEEDS[:3]:
        run = harness.load_or_measure(f"vertex-cover/ppo_{seed}", measure_vertex_cover, seed)
        weights = (f"{run[name]:.2f}" for name in ("learned", "greedy", "optimum"))
        yield [str(seed), f"{run['seconds']:.0f}", *weights, str(run["wins"])]


TABLES = tabulate_ppo_time_to_target, tabulate_ppo_throughput, tabulate_vertex_cover
