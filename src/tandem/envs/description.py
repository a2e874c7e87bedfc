"""Describe arguments, factories and environment instances as JSON data, without secrets."""

import hashlib
import inspect
import json
import math
import os
import sys
from annotationlib import Format
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from types import FunctionType, MethodType, ModuleType

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, VectorEnv

from tandem.envs import bytecode
from tandem.envs.adapters.jax_env import JaxEnv
from tandem.envs.bytecode import MISSING, Reference, is_user_code, summarise_function
from tandem.envs.instance_arguments import find_mutated_attributes, recover_arguments
from tandem.envs.secrets import is_secret, is_secret_name, redact_secrets
from tandem.envs.wrappers import (
    AnyEnv,
    get_local_members,
    is_suite_wrapper,
    iterate_layers,
)

type Json = bool | int | float | str | list[Json] | dict[str, Json] | None

LOCATION_KEY, CONTENT_KEY = "@location", "@content"
"""A class or file is unchanged if either digest is: it may be edited or moved, but not both."""

PYTHON_KEY = "@python"
"""The Python version of a function's code digest, which is comparable only within a version."""

MAX_DEPTH = 12
MAX_OBJECT_COUNT = 10_000
"""Bounds the traversal of a large object graph."""
MAX_SEED = 2**64
"""A larger seed came from the operating system, and differs in each process."""
MAX_LISTED_ITEMS = 64
"""Longer arrays and sequences are described by a digest."""

_MODULES_WITH_STABLE_REPR = {"datetime", "decimal", "fractions", "re", "uuid", "operator"}
_MODULES_OF_NAMESPACES = {"argparse", "types"}
_CHECKING_WRAPPERS = gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker
_IGNORED_PARAMETERS = {"self", "env", "render_mode"}


def compute_digest(data: Json | bytes) -> str:
    """Return a short hash of JSON data or bytes."""
    encoded = data if isinstance(data, bytes) else json.dumps(data, sort_keys=True).encode()
    return hashlib.sha256(encoded).hexdigest()[:16]


