"""Evaluates a policy on fixed start states."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tandem.envs.arguments import merge_env_kwargs
from tandem.envs.batched.base import BatchedEnv
from tandem.envs.batched.construction import wrap_batched_env
from tandem.envs.factory import EnvFactory, EnvLike
from tandem.envs.time_limits import DEFAULT_MAX_EPISODE_STEPS
from tandem.errors import EnvError, SettingError
from tandem.policy import Policy, validate_policy
from tandem.settings import Count, NonNegativeInt, validate_value

logger = logging.getLogger("tandem")


@dataclass(frozen=True)
class Evaluation:
    """The return and the length of each episode."""

    returns: list[float]
    lengths: list[int]

    @property
    def mean(self) -> float:
        """The mean of `returns`."""
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        """The population standard deviation of `returns`."""
        return float(np.std(self.returns))


def evaluate(
    policy: Policy,
    env: EnvLike,
    episodes: int = 10,
    seed: int = 1000,
    max_steps: int | None = None,
    env_kwargs: Mapping[str, object] | None = None,
) -> Evaluation:
    """Run deterministic episodes.

    Args:
        policy: The policy to evaluate.
        env: A Gymnasium id, an instance, a vector environment, or a function that creates one.
        episodes: The number of episodes.
        seed: Episode `i` starts from `reset(seed=seed + i)`.
        max_steps: Truncates each episode. By default its time limit applies, or else 10,000.
        env_kwargs: Keyword arguments of `env`. If `env` is the environment of training, they
            override the arguments of training one by one, and `{}` discards those.
    """
    episode_options = validate_episode_options(policy, episodes, seed, max_steps)
    with EnvFactory(env, resolve_env_kwargs(policy, env, env_kwargs)) as env_factory:
        envs = wrap_batched_env(env_factory.name, policy.spaces, env_factory.primary_env)
        return Evaluator(envs, *episode_options)(policy)


def validate_episode_options(
    policy: Policy, episodes: int, seed: int, max_steps: int | None
) -> tuple[int, int, int | None]:
    """Validate these arguments of `evaluate`, and return `episodes`, `seed` and `max_steps`."""
    validate_policy(policy)
    return (
        validate_value("episodes", episodes, Count),
        validate_value("seed", seed, NonNegativeInt),
        validate_value("max_steps", max_steps, Count | None),
    )


def get_env_source(env: EnvLike) -> str | None:
    """Return the id, or the name of the class or function, that receives `env`'s arguments."""
    if isinstance(env, str):
        return env.rpartition(":")[2]
    if isinstance(env, partial):
        source = get_env_source(env.func)
        # Bound arguments may conflict with recorded ones, so they make it another source.
        return source and f"{source}({', '.join(['_'] * len(env.args) + sorted(env.keywords))})"
    name = getattr(env, "__name__", None) if callable(env) else None
    return None if name == "<lambda>" else name


def resolve_env_kwargs(
    policy: Policy, env: EnvLike, env_kwargs: Mapping[str, object] | None
) -> dict[str, object]:
    """Return `env_kwargs`, over the arguments of training if `policy` was trained on `env`."""
    if not isinstance(env_kwargs or {}, Mapping):
        raise SettingError(f"env_kwargs cannot be a {type(env_kwargs).__name__}. Pass a dict.")
    if env_kwargs is not None and not env_kwargs:
        return {}
    origin = policy.origin
    if training_sources := {origin.env, origin.env_source} - {None}:
        is_training_env = get_env_source(env) in training_sources
    else:  # Format version 1 did not record the name of the user's code.
        is_training_env = isinstance(env, str) and ":" in env
    return merge_env_kwargs(origin.env_kwargs if is_training_env else [], env_kwargs)


class Evaluator:
    """Runs the same episodes for every policy that it is called with.

    Args:
        envs: The environments, which run one episode each at a time.
        episodes: The number of episodes.
        seed: Episode `i` starts from `reset(seed=seed + i)`.
        max_steps: Truncates each episode, instead of the default limit.
        sample: Whether the policy explores.
    """

    def __init__(
        self,
        envs: BatchedEnv,
        episodes: int,
        seed: int,
        max_steps: int | None,
        sample: bool = False,
    ):
        self._envs, self._episode_count, self._seed, self._sample = envs, episodes, seed, sample
        self.name = envs.name
        self.max_steps = max_steps or max(envs.time_limit or 0, DEFAULT_MAX_EPISODE_STEPS)
        self._should_warn = max_steps is None

    def __call__(self, policy: Policy) -> Evaluation:
        """Evaluate `policy`, without changing its state."""
        returns: list[float] = []
        lengths: list[int] = []
        while (remaining_count := self._episode_count - len(returns)) > 0:
            batch = self._run_episode_batch(policy, self._seed + len(returns), remaining_count)
            returns += batch.returns
            lengths += batch.lengths
        return Evaluation(returns, lengths)

    def _run_episode_batch(self, policy: Policy, seed: int, max_count: int) -> Evaluation:
        """Run one episode per environment. Taking the first to finish would favour short ones."""
        envs = self._envs
        envs.reset(seed)
        envs.get_observations()
        if policy.origin.masked and not (envs.has_seen_masks or policy.spaces.has_observation_mask):
            raise EnvError(
                f"The policy was trained with action masks, and {envs.name} gives none at its "
                'reset. Supply info["action_mask"], with ones to allow every action.'
            )
        policy = replace(policy)  # A copy without the caller's episode state.
        policy.reset(seed)
        is_running = np.arange(envs.env_count) < max_count
        returns, lengths = np.zeros(envs.env_count), np.zeros(envs.env_count, int)
        for _ in range(self.max_steps):
            step = envs.step(policy.act_on_rows(envs.get_observations(), self._sample))
            returns[step.env_indices] += step.reward * is_running[step.env_indices]
            lengths += is_running
            is_running[step.env_indices] &= ~step.done
            if not is_running.any():
                break
        if is_running.any() and self._should_warn:
            logger.warning(
                "Evaluation truncates the episodes of %s after %d steps. To change that, set "
                "max_steps (eval_max_steps in training).",
                envs.name,
                self.max_steps,
            )
            self._should_warn = False
        return Evaluation(returns[:max_count].tolist(), lengths[:max_count].tolist())
