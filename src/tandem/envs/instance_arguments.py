"""Recover an instance's constructor arguments from its attributes."""

from functools import lru_cache
from types import FunctionType

from tandem.envs.bytecode import SELF, Reference, iterate_methods, summarise_function
from tandem.envs.secrets import is_secret_name
from tandem.envs.wrappers import AnyEnv


@lru_cache(maxsize=64)
def find_mutated_attributes(cls: type, entry_points: tuple[str, ...] | None) -> set[str]:
    """Return the attributes that `entry_points` and the methods that they call write to.

    `entry_points=None` selects every method except the constructors.
    """
    methods = [method for base in cls.__mro__ for method in iterate_methods(base)]
    pending = set(entry_points or {name for name, _ in methods} - {"__init__", "__post_init__"})
    visited, mutated = {"__init__"}, set[str]()
    while pending := pending - visited:
        visited.add(current := pending.pop())
        for function in (function for name, function in methods if name == current):
            for reference in summarise_function(function, is_method=True).references:
                if reference.path[0] == SELF and len(reference.path) > 1:
                    (mutated if reference.is_written else pending).add(str(reference.path[1]))
    return mutated


def recover_arguments(
    layer: AnyEnv, constructors: list[FunctionType], parameter_names: set[str]
) -> dict[str, object]:
    """Return the attributes that hold constructor parameters and that stepping leaves unchanged."""
    cls: type = type(layer)
    mutated = find_mutated_attributes(cls, ("reset", "step"))
    attributes = {name: value for name, value in vars(layer).items() if name not in mutated}
    arguments = {
        name: attributes[attribute]
        for name in parameter_names
        for attribute in (f"_{name}", name)
        if attribute in attributes
    }
    unresolved = {f"LOAD_FAST {name}" for name in parameter_names - set(arguments)}
    for constructor in constructors:
        for attribute, tokens in summarise_function(constructor, is_method=True).assignments:
            operations = [token for token in tokens if isinstance(token, str)]
            is_derived = unresolved.intersection(operations) and not any(
                is_secret_name(token) if isinstance(token, str) else not _is_conversion(token)
                for token in tokens
            )
            if is_derived and attribute in attributes:
                arguments[attribute] = attributes[attribute]
    return arguments


def _is_conversion(reference: Reference) -> bool:
    """Return whether the reference is a deterministic function such as `float` or `np.array`."""
    module = getattr(reference.value, "__module__", None)
    return module in ("builtins", "numpy", "math", "pathlib")
