"""The task suite: tuning tasks, their variants, and held-out tasks, each with a fixed target.

A target derives from a published or optimal return, never from a result of tandem's.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import gymnasium as gym

gym.register("benchmarks/Regulator-v0", "benchmarks.tasks.regulator:Regulator")
gym.register("benchmarks/DcMotor-v0", "benchmarks.tasks.dc_motor:DcMotor", max_episode_steps=200)
gym.register(
    "benchmarks/RiskyBandit-v0", "benchmarks.tasks.synthetic:RiskyBandit", max_episode_steps=1
)
gym.register("benchmarks/DmControl-v0", f"{__name__}:make_dm_control_env", max_episode_steps=500)

REGULATOR_TOLERANCE = 0.03


def make_dm_control_env(task_name: str) -> gym.Env:
    """Make a dm_control task such as `walker-walk`, with flat observations and action repeat 2."""
    os.environ.setdefault("MUJOCO_GL", "disable")
    from dm_control import suite
    from shimmy import DmControlCompatibilityV0

    env = DmControlCompatibilityV0(suite.load(*task_name.split("-")))
    return gym.wrappers.FlattenObservation(gym.wrappers.RepeatAction(env, 2))


class PerturbedReward(gym.RewardWrapper):
    """Adds `shift` and Gaussian noise of standard deviation `noise_std` to each reward."""

    def __init__(self, env: gym.Env, shift: float, noise_std: float) -> None:
        super().__init__(env)
        self.shift, self.noise_std = shift, noise_std

    def reward(self, reward: float) -> float:
        return reward + self.shift + self.noise_std * self.np_random.normal()


@dataclass(frozen=True)
class Task:
    """An environment and its evaluation protocol.

    Attributes:
        env_id: Gymnasium id.
        target: Mean evaluation return at which the task counts as solved.
        target_source: Derivation of `target`.
        step_budget: Steps after which a search stops a run.
        env_kwargs: Keyword arguments of `gymnasium.make`.
        eval_seeds: Reset seeds of the evaluation episodes.
        eval_interval: Minimum number of steps between evaluations.
        reward_shift: Added to training rewards. Evaluation rewards are unchanged.
        reward_noise_std: Of the noise added to training rewards.
    """

    env_id: str
    target: float | None = None
    target_source: str = ""
    step_budget: int = 200_000
    env_kwargs: dict[str, object] = field(default_factory=dict)
    eval_seeds: range = range(10_000, 10_005)
    eval_interval: int = 5000
    reward_shift: float = 0.0
    reward_noise_std: float = 0.0

    def make_eval_env(self) -> gym.Env:
        """Make the environment, with Box actions rescaled to [-1, 1] as RLtools requires."""
        env = gym.make(self.env_id, **self.env_kwargs)
        space = env.action_space
        if isinstance(space, gym.spaces.Box) and ((space.low != -1) | (space.high != 1)).any():
            return gym.wrappers.RescaleAction(env, space.dtype.type(-1), space.dtype.type(1))
        return env

    def make_training_env(self) -> gym.Env:
        """Make the evaluation environment, with this task's reward perturbation."""
        env = self.make_eval_env()
        if self.reward_shift or self.reward_noise_std:
            return PerturbedReward(env, self.reward_shift, self.reward_noise_std)
        return env


def _define_short_task(
    env_id: str, target: float, target_source: str, **env_kwargs: object
) -> Task:
    return Task(env_id, target, target_source, 30_000, env_kwargs, range(1000, 1020), 1000)


def _define_regulator(lqr_return: float, **env_kwargs: object) -> Task:
    return _define_short_task(
        "benchmarks/Regulator-v0",
        round((1 + REGULATOR_TOLERANCE) * lqr_return, 3),
        f"{REGULATOR_TOLERANCE:.0%} more cost than the LQR controller's {lqr_return}",
        **{"max_episode_steps": 100} | env_kwargs,
    )


def _define_dm_control_task(task_name: str, published_return: int) -> Task:
    return Task(
        "benchmarks/DmControl-v0",
        round(0.9 * published_return),
        f"90% of EfficientZero V2's {published_return} from states",
        env_kwargs={"task_name": task_name},
        eval_interval=2000,
    )


GYMNASIUM_THRESHOLD = "Gymnasium's `reward_threshold`"

