"""Renders a policy's episodes to a window or a video."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, cast

import gymnasium as gym
import numpy as np

from tandem import storage
from tandem.envs.batched.construction import wrap_batched_env
from tandem.envs.factory import EnvFactory, EnvLike
from tandem.envs.rendering import choose_mujoco_renderer, render_frame
from tandem.envs.values import parse_step_result
from tandem.errors import EnvError
from tandem.policy import Policy
from tandem.runs.evaluation import (
    Evaluation,
    Evaluator,
    resolve_env_kwargs,
    validate_episode_options,
)
from tandem.runs.signals import SignalGuard

DEFAULT_FPS = 30


def watch(
    policy: Policy,
    env: EnvLike,
    episodes: int = 1,
    seed: int = 1000,
    *,
    video: str | os.PathLike[str] | None = None,
    sample: bool = False,
    max_steps: int | None = None,
    env_kwargs: Mapping[str, object] | None = None,
) -> Evaluation:
    """Render the episodes that `evaluate` would run, and return their scores.

    Closing the window stops early, and returns the scores of the finished episodes.

    Args:
        policy: The policy to watch.
        env: A single environment, as `train` takes it.
        episodes: The number of episodes.
        seed: Episode i starts from `reset(seed=seed + i)`.
        video: An `.mp4` or `.gif` file to write. Without it, a window opens.
        sample: Whether the policy explores as it did in training.
        max_steps: Truncate episodes after this many steps.
        env_kwargs: Overrides of the environment's arguments in training.

    Raises:
        StorageError: `video` cannot be written. An existing file is kept.
    """
    # These need an extra.
    from tandem.playback.video import VIDEO_FORMATS, open_video
    from tandem.playback.window import WindowClosedError, open_window

    episode_options = validate_episode_options(policy, episodes, seed, max_steps)
    path = None if video is None else storage.prepare_output_file(video, *VIDEO_FORMATS)
    env_kwargs = resolve_env_kwargs(policy, env, env_kwargs)
    with ExitStack() as stack:
        # SIGTERM raises SystemExit, so that the cleanup runs.
        stack.enter_context(stack.enter_context(SignalGuard()).allow_interrupts())
        env_factory = stack.enter_context(_open_renderable_env(env, env_kwargs, bool(path)))
        inner_env, on_frame = cast(gym.Env, env_factory.primary_env), None
        if inner_env.render_mode == "rgb_array":
            fps = inner_env.metadata.get("render_fps") or DEFAULT_FPS
            output = open_video(path, fps) if path else open_window(env_factory.name, fps)
            on_frame = stack.enter_context(output)
        rendered_env = RenderWrapper(inner_env, on_frame)
        batched_env = wrap_batched_env(env_factory.name, policy.spaces, rendered_env)
        with suppress(WindowClosedError):
            return Evaluator(batched_env, *episode_options, sample=sample)(policy)
    return rendered_env.finished_episodes


@contextmanager
def _open_renderable_env(
    env: EnvLike, env_kwargs: Mapping[str, object], needs_frames: bool
) -> Iterator[EnvFactory]:
    """Yield a factory whose environment returns frames or, unless `needs_frames`, has a window."""
    choose_mujoco_renderer()
    modes = ["rgb_array"] if needs_frames else ["rgb_array", "human"]
    with EnvFactory(env, env_kwargs) as env_factory:
        if not isinstance(default_env := env_factory.primary_env, gym.Env):
            raise EnvError("Watching needs a single environment, and env is a vector environment.")
        if default_env.render_mode in modes:
            yield env_factory
            return
        supported = [mode for mode in modes if mode in default_env.metadata.get("render_modes", ())]
        if not (supported and env_factory.accepts_keyword("render_mode")):
            raise EnvError(
                f'{env_factory.name} renders no frames. List "rgb_array" in its '
                'metadata["render_modes"], and create it with render_mode="rgb_array".'
            )
    with EnvFactory(env, {**env_kwargs, "render_mode": supported[0]}) as env_factory:
        yield env_factory


class RenderWrapper(gym.Wrapper):
    """Passes a frame to `on_frame` after each reset and step, and scores `finished_episodes`."""

    def __init__(self, env: gym.Env, on_frame: Callable[[np.ndarray], None] | None):
        super().__init__(env)
        self._on_frame = on_frame
        self.finished_episodes = Evaluation([], [])
        self._rewards: list[float] = []

    def reset(self, **options: Any) -> tuple:
        self._finish_episode()  # One that max_steps truncated.
        result = self.env.reset(**options)
        self._emit_frame()
        return result

    def step(self, action: object) -> tuple:
        result = self.env.step(action)
        _, reward, terminated, truncated, _, _ = parse_step_result(result)
        self._rewards.append(reward)
        if terminated or truncated:
            self._finish_episode()
        self._emit_frame()
        return result

    def _finish_episode(self) -> None:
        if self._rewards:
            self.finished_episodes.returns.append(sum(self._rewards))
            self.finished_episodes.lengths.append(len(self._rewards))
            self._rewards = []

    def _emit_frame(self) -> None:
        if self._on_frame:
            self._on_frame(render_frame(self.env))
