"""Summarise a function's bytecode: its operations, and the outside values that it accesses.

Bytecode is analysed because source code is unavailable in workers and notebooks. The analysis is
linear and ignores jumps, so the operands of a conditional expression are approximate.
"""

import builtins
import dis
import inspect
import os
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise, starmap
from pathlib import Path
from types import CellType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import NamedTuple

import numpy as np

from tandem.envs.secrets import is_secret_name

MISSING = object()
"""The value of a name that is not bound."""
SELF = "self"
"""The root of a `Reference` to a method's first parameter, whatever its name."""

_LIBRARY_DIRECTORIES = (
    sysconfig.get_path("stdlib"),
    "<frozen",
    f"{Path(__file__).parents[1]}{os.sep}",
)
_MUTATING_METHODS = {"append", "appendleft", "extend", "add", "update", "clear", "insert", "fill"}
_CONSTANT_OPERATIONS = "LOAD_CONST", "LOAD_SMALL_INT"
_RECORDED_OPERATIONS: tuple[str, ...] = (
    "BINARY_",
    "COMPARE_",
    "CONTAINS_",
    "IS_",
    "UNARY_",
    "POP_JUMP_",
)
_RECORDED_OPERATIONS += ("LOAD_ATTR", "LOAD_FAST", "STORE_", "IMPORT_FROM")


@dataclass
class Reference:
    """An access to a global or closure variable, or to `self`, through attributes and keys."""

    path: tuple[object, ...]
    value: object
    holder: object
    """The mapping, cell or object in which `path[-1]` is bound to `value`."""
    is_written: bool = False
    """Whether the access only assigns, increments or appends to the value."""

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))


type Token = str | Reference


@dataclass
class CodeSummary:
    """What `summarise_function` returns."""

    tokens: list[Token] = field(default_factory=list)
    """Constants, names, operators and references, in order."""
    secret_indices: set[int] = field(default_factory=set)
    """The indices of the tokens that compute a value for a secret name."""
    assignments: list[tuple[str, list[Token]]] = field(default_factory=list)
    """Each assigned attribute of `self`, with the tokens that compute its value."""

    @property
    def references(self) -> list[Reference]:
        return [token for token in self.tokens if isinstance(token, Reference)]


class _Instruction(NamedTuple):
    operation: str
    argument: object
    text: str
    stack_effect: int


def get_source_file(definition: type | FunctionType) -> str | None:
    """Return the file in which a function or class was defined, if that is known."""
    if isinstance(definition, FunctionType):
        return definition.__code__.co_filename
    for value in vars(definition).values():
        if isinstance(value, FunctionType) and value.__module__ == definition.__module__:
            file = inspect.unwrap(value).__code__.co_filename
            if not file.startswith("<"):
                return file
    return getattr(sys.modules.get(definition.__module__), "__file__", None)


def is_user_code(definition: type | FunctionType) -> bool:
    """Return whether a function or class is defined outside tandem and the installed libraries."""
    package, file = str(definition.__module__).partition(".")[0], get_source_file(definition)
    if file is None:
        return package not in sys.stdlib_module_names
    is_installed = "site-packages" in file or "dist-packages" in file
    return not (is_installed or file.startswith(_LIBRARY_DIRECTORIES))


def iterate_methods(cls: type) -> Iterator[tuple[str, FunctionType]]:
    """Yield the name and function of each method and property that `cls` itself defines."""
    for name, value in vars(cls).items():
        function = value.fget if isinstance(value, property) else getattr(value, "__func__", value)
        if isinstance(function, FunctionType) and not name.startswith("__annotate"):
            yield name, inspect.unwrap(function, stop=_is_last_function)


def _is_last_function(function: object) -> bool:
    return not isinstance(getattr(function, "__wrapped__", None), FunctionType)


def read_binding(holder: object, key: object) -> object:
    """Return the value that `holder` binds to `key`, or `MISSING`. No property is evaluated."""
    if isinstance(holder, CellType):
        try:
            return holder.cell_contents
        except ValueError:
            return MISSING
    if isinstance(holder, (dict, Mapping)):
        return holder.get(key, MISSING)
    if isinstance(holder, ModuleType):
        try:
            return getattr(holder, str(key))
        except AttributeError, ImportError:  # A module may import the attribute lazily.
            return MISSING
    value = inspect.getattr_static(holder, str(key), MISSING)
    if isinstance(value, MemberDescriptorType) or key in getattr(type(holder), "_fields", ()):
        return getattr(holder, str(key), MISSING)
    return value


