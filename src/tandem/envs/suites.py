"""Benchmark suites, whose ids are registered when one of them is first named."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from typing import Any, ClassVar, SupportsFloat

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from tandem.envs.rendering import MISSING_RENDERER_MESSAGE, choose_mujoco_renderer
from tandem.envs.secrets import remove_secrets
from tandem.envs.values import ENDS_RETURN
from tandem.errors import EnvError, require_extra

type Info = dict[str, Any]

IMAGE_SIZE = 96
"""The height and width of the observations in EfficientZero V2's published results."""
ATARI_MAX_EPISODE_STEPS = 27_000

_STORED_MODULE = "tandem.envs.suites"


class _SuiteWrapper(gym.Wrapper):
    """Appears in specs as `stored_name`, which Gymnasium compares when it recreates a spec."""

    stored_name: ClassVar[str]

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        if (spec := self.env.spec) is None:
            return None
        own_spec = WrapperSpec(self.stored_name, f"{_STORED_MODULE}:{self.stored_name}", None)
        return replace(spec, additional_wrappers=(*spec.additional_wrappers, own_spec))


class ReseedOnReset(_SuiteWrapper):
    """Seeds the game's internal generator from `np_random`, so that episodes can be replayed."""

    stored_name = "Reseeded"

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[object, Info]:
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        gym.Env.reset(self.unwrapped, seed=seed)
        return self.env.reset(seed=seed, options=options)


class ResetStickyAction(_SuiteWrapper):
    """Keeps MinAtar's sticky action from carrying over into the next episode."""

    stored_name = "Forgetful"

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[object, Info]:
        self.get_wrapper_attr("game").last_action = 0
        return self.env.reset(seed=seed, options=options)


class EpisodicLife(_SuiteWrapper):
    """Sets `info["ends_return"]` when a life is lost. The game and its score continue."""

    stored_name = "Lives"

    def step(self, action: object) -> tuple[object, SupportsFloat, bool, bool, Info]:
        emulator = self.get_wrapper_attr("ale")
        previous_lives = emulator.lives()
        observation, reward, terminated, truncated, info = self.env.step(action)
        info = info | {ENDS_RETURN: emulator.lives() < previous_lives}
        return observation, reward, terminated, truncated, info


def create_control_env(task: str, pixels: bool, render_mode: str | None = None) -> gym.Env:
    """Create the dm_control `task` with an action repeat of 2, observed as `pixels` or states."""
    _register_control()
    name = f"dm_control/{task}-v0"
    if not pixels:
        return wrappers.RepeatAction(gym.make(name, render_mode=render_mode), 2)
    from mujoco import FatalError

    camera = {"width": IMAGE_SIZE, "height": IMAGE_SIZE, "camera_id": 2 * ("quadruped" in task)}
    env = wrappers.RepeatAction(gym.make(name, render_mode="rgb_array", render_kwargs=camera), 2)
    try:
        return wrappers.AddRenderObservation(env)
    except FatalError:
        raise EnvError(MISSING_RENDERER_MESSAGE) from None


def create_atari_env(game: str, render_mode: str | None = None) -> gym.Env:
    """Create the ALE `game` with the preprocessing of the Atari 100k benchmark."""
    _register_atari()
    with require_extra("atari"):
        import cv2  # noqa: F401
    env = gym.make(
        f"ALE/{game}-v5", frameskip=1, repeat_action_probability=0.0, render_mode=render_mode
    )
    env = wrappers.AtariPreprocessing(env, screen_size=IMAGE_SIZE, grayscale_obs=False)
    return ReseedOnReset(EpisodicLife(env))


def create_minatar_env(**options: object) -> gym.Env:
    """Create a MinAtar game whose episodes can be replayed. `options` go to its `BaseEnv`."""
    from minatar.gym import BaseEnv

    return ReseedOnReset(ResetStickyAction(BaseEnv(**options)))


# Datasets record these entry points, and Minari's `recover_environment` loads them. They belong
# to the file format, so that the functions and classes above can be renamed or moved.
control, atari, minatar = create_control_env, create_atari_env, create_minatar_env


@cache
def _register_control() -> None:
    choose_mujoco_renderer()  # MuJoCo reads the choice once, on import.
    with require_extra("dm-control"), warnings.catch_warnings(action="ignore"):
        import shimmy  # noqa: F401
        from dm_control import suite
    entry_point = f"{_STORED_MODULE}:control"
    for task in map("-".join, suite.ALL_TASKS):
        for namespace, pixels in ("DMC", False), ("DMC-pixels", True):
            kwargs = {"task": task, "pixels": pixels}
            gym.register(f"{namespace}/{task}-v0", entry_point, kwargs=kwargs)


@cache
def _register_atari() -> None:
    with require_extra("atari"):
        import ale_py
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    for game in [spec.name for spec in gym.registry.values() if spec.namespace == "ALE"]:
        gym.register(
            f"Atari/{game}-v0",
            f"{_STORED_MODULE}:atari",
            max_episode_steps=ATARI_MAX_EPISODE_STEPS,
            kwargs={"game": game},
        )


@cache
def _register_minatar() -> None:
    with require_extra("minatar"):
        from minatar.gym import register_envs
    if "MinAtar/Breakout-v0" not in gym.registry:
        register_envs()
        for spec in gym.registry.values():
            if spec.namespace == "MinAtar":
                spec.entry_point = f"{_STORED_MODULE}:minatar"


@cache
def _register_gymnax() -> None:
    with require_extra("gymnax"):
        import gymnax
    for name in gymnax.registered_envs:
        gym.register(
            f"gymnax/{name}",
            "tandem.envs.functional:made",
            order_enforce=False,
            disable_env_checker=True,
            kwargs={"name": name},
        )


_REGISTER_BY_NAMESPACE: dict[str, Callable[[], None]] = {
    "dm_control": _register_control,
    "dmc": _register_control,
    "dmc-pixels": _register_control,
    "ale": _register_atari,
    "atari": _register_atari,
    "minatar": _register_minatar,
    "gymnax": _register_gymnax,
}


def is_registered(name: str) -> bool:
    """Register the suite that the id `name` belongs to, and return whether Gymnasium knows it."""
    namespace, separator, _ = name.lower().partition("/")
    if separator:
        if register_suite := _REGISTER_BY_NAMESPACE.get(namespace):
            register_suite()
    elif name not in gym.registry and ("NoFrameskip" in name or find_spec("ale_py")):
        _register_atari()  # ale-py also registers ids without a namespace, such as Pong-v4.
    return name in gym.registry


def get_portable_spec(spec: EnvSpec | None) -> EnvSpec | None:
    """Return `spec` without secrets, for a dataset's metadata, or None if it is not JSON data."""
    if spec is None:
        return None
    wrapper_specs = tuple(
        replace(each, kwargs=each.kwargs and remove_secrets(each.kwargs))
        for each in spec.additional_wrappers
    )
    spec = replace(spec, kwargs=remove_secrets(spec.kwargs), additional_wrappers=wrapper_specs)
    try:
        spec.to_json()
    except TypeError, ValueError:  # It holds a class, or an argument that is not JSON data.
        return None
    return spec
