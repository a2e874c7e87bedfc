"""Find the state outside an environment instance that its code accesses."""

import logging
import sys
from functools import lru_cache, partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from tandem.envs.bytecode import (
    Reference,
    is_user_code,
    iterate_methods,
    read_binding,
    summarise_function,
)
from tandem.envs.wrappers import AnyEnv, iterate_all_layers

MAX_SCANNED_DEFINITIONS = 500
MAX_SCANNED_ITEMS = 32
"""A longer container is taken for data, and its items are not inspected."""

LEAF_TYPES = {type(None), bool, int, float, str, np.ndarray, np.float32, np.float64, np.int64}
"""The most frequent attribute types, which need no inspection."""
STATELESS_TYPES = gym.Space, EnvSpec, ModuleType, logging.Logger, property, classmethod

_STATELESS_PACKAGES = {"tandem", "gymnasium", "ale_py", "minatar", "shimmy", "dm_control", "mujoco"}
_STATELESS_PACKAGES |= {"numpy", "scipy", "pandas", "jax", "torch", "cv2", "pygame", "matplotlib"}
_STATELESS_PACKAGES |= sys.stdlib_module_names - {"ctypes", "socket", "http", "urllib", "xmlrpc"}
"""Packages that keep no simulator in a global variable or outside the process."""


def get_package(value: object) -> str:
    """Return the top-level package of a module, function or class, or of an object's class."""
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0]
    owner = value if callable(value) and hasattr(value, "__name__") else type(value)
    return str(getattr(owner, "__module__", None) or "builtins").partition(".")[0]


def is_in_stateless_package(value: object) -> bool:
    """Return whether `value` comes from a library that is known to keep no shared simulator."""
    if isinstance(value, type | FunctionType) and is_user_code(value):
        return False  # A user's module may have the name of a library.
    return get_package(value) in _STATELESS_PACKAGES


@lru_cache(maxsize=256)
def _may_hold_attributes(cls: type) -> bool:
    if issubclass(cls, (type, gym.Env, VectorEnv, *STATELESS_TYPES)):
        return False
    return cls is SimpleNamespace or not is_in_stateless_package(cls)


def get_children(value: object) -> list[tuple[object, object]]:
    """Return the items of a small container, or the attributes of an object of a custom class."""
    if isinstance(value, (dict, list, tuple)):
        if len(value) > MAX_SCANNED_ITEMS:
            return []
        return list(value.items() if isinstance(value, dict) else enumerate(value))
    cls: type = type(value)
    return list(getattr(value, "__dict__", {}).items()) if _may_hold_attributes(cls) else []


class CodeScan:
    """The references in an environment's own code, and in the code that this refers to.

    Attributes:
        references: The accesses to global variables, closure variables and `self`.
        operations: The other tokens, such as "LOAD_ATTR sample".
        classes: The scanned classes.
        foreign_packages: The third-party packages that the code uses, which were not scanned.
    """

    def __init__(self, env: AnyEnv):
        self.references: list[Reference] = []
        self.operations: set[str] = set()
        self.classes: list[type] = []
        self.foreign_packages: set[str] = set()
        layers = list(iterate_all_layers(env))
        self._own_packages = set(map(get_package, layers))
        self._visited: dict[int, object] = {}
        self._pending: list[object] = [*map(type, layers)]
        for layer in layers:
            for value in vars(layer).values():
                self._pending += [value, *(child for _, child in get_children(value))]
        definition_count = 0
        while self._pending and definition_count < MAX_SCANNED_DEFINITIONS:
            value = self._pending.pop()
            if type(value) not in LEAF_TYPES and id(value) not in self._visited:
                self._visited[id(value)] = value
                definition_count += self._scan_value(value)

    @property
    def has_custom_code(self) -> bool:
        """False if the environment consists only of known libraries, which use `np_random`."""
        return bool(self.references or self.classes or self.foreign_packages)

    def _scan_value(self, value: object) -> bool:
        """Return whether `value` is a class or function that was scanned."""
        if isinstance(value, partial | MethodType):
            self._pending.append(value.func if isinstance(value, partial) else value.__func__)
        elif isinstance(value, ModuleType):
            if not is_in_stateless_package(value):
                self.foreign_packages.add(get_package(value))
        elif not isinstance(value, type | FunctionType):
            self._pending.append(type(value))
            if callable(value):
                self._pending.append(read_binding(value, "__wrapped__"))
            if callable(value) and not is_in_stateless_package(value):
                self.foreign_packages.add(get_package(value))  # A compiled function.
        elif is_in_stateless_package(value):
            pass
        elif not (is_user_code(value) or get_package(value) in self._own_packages):
            self.foreign_packages.add(get_package(value))
        elif isinstance(value, FunctionType):
            self._scan_function(value, is_method=False)
            return True
        else:
            self.classes.append(value)
            self._pending += value.__bases__
            for name, function in iterate_methods(value):
                if name not in ("render", "close"):
                    self._scan_function(function, is_method=True)
            return True
        return False

    def _scan_function(self, function: FunctionType, *, is_method: bool) -> None:
        summary = summarise_function(function, is_method=is_method)
        self.references += summary.references
        self.operations.update(token for token in summary.tokens if isinstance(token, str))
        self._pending += [reference.value for reference in summary.references]