def summarise_function(function: FunctionType, *, is_method: bool = False) -> CodeSummary:
    """Summarise `function`, including the functions and classes that are nested in it.

    Args:
        function: The function, whose globals and closure resolve the references.
        is_method: Whether accesses to the first parameter become references rooted at `SELF`.
    """
    code = function.__code__
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    self_name = code.co_varnames[0] if is_method and code.co_argcount else None
    analyser = _Analyser(function.__globals__, cells, self_name)
    analyser.analyse_code(code)
    return analyser.summary


@lru_cache(maxsize=4096)
def _read_instructions(code: CodeType) -> list[_Instruction]:
    instructions = []
    for each in dis.get_instructions(code):
        name = each.opname.replace("_BORROW", "").replace("_CHECK", "")
        if name.count("_FAST") == 2:  # A superinstruction such as STORE_FAST_LOAD_FAST.
            for verb, variable in zip(name.split("_")[::2], each.argval, strict=True):
                effect = 1 if verb == "LOAD" else -1
                instructions.append(_Instruction(f"{verb}_FAST", variable, variable, effect))
        elif name not in ("EXTENDED_ARG", "NOP"):
            effect = dis.stack_effect(each.opcode, each.arg, jump=False)
            instructions.append(_Instruction(name, each.argval, each.argrepr, effect))
    return instructions


class _Analyser:
    def __init__(
        self, namespace: dict[str, object], cells: dict[str, CellType], self_name: str | None
    ):
        self._namespace, self._cells, self._self_name = namespace, cells, self_name
        self.summary = CodeSummary()

    def analyse_code(self, code: CodeType) -> None:
        instructions, tokens = _read_instructions(code), self.summary.tokens
        starts: list[int] = []  # For each stack entry, the index of its first token.
        next_index = 0
        for index, instruction in enumerate(instructions):
            start = len(tokens)
            if index >= next_index:
                # Padding makes operands[-n] valid where jumps have unbalanced the stack.
                bounds = [start] * 3 + starts + [start]
                operands = list(starmap(range, pairwise(bounds)))
                self._analyse_operands(instruction, instructions[index - 1], operands)
                next_index = self._append_token(instructions, index)
            if instruction.stack_effect < 0:
                del starts[instruction.stack_effect :]
            starts += [start] * instruction.stack_effect

    def _append_token(self, instructions: list[_Instruction], index: int) -> int:
        """Return the index of the first instruction that the token does not cover."""
        operation, argument, text, _ = instructions[index]
        tokens = self.summary.tokens
        if reference := self._resolve_variable(operation, str(argument)):
            tokens.append(reference)
            reference.is_written = operation.startswith("STORE")
            if not (reference.is_written or operation == "IMPORT_NAME"):
                return _follow_accesses(reference, instructions, index + 1)
        elif isinstance(argument, CodeType):
            self.analyse_code(argument)
        elif operation in _CONSTANT_OPERATIONS:
            is_set = isinstance(argument, frozenset)  # Its order depends on PYTHONHASHSEED.
            tokens.append(repr(sorted(map(repr, argument)) if is_set else argument))  # type: ignore[call-overload]
        elif operation.startswith(("LOAD_DEREF", *_RECORDED_OPERATIONS)):
            is_named = isinstance(argument, str)
            label = argument if is_named else "" if "JUMP" in operation else text or argument
            tokens.append(f"{operation} {label}")
        return index + 1

    def _resolve_variable(self, operation: str, name: str) -> Reference | None:
        if operation in ("LOAD_FAST", "LOAD_DEREF") and name == self._self_name:
            return Reference((SELF,), MISSING, None)
        if operation in ("LOAD_DEREF", "STORE_DEREF") and name in self._cells:
            cell = self._cells[name]
            return Reference((name,), read_binding(cell, name), cell)
        if operation in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL"):
            value = self._namespace.get(name, getattr(builtins, name, MISSING))
            return Reference((name,), value, self._namespace)
        if operation == "IMPORT_NAME":
            return Reference((name,), ModuleType(name), None)
        return None

    def _analyse_operands(
        self, instruction: _Instruction, previous: _Instruction, operands: list[range]
    ) -> None:
        """Mark assignment targets as written, and the values of secret names as secret."""
        operation, argument = instruction.operation, instruction.argument
        tokens, secret_indices = self.summary.tokens, self.summary.secret_indices
        if operation == "CALL" and isinstance(argument, int):
            self._analyse_call(operands[-argument - 2 :], ())
        elif operation == "CALL_KW" and isinstance(argument, int):
            keywords = previous.argument if isinstance(previous.argument, tuple) else ()
            self._analyse_call(operands[-argument - 3 : -1], keywords)
        elif operation in ("BUILD_MAP", "MAP_ADD"):
            pairs = operands[len(operands) - (2 * argument if operation == "BUILD_MAP" else 2) :]  # type: ignore[operator]
            for key, operand in zip(pairs[::2], pairs[1::2], strict=False):
                secret_indices.update(operand if key and is_secret_name(tokens[key[0]]) else ())
        elif operation in ("STORE_ATTR", "STORE_SUBSCR"):
            value_index = -2 if operation == "STORE_ATTR" else -3
            # An augmented assignment evaluates its target first, and swaps it to the top.
            is_augmented = previous.operation == "SWAP"
            target_operand = operands[value_index + (not is_augmented)]
            target = tokens[target_operand[0]] if target_operand else None
            name = argument if operation == "STORE_ATTR" else previous.argument
            secret_indices.update(operands[value_index] if is_secret_name(name) else ())
            if isinstance(target, Reference):
                target.is_written = True
                if operation == "STORE_ATTR":
                    _extend_reference(target, argument)
                if target.path == (SELF, argument) and not is_augmented:
                    value_tokens = [tokens[index] for index in operands[value_index]]
                    self.summary.assignments.append((str(argument), value_tokens))
        elif operation.startswith("STORE_") and (operand := operands[-1]):
            secret_indices.update(operand if is_secret_name(argument) else ())
            first = tokens[operand[0]]
            if isinstance(first, Reference) and first.path == (argument,):
                first.is_written = True  # `count += 1` or `count = count + 1`

    def _analyse_call(self, operands: list[range], keywords: tuple[str, ...]) -> None:
        """`operands` are two entries for the callable, and then one for each argument."""
        callee_tokens = self.summary.tokens[operands[0].start : operands[1].stop]
        callee = getattr(callee_tokens[0], "value", None) if len(callee_tokens) == 1 else None
        function = read_binding(callee, "__init__") if isinstance(callee, type) else callee
        positional_names: tuple[str, ...] = ()
        if isinstance(function, FunctionType):
            code = function.__code__
            positional_names = code.co_varnames[isinstance(callee, type) : code.co_argcount]
        positional = operands[2 : len(operands) - len(keywords)]
        for names, values in (positional_names, positional), (keywords[::-1], operands[::-1]):
            for name, operand in zip(names, values, strict=False):
                self.summary.secret_indices.update(operand if is_secret_name(name) else ())


