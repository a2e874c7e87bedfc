"""Find, seed, save and restore the random generators of NumPy, Python and PyTorch."""

import random
import sys
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from types import CellType
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tandem.envs.bytecode import MISSING, read_binding
from tandem.envs.code_scan import LEAF_TYPES, CodeScan, get_children
from tandem.envs.wrappers import AnyEnv, iterate_all_layers

type Generator = Any
"""A NumPy `Generator` or `RandomState`, a `random.Random`, or a `torch.Generator`."""
type GeneratorState = dict[str, Any]

MAX_SEARCH_DEPTH = 3


def get_global_generators() -> dict[str, Generator]:
    """Return the process-wide generators by name. PyTorch's is included if it is imported."""
    generators = {"numpy": np.random.random.__self__, "random": random.random.__self__}  # type: ignore[attr-defined]
    torch_generator = getattr(sys.modules.get("torch"), "default_generator", None)
    return generators if torch_generator is None else generators | {"torch": torch_generator}


def is_generator(value: object) -> bool:
    """Return whether `value` is a generator whose state can be saved."""
    if isinstance(value, (np.random.Generator, np.random.RandomState, random.Random)):
        return not isinstance(value, random.SystemRandom)
    return type(value) is getattr(sys.modules.get("torch"), "Generator", None)


def get_generator_state(generator: Generator) -> GeneratorState:
    """Return the state, which is JSON data once its arrays are converted to lists."""
    match generator:
        case np.random.Generator():
            return dict(generator.bit_generator.state)
        case np.random.RandomState():
            return dict(generator.get_state(legacy=False))
        case random.Random():
            return {"bit_generator": "random", "state": generator.getstate()}
    return {"bit_generator": "torch", "state": generator.get_state().numpy()}


def set_generator_state(generator: Generator, state: GeneratorState) -> None:
    """Restore a result of `get_generator_state`."""
    match generator:
        case np.random.Generator():
            generator.bit_generator.state = state
        case np.random.RandomState():
            generator.set_state(state)
        case random.Random():
            version, words, cached_gaussian = state["state"]
            generator.setstate((version, tuple(words), cached_gaussian))
        case _:
            generator.set_state(sys.modules["torch"].from_numpy(np.array(state["state"], np.uint8)))


def seed_generator(generator: Generator, seed: int) -> None:
    """Reseed `generator` in place, so that every reference to it is affected."""
    match generator:
        case np.random.Generator(bit_generator=bit_generator):
            bit_generator.state = type(bit_generator)(seed).state
        case np.random.RandomState():
            name = generator.get_state(legacy=False)["bit_generator"]
            generator.set_state(getattr(np.random, name)(seed).state)
        case random.Random():
            generator.seed(seed)
        case _:
            generator.manual_seed(seed)


@contextmanager
def preserve_global_generators() -> Iterator[None]:
    """Restore the state of the process-wide generators on exit."""
    states = [(each, get_generator_state(each)) for each in get_global_generators().values()]
    try:
        yield
    finally:
        for generator, state in states:
            set_generator_state(generator, state)


class Binding(NamedTuple):
    """A variable, attribute or item that holds a generator, or that may be assigned one."""

    holder: Any
    key: object
    is_shared: bool
    """Whether other environments can reach `holder`, as with a global or class attribute."""

    def get_generator(self) -> Generator | None:
        """Return the bound generator, or None if something else is bound."""
        holder = (
            dict(enumerate(self.holder)) if isinstance(self.holder, (list, tuple)) else self.holder
        )
        value = read_binding(holder, self.key)
        return value if is_generator(value) else None

    def set_generator(self, generator: Generator) -> None:
        """Bind `generator`."""
        if isinstance(self.holder, CellType):
            self.holder.cell_contents = generator
        elif isinstance(self.holder, MutableMapping | list):
            self.holder[self.key] = generator  # type: ignore[index, call-overload]
        else:
            setattr(self.holder, str(self.key), generator)


def find_instance_bindings(env: AnyEnv) -> dict[str, Binding]:
    """Return the generators in the attributes of `env`, its wrappers and its members, by path."""
    return {
        name: binding
        for index, layer in enumerate(iterate_all_layers(env))
        for key, value in vars(layer).items()
        if type(value) not in LEAF_TYPES
        for name, binding in _search_value(f"{index}.{key}", value, Binding(layer, key, False))
    }


def find_shared_bindings(env: AnyEnv, scan: CodeScan) -> dict[str, Binding]:
    """Return the generators in the global variables, classes and spaces that `env` uses."""
    bindings: dict[str, Binding] = {}
    for reference in scan.references:
        if reference.holder is not None and reference.holder is not MISSING:
            binding = Binding(reference.holder, reference.path[-1], True)
            bindings.update(_search_value(reference.name, reference.value, binding))
            is_unset = reference.value is None or reference.value is MISSING
            if reference.is_written and is_unset:
                bindings[reference.name] = binding  # `reset` may assign it a generator.
    for cls in scan.classes:
        for key, value in vars(cls).items():
            name, binding = f"{cls.__name__}.{key}", Binding(cls, key, True)
            bindings.update(
                [(name, binding)] if value is None else _search_value(name, value, binding)
            )
    names = {str(reference.path[-1]) for reference in scan.references}
    if "sample" in names or "LOAD_ATTR sample" in scan.operations:
        for index, layer in enumerate(iterate_all_layers(env)):
            for name in "observation_space", "action_space":
                bindings.update(_search_space(f"{index}.{name}", getattr(layer, name, None)))
    return bindings


def _search_value(
    name: str, value: object, binding: Binding, depth: int = 0
) -> Iterator[tuple[str, Binding]]:
    if is_generator(value):
        if not any(value is each for each in get_global_generators().values()):
            yield name, binding
    elif depth < MAX_SEARCH_DEPTH:
        for key, child in get_children(value):
            if type(child) not in LEAF_TYPES:
                child_binding = Binding(value, key, binding.is_shared)
                yield from _search_value(f"{name}.{key}", child, child_binding, depth + 1)


def _search_space(name: str, space: object) -> Iterator[tuple[str, Binding]]:
    if isinstance(space, gym.Space):
        _ = space.np_random  # The property creates the generator on first use.
        yield name, Binding(space, "_np_random", True)
        for key, subspace in get_children(getattr(space, "spaces", ())):
            yield from _search_space(f"{name}.{key}", subspace)