TUNING_TASKS = {
    "half-cheetah": Task("HalfCheetah-v5", 5000, "44% of SAC's 11,321 at 1M steps (SimbaV2)"),
    "hopper": Task("Hopper-v5", 2000, "72% of SAC's 2,787 at 1M steps (SimbaV2)"),
    "walker2d": Task("Walker2d-v5", 2000, "44% of SAC's 4,536 at 1M steps (SimbaV2)"),
    "ant": Task("Ant-v5", 3000, "52% of SAC's 5,734 at 1M steps (SimbaV2)"),
    "humanoid": Task("Humanoid-v5", 5000, "104% of SAC's 4,826 at 1M steps (SimbaV2)", 150_000),
    "swimmer": Task("Swimmer-v5", 300, "87% of SAC's 346 (RL Baselines3 Zoo)"),
    "bipedal-walker": Task("BipedalWalker-v3", 280, "94% of SAC's 298 (RL Baselines3 Zoo)"),
    "reacher": _define_short_task("Reacher-v5", -5, f"4/3 of {GYMNASIUM_THRESHOLD}, -3.75"),
    "mountain-car": Task(
        "MountainCarContinuous-v0", 90, GYMNASIUM_THRESHOLD, 30_000, eval_interval=2000
    ),
    "pendulum": _define_short_task(
        "Pendulum-v1", -200, "1.27 times SAC's -157 (RL Baselines3 Zoo)"
    ),
    "dc-motor": _define_short_task("benchmarks/DcMotor-v0", -15.365, "the PI controller's return"),
    "regulator-0": _define_regulator(-10.682),
    "regulator-1": _define_regulator(-15.300, plant_seed=1, state_size=6, action_size=3),
    "regulator-2": _define_regulator(-17.043, plant_seed=2, state_size=3, action_size=1),
}
VARIANT_TASKS = {
    "regulator-shifted": replace(TUNING_TASKS["regulator-0"], reward_shift=100),
    "regulator-small-step": _define_regulator(-40.107, time_step=0.025, max_episode_steps=400),
    "regulator-large-step": _define_regulator(-3.555, time_step=0.4, max_episode_steps=25),
    "regulator-low-limit": _define_regulator(-10.874, action_limit=2.0),
    "regulator-high-limit": _define_regulator(-10.682, action_limit=50.0),
    "pendulum-shifted": replace(TUNING_TASKS["pendulum"], reward_shift=20),
    "pendulum-noisy": replace(TUNING_TASKS["pendulum"], reward_noise_std=3),
    "dc-motor-noisy": replace(TUNING_TASKS["dc-motor"], reward_noise_std=0.1),
    "half-cheetah-shifted": replace(TUNING_TASKS["half-cheetah"], reward_shift=-10),
    "half-cheetah-noisy": replace(TUNING_TASKS["half-cheetah"], reward_noise_std=3),
    "hopper-noisy": replace(TUNING_TASKS["hopper"], reward_noise_std=2),
    "risky-bandit": replace(
        _define_short_task("benchmarks/RiskyBandit-v0", -0.04, "a stake of 0.1; the optimum is 0"),
        eval_seeds=range(1000, 1500),
        step_budget=10_000,
    ),
}
HELD_OUT_TASKS = {
    "regulator-100": _define_regulator(-22.289, plant_seed=100, state_size=5, action_size=2),
    "regulator-101": _define_regulator(-15.530, plant_seed=101, state_size=8, action_size=4),
    "inverted-double-pendulum": Task(
        "InvertedDoublePendulum-v5", 9100, GYMNASIUM_THRESHOLD, eval_interval=1000
    ),
    "lunar-lander": Task("LunarLanderContinuous-v3", 200, GYMNASIUM_THRESHOLD, eval_interval=2000),
    "ball-in-cup-catch": _define_dm_control_task("ball_in_cup-catch", 965),
    "finger-spin": _define_dm_control_task("finger-spin", 835),
    "reacher-hard": _define_dm_control_task("reacher-hard", 795),
    "walker-walk": _define_dm_control_task("walker-walk", 945),
    "quadruped-walk": _define_dm_control_task("quadruped-walk", 925),
}
TASK_SETS = {"tuning": TUNING_TASKS, "variants": VARIANT_TASKS, "held-out": HELD_OUT_TASKS}
TASKS = TUNING_TASKS | VARIANT_TASKS | HELD_OUT_TASKS


def get_task(name: str) -> Task:
    """Return the suite's task `name`, or a task without a target for any other Gymnasium id."""
    return TASKS.get(name) or Task(name)


def expand_task_names(names: Iterable[str]) -> list[str]:
    """Replace each task set in `names` by its tasks. Raise ValueError for an unknown name."""
    task_names = [task_name for name in names for task_name in TASK_SETS.get(name, [name])]
    if unknown := [name for name in task_names if name not in TASKS]:
        raise ValueError(f"unknown tasks {unknown}. Choose from {[*TASK_SETS, *TASKS]}.")
    return task_names