def get_signature(function: Callable[..., object]) -> inspect.Signature:
    """Return the signature without evaluating annotations, whose names may be undefined."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def is_immutable(value: object) -> bool:
    """Return whether `value` is a scalar, string, path or enum member, or a tuple of those."""
    if isinstance(value, tuple | frozenset):
        return all(map(is_immutable, value))
    scalar_types = int, float, complex, str, bytes, range, np.generic, PurePath, Enum
    return value is None or isinstance(value, scalar_types)


class Describer:
    """Produces descriptions that do not depend on the process or its working directory."""

    def __init__(self) -> None:
        self._ancestor_ids: list[int] = []
        self._object_count = 0

    def describe_value(self, value: object) -> Json:
        """Describe any object. One with no comparable content is described by its type."""
        match value:
            case Enum():
                return f"{type(value).__name__}.{value.name}"
            case np.generic() if not isinstance(value.item(), np.generic):
                return self.describe_value(value.item())
            case None | int():
                return value
            case float():
                return (
                    (int(value) if value.is_integer() else value)
                    if math.isfinite(value)
                    else (repr(value))
                )
            case str():
                return redact_secrets(value)
            case bytes() | bytearray():
                return compute_digest(bytes(value))
            case complex() | range() | slice() | np.dtype():
                return repr(value)
        if not self._ancestor_ids:
            self._object_count = 0
        if id(value) in self._ancestor_ids or len(self._ancestor_ids) >= MAX_DEPTH:
            return f"<{type(value).__name__}>"
        self._ancestor_ids.append(id(value))
        try:
            return self._describe_composite(value)
        finally:
            self._ancestor_ids.pop()

    def _describe_composite(self, value: object) -> Json:
        match value:
            case PurePath():
                return _describe_path(Path(value))
            case tuple() if hasattr(value, "_asdict"):
                return self.describe_items(value._asdict().items())
            case list() | tuple() | deque():
                items = list(map(self.describe_value, value))
                return compute_digest(items) if len(items) > MAX_LISTED_ITEMS else items
            case set() | frozenset():
                return sorted(map(self.describe_value, value), key=compute_digest)
            case Mapping() if value is not os.environ:
                return self.describe_items(value.items())
            case type():
                return self._describe_class(value)
            case partial():
                return self.describe_call(value, (), {})
            case FunctionType() if is_user_code(value):
                return self._describe_function(value)
            case MethodType():
                return self.describe_value([value.__func__, value.__self__])
            case gym.Env() | VectorEnv():
                return self.describe_env(value)
            case gym.Space():
                bounds = [getattr(value, name, None) for name in ("low", "high", "spaces")]
                return self.describe_value([type(value).__name__, repr(value), *bounds])
            case np.random.Generator():
                seed = getattr(value.bit_generator.seed_seq, "entropy", None)
                return f"<Generator {seed if isinstance(seed, int) and seed < MAX_SEED else ''}>"
            case ModuleType():
                return value.__name__
        if hasattr(type(value), "__array__"):
            with suppress(TypeError, ValueError, RuntimeError):
                return self._describe_array(np.asarray(value))
        if callable(value) and isinstance(name := getattr(value, "__name__", None), str):
            wrapped = getattr(value, "__wrapped__", None)
            return name if wrapped is None else self.describe_value(wrapped)
        return self._describe_object(value)

    def describe_items(self, items: Iterable[tuple[object, object]]) -> dict[str, Json]:
        """Describe the (name, value) pairs that are not secret."""
        return {
            key if type(key) is str else json.dumps(self.describe_value(key)): (
                self.describe_value(value)
            )
            for key, value in items
            if not is_secret(key, value)
        }

    def describe_call(
        self, function: object, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> dict[str, Json]:
        """Describe `function(*args, **kwargs)`, however its arguments are spelled."""
        while isinstance(function, partial):
            args, kwargs = function.args + args, {**function.keywords, **kwargs}
            function = function.func
        arguments = {str(index): value for index, value in enumerate(args)} | dict(kwargs)
        parameters: Mapping[str, inspect.Parameter] = {}
        with suppress(TypeError, ValueError):  # The call itself reports a wrong argument.
            signature = get_signature(function)  # type: ignore[arg-type]
            arguments, parameters = (
                signature.bind_partial(*args, **kwargs).arguments,
                signature.parameters,
            )
            for name, parameter in parameters.items():
                if parameter.kind is parameter.VAR_KEYWORD:
                    arguments |= arguments.pop(name, {})  # type: ignore[call-overload]
        return {
            "factory": self.describe_value(function),
            "arguments": self._describe_arguments(arguments, parameters),
        }

    def _describe_arguments(
        self, arguments: Mapping[str, object], parameters: Mapping[str, inspect.Parameter]
    ) -> Json:
        """Omit the arguments that equal their default or that do not affect the data."""
        defaults = self.describe_items(
            (name, parameter.default)
            for name, parameter in parameters.items()
            if name in arguments and parameter.default is not parameter.empty
        )
        items = (item for item in arguments.items() if item[0] != "render_mode")
        return {
            name: value
            for name, value in self.describe_items(items).items()
            if value != defaults.get(name, MISSING)
            and (value is not None or not is_secret_name(name))
        }

    def describe_env(self, env: AnyEnv) -> dict[str, Json]:
        """Describe an instance by its id or class, its constructor arguments and its wrappers."""
        *wrappers, base = iterate_layers(env)
        if isinstance(base, JaxEnv):
            description = self.describe_items([("factory", base.inner), ("arguments", base.params)])
        elif isinstance(base, AsyncVectorEnv) or get_local_members(base):
            members = get_local_members(base) or base.env_fns  # type: ignore[union-attr]
            description = {"members": list(map(self.describe_value, members))}
        elif spec := getattr(base, "spec", None):
            description = {"id": spec.id, "arguments": self._describe_arguments(spec.kwargs, {})}
            if is_user_code(type(base)):
                description["factory"] = self.describe_value(type(base))
        else:
            description = self._describe_layer(base)
        described_wrappers: list[Json] = [
            self._describe_layer(wrapper)
            for wrapper in wrappers
            if not (is_suite_wrapper(wrapper) or type(wrapper) in _CHECKING_WRAPPERS)
        ]
        return description | {"wrappers": described_wrappers} if described_wrappers else description

    def _describe_layer(self, layer: AnyEnv) -> dict[str, Json]:
        cls = type(layer)
        constructors = [
            function
            for base in cls.__mro__
            for name, function in bytecode.iterate_methods(base)
            if name == "__init__"
        ]
        parameters = {
            name: parameter
            for function in constructors[::-1]
            for name, parameter in get_signature(function).parameters.items()
            if name not in _IGNORED_PARAMETERS
        }
        arguments = dict(getattr(layer, "_saved_kwargs", {}))  # From RecordConstructorArgs.
        if is_user_code(cls) or not hasattr(layer, "_saved_kwargs"):
            arguments |= recover_arguments(layer, constructors, set(parameters))
        return {
            "factory": self._describe_class(cls) if is_user_code(cls) else cls.__name__,
            "arguments": self._describe_arguments(arguments, parameters),
        }

    def _describe_array(self, array: np.ndarray) -> Json:
        if array.size <= MAX_LISTED_ITEMS or array.dtype.kind == "O":
            return self.describe_value(array.tolist())
        return f"{array.dtype}{list(array.shape)} {compute_digest(array.tobytes())}"

    def _describe_object(self, value: object) -> Json:
        cls: type = type(value)
        package = str(cls.__module__).partition(".")[0]
        if package in _MODULES_WITH_STABLE_REPR:
            return repr(value)
        self._object_count += 1
        if self._object_count > MAX_OBJECT_COUNT:
            return f"<{cls.__name__}>"
        is_own = is_user_code(cls)
        is_opaque = package in sys.stdlib_module_names or package == "numpy"
        if not is_own and is_opaque and package not in _MODULES_OF_NAMESPACES:
            return f"<{cls.__name__}>"  # Files, sockets, locks, iterators and generators.
        names = {*getattr(value, "__dict__", ())}
        names.update(name for base in cls.__mro__ for name in vars(base).get("__slots__", ()))
        names -= find_mutated_attributes(cls, None) if is_own else set()
        items = [
            (name, bytecode.read_binding(value, name))
            for name in sorted(names)
            if not name.startswith("__" if is_own else "_")
        ]
        if not (items or is_own or "<" in (text := repr(value)) or "0x" in text):
            return redact_secrets(text)  # A value type such as pandas.Timestamp.
        return {"class": self._describe_class(cls), "attributes": self.describe_items(items)}

    def _describe_class(self, cls: type) -> Json:
        if not is_user_code(cls):
            return f"{cls.__module__}.{cls.__qualname__}"
        content: list[Json] = []
        closure: dict[str, Json] = {}
        for base in filter(is_user_code, cls.__mro__):
            constants = self.describe_items(
                item for item in vars(base).items() if item[0][0] != "_" and is_immutable(item[1])
            )
            content.append(constants)
            for name, function in sorted(bytecode.iterate_methods(base)):
                code, references = _summarise_code(function)
                values = [each for each in references if is_immutable(each.value)]
                content.append([name, code, self._describe_references(values)])
                closure |= self._describe_references(
                    each for each in values if each.path[0] in function.__code__.co_freevars
                )
            if "<locals>" in base.__qualname__:  # The enclosing function may parameterise it.
                closure |= constants
        file = bytecode.get_source_file(cls)
        is_stable = file and "ipykernel" not in file and Path(file).is_file()
        location = str(Path(str(file)).resolve()) if is_stable else cls.__module__
        description: dict[str, Json] = {
            "name": cls.__name__,
            LOCATION_KEY: compute_digest([location, cls.__qualname__]),
            CONTENT_KEY: compute_digest(content),
        }
        return description | {"variables": closure} if closure else description

    def _describe_function(self, function: FunctionType) -> Json:
        code, references = _summarise_code(function)
        defaults = [
            (name, parameter.default)
            for name, parameter in get_signature(function).parameters.items()
            if parameter.default is not parameter.empty
        ]
        variables = self._describe_references(references) | self.describe_items(defaults)
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        name = function.__name__
        return {"function": name, PYTHON_KEY: version, "code": code, "variables": variables}

    def _describe_references(self, references: Iterable[Reference]) -> dict[str, Json]:
        return self.describe_items(
            {
                each.name: each.value
                for each in references
                if not (each.is_written or each.value is MISSING or each.name[:2] == "__")
            }.items()
        )


def _summarise_code(function: FunctionType) -> tuple[str, list[Reference]]:
    """Return a digest of the operations and the references, both without secrets."""
    summary = summarise_function(function)
    tokens = [x for index, x in enumerate(summary.tokens) if index not in summary.secret_indices]
    references = [token for token in tokens if isinstance(token, Reference)]
    written_paths = {each.path for each in references if each.is_written}
    texts = [redact_secrets(x) if isinstance(x, str) else x.name for x in tokens]
    return compute_digest([*texts]), [x for x in references if x.path not in written_paths]


def _describe_path(path: Path) -> Json:
    content = str(path)
    with suppress(OSError, RuntimeError):
        path = path.expanduser().resolve()
        if path.is_file():
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
    return {
        "name": path.name,
        LOCATION_KEY: compute_digest(str(path)),
        CONTENT_KEY: compute_digest(content),
    }
