"""Create environments from an id, a `file.py:name`, a class, a function or an instance."""

import re
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, cast

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from tandem.envs import format_1, shared_state
from tandem.envs.adapters.jax_env import JaxEnv, is_jax_env
from tandem.envs.arguments import format_env_kwargs, has_object_placeholder
from tandem.envs.description import Describer, get_signature
from tandem.envs.identity import Identity, IdentityTracker
from tandem.envs.isolation import GLOBAL_STATE_LOCK
from tandem.envs.secrets import redact_secrets, remove_secrets
from tandem.envs.suites import is_registered
from tandem.envs.wrappers import (
    WRAPPERS_ADDED_BY_MAKE,
    AnyEnv,
    is_suite_wrapper,
    iterate_layers,
    reject_running_statistics,
)
from tandem.errors import EnvError, SettingError, require_extra, suggest_closest
from tandem.importing import import_user_module

type EnvLike = str | AnyEnv | Callable[..., AnyEnv]

_LIBRARY_DIRECTORIES = str(Path(__file__).parent), str(Path(gym.__file__).parent)
_ARGUMENT_ERROR = re.compile(r"\S+\(\) (got an unexpected|missing \d|takes no arg).*")


class EnvDescriptor(NamedTuple):
    """What another process, whose registry is new, needs to build an equal `EnvFactory`."""

    env: EnvLike
    kwargs: dict[str, object]
    spec: EnvSpec | None

    def register_env(self) -> EnvLike:
        """Add `spec` to this process's registry, and return `env`."""
        if self.spec:
            is_registered(self.spec.id)
            gym.registry[self.spec.id] = self.spec
        return self.env


class EnvFactory(ExitStack):
    """Creates copies of an environment on demand, and closes the ones that it created.

    Args:
        env: An id, `module:Id`, `file.py:name`, a class, a function, or an instance.
        kwargs: Keyword arguments for creating it.
        workers: The number of processes that step the copies. 0 steps them in this process.
        validate_wrappers: Whether to reject wrappers with running statistics.

    Attributes:
        primary_env: The first copy, or the instance that was passed.
        kwargs: The arguments as `KEY=VALUE` strings, with secrets redacted.
        registered_id: The id, if it and `kwargs` suffice to create the environment again.
        identity: What determines the data. Compare it with `identity.find_difference`.
    """

    def __init__(
        self,
        env: EnvLike,
        kwargs: Mapping[str, object] | None = None,
        workers: int = 0,
        *,
        validate_wrappers: bool = True,
    ):
        super().__init__()
        if not isinstance(kwargs or {}, Mapping):
            raise SettingError(f"env_kwargs cannot be {redact_secrets(kwargs)!r}. Pass a dict.")
        self._env_like, self._kwargs, self.workers = env, dict(kwargs or {}), workers
        self._target = _resolve_reference(env) if isinstance(env, str) else env
        self._constructor = _get_constructor(self._target)
        self._validate_wrappers, self._copies = validate_wrappers, list[AnyEnv]()
        self.kwargs = format_env_kwargs(self._kwargs)
        try:
            self._create_primary_env()
        except BaseException:
            self.close()
            raise
        self._is_id = isinstance(env, str) and ":" not in env
        spec = self.primary_env.unwrapped.spec
        is_repeatable = self._is_id and not has_object_placeholder(self.kwargs)
        self.registered_id = spec.id if spec and is_repeatable else None

    def _create_primary_env(self) -> None:
        # A factory is described before it is called, since the call may mutate what it refers to.
        is_own_factory = self._constructor is self._target
        tracker = IdentityTracker(self._describe_call) if is_own_factory else None
        if self._constructor:
            self.primary_env = self.create_env()
        else:
            self.primary_env = self._validate_env(self._target)
            if self._kwargs:
                raise SettingError(
                    "env_kwargs cannot change an instance. Pass an id, a class or a function."
                )
        tracker = tracker or IdentityTracker(partial(Describer().describe_env, self.primary_env))
        self.identity: Identity = tracker.identity
        self.callback(tracker.record_mutations)
        self.callback(shared_state.cancel_deferred_probes, self.primary_env)

    def _describe_call(self) -> Identity:
        return Describer().describe_call(self._constructor, (), self._kwargs)

    @property
    def can_create_copies(self) -> bool:
        """False if an instance was passed."""
        return self._constructor is not None

    @cached_property
    def name(self) -> str:
        """The wrappers and the id or class, as in "ClipReward of Pendulum-v1(g=2.0)"."""
        *wrappers, base = iterate_layers(self.primary_env)
        names = [
            type(wrapper).__name__
            for wrapper in wrappers
            if not (isinstance(wrapper, WRAPPERS_ADDED_BY_MAKE) or is_suite_wrapper(wrapper))
        ]
        if (spec := self.primary_env.spec) is None:
            cls = type(base.inner if isinstance(base, JaxEnv) else base)
            return " of ".join([*names, cls.__name__])
        actual, defaults = map(_get_scalar_arguments, (spec, gym.registry.get(spec.id, spec)))
        changes = [f"{key}={x!r}" for key, x in actual.items() if x != defaults.get(key)]
        return " of ".join([*names, f"{spec.id}({', '.join(changes)})" if changes else spec.id])

    def matches_format_1(self, saved_name: str, saved_kwargs: list[str]) -> bool:
        """Return whether a format-1 run, which recorded only these two, had this environment."""
        has_same_name = format_1.upgrade_env_name(saved_name) == self.name
        return has_same_name and format_1.match_env_kwargs(saved_kwargs, self._kwargs)

    def accepts_keyword(self, keyword: str) -> bool:
        """Return whether a copy could be created with the argument `keyword`."""
        if self._constructor is None:
            return False
        parameters = get_signature(self._constructor).parameters.values()
        return any(each.name == keyword or each.kind is each.VAR_KEYWORD for each in parameters)

    def create_env(self) -> AnyEnv:
        """Return a new copy, which is closed together with this factory."""
        env = self._call_constructor()
        self._copies.append(env)
        if len(self._copies) == 2:
            shared_state.defer_probe(self._copies[0], self.reject_shared_simulator)
        return env

    def reject_shared_simulator(self) -> None:
        """Raise `EnvError` if stepping one copy changes another in the same process.

        Copies are stepped only if their code can reach common state. They are extra copies, so that
        those that train are unaffected, and they stay open, since `close` may stop a whole library.
        """
        if not (self._constructor and isinstance(self.primary_env, gym.Env)):
            return
        with GLOBAL_STATE_LOCK:
            copies = cast(list[gym.Env], self._copies[:2])
            if len(copies) == 1:
                copies.append(cast(gym.Env, self._call_constructor()))
            if not shared_state.may_share_state(*copies):
                return
            try:
                copies = [cast(gym.Env, self._call_constructor()) for _ in range(2)]
            except Exception:  # The supply of ports, licences or ids may be exhausted.
                copies = cast(list[gym.Env], self._copies[:2])
            if len(copies) == 2:
                shared_state.reject_interference(*copies)

    def _call_constructor(self) -> AnyEnv:
        if self._constructor is None:
            raise EnvError(
                "Several environments cannot be created from one instance. "
                "Pass an id or a function that creates one, or set envs to 1."
            )
        try:
            with GLOBAL_STATE_LOCK:  # A constructor may seed a global generator and draw from it.
                env = _require_env(self._constructor(**self._kwargs))
        except TypeError as error:
            match = _ARGUMENT_ERROR.match(str(error))
            # gymnasium.make raises a copy, whose context is the original exception.
            frames = traceback.extract_tb((error.__context__ or error).__traceback__)
            if not (match and all(x.filename.startswith(_LIBRARY_DIRECTORIES) for x in frames)):
                raise  # The error is inside the user's code.
            problem = match[0].partition(" was raised from")[0]
            raise EnvError(f"Cannot make the environment: {problem}. Check env_kwargs.") from error
        shared_state.reject_duplicate_env(self._copies, env)
        self.callback(env.close)
        return self._validate_env(env)

    def _validate_env(self, value: object) -> AnyEnv:
        env = _require_env(value)
        if self._validate_wrappers:
            reject_running_statistics(env)
        return env

    def get_descriptor(self) -> EnvDescriptor:
        """Return the arguments of this factory, for another process."""
        own_spec = self.primary_env.unwrapped.spec
        spec = gym.spec(own_spec.id) if self._is_id and own_spec else None
        if spec and isinstance(spec.entry_point, str):  # It may name __main__.
            spec = replace(spec, entry_point=load_env_creator(spec.entry_point))  # type: ignore[arg-type]
        return EnvDescriptor(self._env_like, self._kwargs, spec)


