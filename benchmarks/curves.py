"""Learning curves, with the same clock and the same evaluation for every library."""

import math
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np

from benchmarks.tasks.suite import Task

type Controller = Callable[[np.ndarray], np.ndarray]


def compute_mean_return(controller: Controller, env: gym.Env, seeds: Iterable[int]) -> float:
    """Return the mean return of `controller` over one episode per reset seed."""
    returns = []
    for seed in seeds:
        observation, _ = env.reset(seed=seed)
        if hasattr(controller, "reset"):
            controller.reset()
        episode_return, terminated, truncated = 0.0, False, False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = env.step(controller(observation))
            episode_return += float(reward)
        returns.append(episode_return)
    return float(np.mean(returns))


@dataclass
class CurveRecorder:
    """Records (steps, seconds, return) points, with the clock paused during evaluation.

    Attributes:
        task: Supplies the evaluation environment and seeds.
        step_limit: Steps after which to stop.
        interval: Minimum number of steps between points.
        interval_fraction: The interval is also at least this fraction of the steps so far.
        target: Return at which to stop, if any.
        timeout_seconds: Training time after which to stop, at the next multiple of `interval`.
        evaluate: Whether to evaluate. If not, each point's return is None.
    """

    task: Task
    step_limit: int
    interval: int
    interval_fraction: float = 0.0
    target: float | None = None
    timeout_seconds: float = math.inf
    evaluate: bool = True
    points: list[dict] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._env = self.task.make_eval_env()
        # On one core, CPU time equals the wall time that an otherwise idle core would need.
        self._clock = time.process_time if len(os.sched_getaffinity(0)) == 1 else time.perf_counter
        self._next_check = self.interval
        self.start_clock(0)

    def start_clock(self, step_count: int) -> None:
        """Reset the clock at `step_count`, after compilation."""
        self.first_step, self._start_time = step_count, self._clock()

    def record_point(self, step_count: int, controller: Controller) -> bool:
        """Record a point if one is due at `step_count`. Return whether training should stop."""
        if step_count < self._next_check:
            return False
        self._next_check = (step_count // self.interval + 1) * self.interval
        seconds = self._clock() - self._start_time
        is_last = seconds >= self.timeout_seconds or step_count >= self.step_limit
        previous_step = self.points[-1]["steps"] if self.points else 0
        if not is_last and step_count - previous_step < self.interval_fraction * previous_step:
            return False
        mean_return = None
        if self.evaluate:
            mean_return = round(compute_mean_return(controller, self._env, self.task.eval_seeds), 3)
        self.points.append(
            {"steps": step_count, "seconds": round(seconds, 3), "return": mean_return}
        )
        self._start_time = self._clock() - seconds
        return is_last or (None not in (self.target, mean_return) and mean_return >= self.target)
