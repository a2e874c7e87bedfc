"""Detect environments that share a simulator, so that stepping one changes another."""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType

import gymnasium as gym

from tandem.envs.adapters.jax_env import JaxEnv
from tandem.envs.bytecode import MISSING, SELF, Reference
from tandem.envs.code_scan import STATELESS_TYPES, CodeScan, is_in_stateless_package
from tandem.envs.description import is_immutable
from tandem.envs.generators import is_generator
from tandem.envs.interference import detect_interference
from tandem.envs.wrappers import AnyEnv, get_local_members
from tandem.errors import EnvError

_deferred_probes: dict[int, list[Callable[[], None]]] = {}
"""By `id(env.unwrapped)`. Probes wait for the first reset, since a finished run sends no action."""


def defer_probe(env: AnyEnv, probe: Callable[[], None]) -> None:
    """Have `run_deferred_probes(env)` call `probe`."""
    _deferred_probes.setdefault(id(env.unwrapped), []).append(probe)


def cancel_deferred_probes(env: AnyEnv) -> None:
    """Discard the probes of `env` and of its members, which hold references to them."""
    for each in env, *get_local_members(env):
        _deferred_probes.pop(id(each.unwrapped), None)


def run_deferred_probes(env: AnyEnv) -> None:
    """Run the probes of `env` and of its members, once. Call this before its first reset."""
    for each in env, *get_local_members(env):
        for probe in _deferred_probes.pop(id(each.unwrapped), ()):
            probe()


def reject_duplicate_env(others: Sequence[AnyEnv], env: AnyEnv) -> None:
    """Raise `EnvError` if `env` and one of `others` wrap the same instance."""
    if any(env.unwrapped is other.unwrapped for other in others):
        raise EnvError(
            "tandem received the same environment twice, and the two would share their state. "
            "Create a new one in each call, or pass the single instance itself."
        )


def reject_shared_state(others: Sequence[AnyEnv], env: AnyEnv) -> None:
    """Reject a duplicate instance now, and a shared simulator at the first reset of `others[0]`.

    The instances may be hardware, so they are stepped only if both read one mutable object, or a
    global variable or class attribute that their code also assigns.

    Args:
        others: The instances that were checked before. Only the first pair is probed.
        env: Another instance that will be stepped in the same process.
    """
    reject_duplicate_env(others, env)
    if len(others) != 1:
        return
    first, second = ([*get_local_members(each), each][0] for each in (others[0], env))
    if isinstance(first, gym.Env) and isinstance(second, gym.Env):
        scan = CodeScan(first)
        variables = _find_simulator_variables(scan)
        if _reads_shared_attribute(first, second, scan) or (
            variables and variables & _find_simulator_variables(CodeScan(second))
        ):
            defer_probe(first, partial(reject_interference, first, second))


def may_share_state(first: gym.Env, second: gym.Env) -> bool:
    """Return whether two copies can reach common mutable state, judging from their code."""
    scan = CodeScan(first)
    return bool(
        scan.foreign_packages
        or any(each.is_written and _is_own_class(each) for each in scan.references)
        or _reads_shared_attribute(first, second, scan)
        or _find_shared_variables(scan)
    )


def _reads_shared_attribute(first: gym.Env, second: gym.Env, scan: CodeScan) -> bool:
    """A common list that the code only appends to is a log, and does not count."""
    written, read = set[object](), set[object]()
    for reference in scan.references:
        (written if reference.is_written else read).update(reference.path[1:])
    return bool(set(find_shared_attributes(first, second)) - (written - read))


def find_shared_attributes(first: gym.Env, second: gym.Env) -> list[str]:
    """Return the names of the attributes that are one mutable object in both environments."""
    if isinstance(first.unwrapped, JaxEnv):
        return []
    first_values, second_values = (
        _get_attributes(first.unwrapped),
        _get_attributes(second.unwrapped),
    )
    return [
        name
        for name, value in first_values.items()
        if value is second_values.get(name) and _may_hold_state(value)
    ]


def reject_interference(first: gym.Env, second: gym.Env) -> None:
    """Raise `EnvError` if stepping `second` changes the results of `first`. Both are stepped."""
    if detect_interference(first, second):
        names = find_shared_attributes(first, second) or _find_shared_variables(CodeScan(first))
        location = " or ".join(sorted(names)[:3])
        raise EnvError(
            f"Two copies of {type(first.unwrapped).__name__} share state: stepping one changes "
            f"the results of the other. Look at {location or 'the simulator'}, which may be a "
            "class or global variable, and create it in __init__. Otherwise pass one instance, "
            "or set workers equal to envs so that each copy has its own process."
        )


def _get_attributes(env: gym.Env) -> dict[str, object]:
    classes = [cls for cls in type(env).__mro__[::-1] if cls not in gym.Env.__mro__]
    values = {name: value for owner in [*classes, env] for name, value in vars(owner).items()}
    ignored_names = "metadata", "_abc_impl"
    return {name: x for name, x in values.items() if name[:2] != "__" and name not in ignored_names}


def _may_hold_state(value: object) -> bool:
    if callable(value):  # A bound method, or a function object with attributes of its own.
        owner = getattr(value, "__self__", value)
        return not (isinstance(owner, type) or is_in_stateless_package(type(owner)))
    is_stateless = is_immutable(value) or is_generator(value) or value is MISSING
    return not (is_stateless or isinstance(value, STATELESS_TYPES))


def _is_own_class(reference: Reference) -> bool:
    """Return whether the reference starts with `type(self)` or `self.__class__`."""
    return reference.path[0] == "type" or reference.path[:2] == (SELF, "__class__")


def _may_read_variable(read: Reference, write: Reference) -> bool:
    if read.path[0] == SELF and not _is_own_class(read):  # It may find a class attribute.
        is_class_attribute = _is_own_class(write) or isinstance(write.holder, type)
        return is_class_attribute and read.path[1:2] == write.path[-1:]
    return all(x == y for x, y in zip(read.path, write.path, strict=False))


def _find_updated_variables(scan: CodeScan) -> set[str]:
    """Return the outside variables that are both written and read, unlike a counter or a log."""
    references = scan.references
    writes = [x for x in references if x.is_written and (x.path[0] != SELF or _is_own_class(x))]
    return {
        write.name
        for read in references
        if not (read.is_written or isinstance(read.value, type) or is_generator(read.value))
        for write in writes
        if _may_read_variable(read, write)
    }


def _find_simulator_variables(scan: CodeScan) -> set[str]:
    """Return the outside variables that are updated, or that hold an object of a custom class."""
    return _find_updated_variables(scan) | {
        each.name
        for each in scan.references
        if _may_hold_state(each.value) and not is_in_stateless_package(type(each.value))
    }


def _find_shared_variables(scan: CodeScan) -> set[str]:
    """Return the outside variables that are updated, or that hold a mutable value that is read."""
    return _find_updated_variables(scan) | {
        each.name
        for each in scan.references
        if not each.is_written
        and _may_hold_state(each.value)
        and not (isinstance(each.holder, ModuleType) and is_in_stateless_package(each.holder))
    }