class _RegisteredId(NamedTuple):
    name: str


def _get_constructor(target: object) -> Callable[..., object] | None:
    if isinstance(target, _RegisteredId):
        return partial(_make_registered_env, target.name)
    if is_jax_env(target):  # It is stateless, so one instance serves for every copy.
        return partial(JaxEnv, target)
    return target if callable(target) and not isinstance(target, gym.Env | VectorEnv) else None


def _get_scalar_arguments(spec: EnvSpec) -> dict[str, object]:
    arguments = {**spec.kwargs, "max_episode_steps": spec.max_episode_steps, "render_mode": None}
    return remove_secrets({k: x for k, x in arguments.items() if isinstance(x, int | float | str)})


def _require_env(value: object) -> AnyEnv:
    if is_jax_env(value):
        return JaxEnv(value)
    if not isinstance(value, gym.Env | VectorEnv):
        raise EnvError(
            f"{value!r} is not a Gymnasium environment. "
            "Pass an id, a gymnasium.Env, a vector environment, or a function that creates one."
        )
    return value


def _resolve_reference(reference: str) -> object:
    """Return what `Id`, `module:Id` or `file.py:name` refers to."""
    module_name, _, name = reference.rpartition(":")
    if name.endswith(".py"):
        raise EnvError(f"Name the environment within the file too, as in {name}:MyEnv.")
    if module_name:
        module = import_user_module(module_name, EnvError)
        if hasattr(module, name):
            return getattr(module, name)
        if name not in gym.registry:
            advice = suggest_closest(name, [*dir(module), *gym.registry], "Check the name.")
            raise EnvError(f"{module_name} neither defines nor registers {name!r}. {advice}")
    return _RegisteredId(name)


def _make_registered_env(name: str, /, **kwargs: object) -> gym.Env:
    is_known = is_registered(name)
    try:
        return gym.make(name, **kwargs)  # type: ignore[arg-type]
    except (gym.error.Error, ImportError) as error:
        if is_known and "mujoco" in str(gym.spec(name).entry_point):
            with require_extra("mujoco"):
                import mujoco  # noqa: F401
        if not is_known and not isinstance(error, gym.error.DeprecatedEnv):
            fallback = "Name your own as file.py:name or module:Id."
            advice = suggest_closest(name, gym.registry, fallback)
            raise EnvError(f"Unknown environment {name!r}. {advice}") from None
        raise EnvError(f"Cannot make {name}: {redact_secrets(str(error))}") from error