def _extend_reference(reference: Reference, key: object) -> None:
    reference.path += (key,)
    reference.holder = reference.value
    if reference.value is not MISSING:
        reference.value = read_binding(reference.holder, key)


def _may_be_container(reference: Reference) -> bool:
    if reference.path[0] == SELF:
        return len(reference.path) > 1
    return isinstance(reference.value, list | dict | set | deque | np.ndarray)


def _follow_accesses(reference: Reference, instructions: list[_Instruction], index: int) -> int:
    """Narrow `config` to `config.gravity`, and return the index of the next instruction."""
    while index + 1 < len(instructions):
        current, following = instructions[index : index + 2]
        is_mapping = isinstance(reference.value, Mapping)
        if is_mapping and current.operation in _CONSTANT_OPERATIONS and following.text == "[]":
            _extend_reference(reference, current.argument)
            index += 2
        elif current.operation != "LOAD_ATTR":
            break
        elif is_mapping and current.argument == "get" and following.operation == "LOAD_CONST":
            _extend_reference(reference, following.argument)
            break
        elif current.argument in _MUTATING_METHODS and _may_be_container(reference):
            reference.is_written = True
            break
        elif reference.value is MISSING or isinstance(reference.value, ModuleType):
            _extend_reference(reference, current.argument)
            index += 1
        else:
            attribute = read_binding(reference.value, current.argument)
            if attribute is MISSING or hasattr(attribute, "__get__"):
                break  # A method or property may use the whole object.
            _extend_reference(reference, current.argument)
            index += 1
    return index
