"""Give each environment private random streams, whichever generators its code uses."""

import random
import re
import threading
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from tandem.envs import generators
from tandem.envs.code_scan import CodeScan, get_package
from tandem.envs.generators import Generator, GeneratorState
from tandem.envs.values import InvalidValueError
from tandem.envs.wrappers import AnyEnv

type RandomState = dict[str, Any]
"""The state of `env.np_random`, with optional entries for the seed and the other generators."""

MONITORED_CALL_COUNT = 16
"""A global generator that the code does not name and these first calls do not use is released."""

GLOBAL_STATE_LOCK = threading.RLock()
"""Held while an environment may use process-wide state, since seeds can train in threads."""

_MISSING_RESET_PARAMETER = re.compile(
    r"reset\(\) got an unexpected keyword argument '(seed|options)'"
)

_MODULES_BY_GENERATOR_NAME = {"numpy": np.random, "random": random}

_owners: WeakValueDictionary[int, IsolatedEnv] = WeakValueDictionary()
"""By `id(generator)`, the environment whose stream the generator currently holds."""


class _GlobalStream:
    """A private state for a process-wide generator. `swap_state` installs and removes it."""

    def __init__(self, generator: Generator):
        self.generator = generator
        self._state = generators.get_generator_state(generator)

    def swap_state(self) -> None:
        state, self._state = self._state, generators.get_generator_state(self.generator)
        generators.set_generator_state(self.generator, state)


class _NumpyGlobalStream(_GlobalStream):
    """Swaps the bit generator, which is much faster than copying its 624 words."""

    def __init__(self, generator: Generator):
        self.generator = generator
        self._bit_generator: np.random.BitGenerator = np.random.MT19937()

    def swap_state(self) -> None:
        bit_generator, self._bit_generator = self._bit_generator, np.random.get_bit_generator()
        np.random.set_bit_generator(bit_generator)


