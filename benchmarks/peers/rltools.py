"""SAC in RLtools."""

import re

import gymnasium as gym
import numpy as np

from benchmarks.curves import CurveRecorder

CLOCK_START_STEP = 200
"""RLtools's first update is at step 100."""


def train_sac(recorder: CurveRecorder, seed: int, **settings: int) -> None:
    """Train on `recorder.task`. `settings` are keyword arguments of `rltools.SAC`."""
    from rltools import SAC

    def make_seeded_env() -> gym.Env:
        env = recorder.task.make_training_env()
        env.reset(seed=seed)
        return env

    def select_action(observation: np.ndarray) -> np.ndarray:
        return state.action(observation.astype(np.float32))

    # RLtools caches one compiled module per name, so the name lists what it is compiled for.
    env = make_seeded_env()
    sizes = *env.observation_space.shape, *env.action_space.shape, env.spec.max_episode_steps
    module = SAC(
        make_seeded_env,
        STEP_LIMIT=recorder.step_limit,
        enable_evaluation=False,
        interface_name=re.sub(r"\W+", "_", f"{sizes} {recorder.step_limit} {settings}"),
        **settings,
    )
    state = module.State(seed)
    for step_count in range(1, recorder.step_limit + 1):
        state.step()
        if step_count == CLOCK_START_STEP:
            recorder.start_clock(step_count)
        if recorder.record_point(step_count, select_action):
            return
