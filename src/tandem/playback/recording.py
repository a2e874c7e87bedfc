"""Records a policy's episodes as a Minari dataset."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tandem import storage
from tandem.datasets.episodes import Episode, NestedArrays
from tandem.envs.batched.construction import wrap_batched_env
from tandem.envs.factory import EnvFactory, EnvLike
from tandem.envs.values import get_action_mask, parse_step_result
from tandem.errors import EnvError, StorageError
from tandem.playback.staging import stage_directory
from tandem.policy import Policy
from tandem.runs.evaluation import (
    Evaluation,
    Evaluator,
    resolve_env_kwargs,
    validate_episode_options,
)
from tandem.runs.signals import SignalGuard
from tandem.spaces.actions import ActionCodec
from tandem.spaces.casting import parse_real_array


def record(
    policy: Policy,
    env: EnvLike,
    out: str | os.PathLike[str],
    episodes: int = 10,
    seed: int = 1000,
    *,
    sample: bool = False,
    max_steps: int | None = None,
    env_kwargs: Mapping[str, object] | None = None,
) -> Evaluation:
    """Run the episodes that `evaluate` would, save them as a Minari dataset, and return scores.

    Args:
        policy: The policy to record.
        env: A single environment, as `train` takes it.
        out: The dataset's directory, which must be new or empty.
        episodes: The number of episodes.
        seed: Episode i starts from `reset(seed=seed + i)`.
        sample: Whether the policy explores as it did in training.
        max_steps: Truncate episodes after this many steps.
        env_kwargs: Overrides of the environment's arguments in training.

    Raises:
        StorageError: `out` exists or cannot be written. Nothing is left behind.
    """
    from tandem.datasets.minari_writer import MinariWriter  # It needs an extra.

    episode_options = validate_episode_options(policy, episodes, seed, max_steps)
    path = Path(out).expanduser()
    with storage.translate_write_errors(path):
        if path.exists() and (path.is_file() or any(path.iterdir())):
            raise StorageError(
                f"{path} exists, and recording would overwrite it. Name a new directory."
            )
    with (
        SignalGuard() as guard,
        guard.allow_interrupts(),  # SIGTERM raises SystemExit, so that the cleanup runs.
        EnvFactory(env, resolve_env_kwargs(policy, env, env_kwargs)) as env_factory,
    ):
        if not isinstance(env_factory.primary_env, gym.Env):
            raise EnvError("Recording needs a single environment, and env is a vector environment.")

        def write_episode(episode: Episode, episode_seed: int | None) -> None:
            with storage.translate_write_errors(path):
                writer.add_episode(episode, episode_seed)

        recorder = EpisodeRecorder(env_factory.primary_env, policy.spaces.actions, write_episode)
        batched_env = wrap_batched_env(env_factory.name, policy.spaces, recorder)
        with stage_directory(path) as directory:
            with storage.translate_write_errors(path):
                writer = MinariWriter(directory, path.name, env_factory, policy.origin.algorithm)
            evaluation = Evaluator(batched_env, *episode_options, sample=sample)(policy)
            recorder.flush_episode()
            with storage.translate_write_errors(path):
                writer.finalise_dataset()
    return evaluation


class RecordedStep(NamedTuple):
    """One step of an episode, without its observation."""

    action: object
    reward: float
    terminated: bool
    ends_return: bool


class EpisodeRecorder(gym.Wrapper):
    """Collects the transitions of `env`, and passes each episode and its seed to `on_episode`."""

    def __init__(
        self, env: gym.Env, codec: ActionCodec, on_episode: Callable[[Episode, int | None], None]
    ):
        super().__init__(env)
        self._codec, self._on_episode = codec, on_episode
        self._seed: int | None = None
        self._observations: list[object] = []
        self._masks: list[object] = []
        self._steps: list[RecordedStep] = []

    def reset(self, *, seed: int | None = None, **options: Any) -> tuple[object, dict]:
        self.flush_episode()
        observation, info = self.env.reset(seed=seed, **options)
        self._seed, self._observations = seed, [deepcopy(observation)]
        self._masks = [self._read_mask(info)]
        return observation, info

    def step(self, action: object) -> tuple:
        sent_action = deepcopy(action)  # The environment may modify it in place.
        result = self.env.step(action)
        observation, reward, terminated, _, ends_return, info = parse_step_result(result)
        self._observations.append(deepcopy(observation))
        self._masks.append(None if terminated else self._read_mask(info))
        self._steps.append(RecordedStep(sent_action, reward, terminated, ends_return))
        return result

    def flush_episode(self) -> None:
        """Pass the current episode to `on_episode`, if it has a step."""
        if not self._steps:
            return
        actions, rewards, terminations, return_ends = zip(*self._steps, strict=True)
        self._steps = []
        episode = Episode(
            _stack_values(self.observation_space, self._observations),
            np.array(actions, self.action_space.dtype),
            np.array(rewards),
            terminations[-1],
            self._stack_masks(),
            np.array([False, *return_ends]) if any(return_ends) else None,
        )
        self._on_episode(episode, self._seed)

    def _read_mask(self, info: object) -> object:
        return deepcopy(get_action_mask(self.env, info)) if self._codec.mask_size else None

    def _stack_masks(self) -> np.ndarray | None:
        if all(mask is None for mask in self._masks):
            return None
        masks = np.ones((len(self._masks), self._codec.mask_size), bool)
        for index, mask in enumerate(self._masks):
            if mask is not None:
                with suppress(EnvError):  # Only the final mask can still be invalid here.
                    masks[index] = self._codec.encode_mask(mask, ())
        return masks


def _stack_values(space: gym.Space, values: Sequence[Any]) -> NestedArrays:
    """Stack observations in the dtype of `space`, or in their own if a cast would change them."""
    if isinstance(space, gym.spaces.Dict):
        return {
            key: _stack_values(subspace, [value[key] for value in values])
            for key, subspace in space.items()
        }
    if isinstance(space, gym.spaces.Tuple):
        return tuple(map(_stack_values, space, zip(*values, strict=True), strict=True))
    try:
        stacked = parse_real_array(values)
    except TypeError, ValueError, OverflowError:
        raise EnvError(f"Cannot record an observation that is not in {space}.") from None
    with np.errstate(over="ignore", invalid="ignore"):
        converted = stacked.astype(space.dtype, copy=False)
        is_exact = (converted == stacked).all() and (
            converted.astype(stacked.dtype) == stacked
        ).all()
    return converted if is_exact else stacked