class IsolatedEnv:
    """Calls `reset` and `step` with this environment's own state in every generator that it uses.

    `reset(seed=...)` seeds all of them, so training, evaluation and different seeds draw from
    independent streams. An environment that uses only `np_random` is stepped directly after its
    first `MONITORED_CALL_COUNT` calls.

    Attributes:
        env: The environment, single or vector.
        step: Takes the place of `env.step`.
    """

    def __init__(self, env: AnyEnv):
        self.env = env
        self.step: Callable[[Any], Any] = partial(self._call_isolated, env.step)
        self._seed: int | None = None
        self._remaining_monitored_calls = MONITORED_CALL_COUNT
        self._has_instance_generators = False
        self._initial_checksums: dict[str, int] = {}
        self._parked_states: dict[int, GeneratorState] = {}
        with GLOBAL_STATE_LOCK:
            scan = CodeScan(env)
            self._global_streams = {
                name: (_NumpyGlobalStream if name == "numpy" else _GlobalStream)(generator)
                for name, generator in generators.get_global_generators().items()
                if scan.has_custom_code
            }
            self._used_global_names = {
                name
                for name, stream in self._global_streams.items()
                for value in (reference.value for reference in scan.references)
                if getattr(value, "__self__", None) is stream.generator
                or value is _MODULES_BY_GENERATOR_NAME.get(name, stream)
                or (name == "torch" and get_package(value) == "torch")
            }
            self._bindings = generators.find_instance_bindings(env)
            self._bindings |= generators.find_shared_bindings(env, scan)
            self._generators = self._read_bindings()
        if not (scan.has_custom_code or self._bindings):
            self.step, self._remaining_monitored_calls = env.step, 0

    def reset(self, *, seed: int | None = None, **options: Any) -> tuple[Any, Any]:
        """Call `env.reset`. A `seed` first reseeds every generator that the environment uses.

        Raises:
            InvalidValueError: If `env.reset` does not follow Gymnasium's interface.
        """
        try:
            if seed is not None:
                result = self._call_isolated(self._reset_with_seed, seed, options)
            elif self._global_streams or self._bindings:
                result = self._call_isolated(partial(self.env.reset, seed=None, **options))
            else:
                result = self.env.reset(seed=None, **options)
        except TypeError as error:
            if not _MISSING_RESET_PARAMETER.search(str(error)):
                raise
            result = None
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InvalidValueError(
                "reset did not take (seed, options) and return (observation, info)"
            )
        return result

    def get_random_state(self) -> RandomState | None:
        """Return the state of all generators, from which an unseeded reset can be replayed."""
        main = self.env.np_random
        state = generators.get_generator_state(main) if generators.is_generator(main) else {}
        if self._global_streams or self._bindings or self._has_instance_generators:
            state |= self._call_isolated(self._get_extra_state, is_counted=False)
        return state or None

    def set_random_state(self, state: RandomState | None) -> None:
        """Restore a result of `get_random_state`."""
        if state:
            self._call_isolated(self._restore_state, dict(state), is_counted=False)

    def _call_isolated[T](
        self, function: Callable[..., T], *arguments: object, is_counted: bool = True
    ) -> T:
        with GLOBAL_STATE_LOCK:
            streams = self._global_streams.values()  # `function` may replace the dict.
            for stream in streams:
                stream.swap_state()
            try:
                if self._generators:
                    self._acquire_generators()
                result = function(*arguments)
                if self._remaining_monitored_calls and is_counted:
                    self._count_monitored_call()
                return result
            finally:
                for stream in streams:
                    stream.swap_state()
                for name, binding in self._bindings.items():
                    if binding.is_shared:
                        self._adopt_generator(name, binding.get_generator())

    def _adopt_generator(self, name: str, generator: Generator | None) -> None:
        """Keep a generator that the environment assigned to a shared variable."""
        if generator is not None and generator is not self._generators.get(name):
            self._generators[name] = generator
            _owners[id(generator)] = self

    def _read_bindings(self) -> dict[str, Generator]:
        pairs = ((name, binding.get_generator()) for name, binding in self._bindings.items())
        return {name: generator for name, generator in pairs if generator is not None}

    def _acquire_generators(self) -> None:
        """Exchange states only if another environment used the generator last."""
        for name, generator in self._generators.items():
            binding = self._bindings[name]
            if binding.is_shared and binding.get_generator() is not generator:
                binding.set_generator(generator)
            if (owner := _owners.get(key := id(generator))) is not self:
                if owner is not None:
                    owner._parked_states[key] = generators.get_generator_state(generator)
                if key in self._parked_states:
                    generators.set_generator_state(generator, self._parked_states.pop(key))
                _owners[key] = self

    def _count_monitored_call(self) -> None:
        self._remaining_monitored_calls -= 1
        if not self._remaining_monitored_calls:
            self._detect_used_generators()
            self._global_streams = {
                name: stream
                for name, stream in self._global_streams.items()
                if name in self._used_global_names
            }
            names = self._generators.keys() | self._read_bindings().keys()
            self._bindings = {name: self._bindings[name] for name in names}
            if not (self._global_streams or self._bindings):
                self.step = self.env.step

    def _detect_used_generators(self) -> None:
        for name, checksum in list(self._initial_checksums.items()):
            if _compute_checksum(self._global_streams[name].generator) != checksum:
                self._used_global_names.add(name)
        if not self._remaining_monitored_calls:
            self._initial_checksums.clear()
        if self._seed is not None and not self._has_instance_generators:
            self._has_instance_generators = bool(self._find_instance_generators())

    def _find_instance_generators(self) -> dict[str, Generator]:
        bindings = generators.find_instance_bindings(self.env).items()
        return {name: each.get_generator() for name, each in bindings if each.key != "_np_random"}

    def _seed_generators(self, seed: int) -> None:
        if self._remaining_monitored_calls:
            self._detect_used_generators()
        self._seed = seed
        global_generators = {name: each.generator for name, each in self._global_streams.items()}
        for name, generator in (self._generators | global_generators).items():
            # `np_random` is seeded with `seed` itself, so the name makes each stream independent.
            sequence = np.random.SeedSequence(seed, spawn_key=[zlib.crc32(name.encode())])
            generators.seed_generator(generator, int(sequence.generate_state(1, np.uint64)[0]))
        if self._remaining_monitored_calls:
            self._initial_checksums = {
                name: _compute_checksum(generator) for name, generator in global_generators.items()
            }

    def _reset_with_seed(self, seed: int, options: dict[str, Any]) -> Any:
        self._seed_generators(seed)
        result = self.env.reset(seed=seed, **options)
        # A generator that `reset` created in an instance attribute cannot be shared.
        self._bindings = {
            name: binding
            for name, binding in self._bindings.items()
            if binding.is_shared or binding.get_generator() is self._generators.get(name)
        }
        self._generators = {k: x for k, x in self._generators.items() if k in self._bindings}
        return result

    def _get_saved_generators(self) -> dict[str, Generator]:
        used = {name: self._global_streams[name].generator for name in self._used_global_names}
        own = self._find_instance_generators() if self._has_instance_generators else {}
        return own | self._read_bindings() | used

    def _get_extra_state(self) -> RandomState:
        if self._remaining_monitored_calls:
            self._detect_used_generators()
        saved = self._get_saved_generators().items()
        states = {name: generators.get_generator_state(generator) for name, generator in saved}
        return {"seed": self._seed, "generators": states}

    def _restore_state(self, state: RandomState) -> None:
        states, seed = state.pop("generators", {}), state.pop("seed", None)
        seed = zlib.crc32(repr(state).encode()) if seed is None else seed
        self._used_global_names |= states.keys() & self._global_streams.keys()
        self._has_instance_generators |= bool(states.keys() - self._global_streams.keys())
        if states.keys() - self._get_saved_generators().keys():
            self._reset_with_seed(seed, {})  # Only a seeded reset creates the missing generators.
        self._seed_generators(seed)
        pairs = [(each, states.get(name)) for name, each in self._get_saved_generators().items()]
        for generator, saved in [*pairs, (self.env.np_random, state)]:
            if saved and generators.is_generator(generator):
                current = generators.get_generator_state(generator)
                if current["bit_generator"] == saved["bit_generator"]:
                    generators.set_generator_state(generator, saved)


def _compute_checksum(generator: Generator) -> int:
    state = generators.get_generator_state(generator)["state"]
    if isinstance(state, dict):  # NumPy's MT19937
        return zlib.crc32(state["key"].tobytes(), state["pos"])
    return hash(state) if isinstance(state, tuple) else zlib.crc32(state.tobytes())
