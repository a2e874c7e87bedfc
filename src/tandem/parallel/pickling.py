"""Pickles the user's functions and classes by value, for workers that cannot import them.

cloudpickle evaluates or drops deferred annotations (PEP 649), and cannot pickle lazy imports
(PEP 810). `_ValuePickler` adds support for both.
"""

import annotationlib
import dataclasses
import importlib
import io
import pickle
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from multiprocessing.reduction import ForkingPickler
from types import CodeType, FunctionType
from typing import NoReturn, TypeAliasType, TypeVar

import cloudpickle
import msgspec

from tandem.errors import EnvError
from tandem.importing import is_user_file_module

_LAZY_IMPORT_TYPE = getattr(types, "LazyImportType", None)  # New in Python 3.15.


def pickle_by_value(value: object, description: str) -> bytes:
    """Pickle `value`, including the code of the functions and classes that a worker cannot import.

    Args:
        value: The object to send to a worker.
        description: The subject of the error message if `value` cannot be pickled.
    """
    try:
        _ValuePickler(buffer := io.BytesIO()).dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise EnvError(
            f"{description} cannot be sent to a worker: {error}. "
            "Open files and connections inside the function, or name it as file.py:name."
        ) from None
    return buffer.getvalue()


def enable_multiprocessing_by_value() -> None:
    """Make `multiprocessing` in this process send the user's functions and classes by value.

    A worker receives a script's definitions by value, so its own children cannot import them.
    """
    ForkingPickler.reducer_override = _reduce_user_definition  # type: ignore[method-assign,assignment]


def _reduce_user_definition(pickler: ForkingPickler, value: object) -> object:
    if isinstance(value, FunctionType | type) and _is_user_definition(value):
        module = sys.modules.get(value.__module__)
        if getattr(module, value.__qualname__, None) is not value:
            return _load_user_definition, (pickle_by_value(value, value.__qualname__),)
    return NotImplemented


def _load_user_definition(pickled_value: bytes) -> object:
    enable_multiprocessing_by_value()  # The child's results may be instances of the user's classes.
    return pickle.loads(pickled_value)


def _is_user_definition(value: object) -> bool:
    module_name = getattr(value, "__module__", None) or ""
    return module_name == "__main__" or is_user_file_module(module_name)


class _FailedImport:
    """Replaces a lazy import that cannot be resolved, and raises its error on first use."""

    def __init__(self, message: str):
        self._message = message

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return _FailedImport, (self._message,)

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise ImportError(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        raise (AttributeError if name.startswith("__") else ImportError)(self._message)


class _ValuePickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO):
        super().__init__(file)
        self._visited_aliases: set[TypeAliasType] = set()

    def reducer_override(self, value: object) -> object:
        if type(value) is _LAZY_IMPORT_TYPE:
            return _return_argument, (_resolve_lazy_import(value),)
        if isinstance(value, FunctionType):
            return self._reduce_function(value)
        if isinstance(value, annotationlib.ForwardRef):  # It refers to all globals of its module.
            return annotationlib.ForwardRef, (value.__forward_arg__,)
        if isinstance(value, TypeAliasType) and _is_user_definition(value):
            return self._reduce_type_alias(value)
        if isinstance(value, type):
            return self._reduce_class(value)
        if value is dataclasses.MISSING:  # Fields are compared with it by identity.
            return getattr, (dataclasses, "MISSING")
        if isinstance(value, msgspec.Meta):  # In the annotations of a custom algorithm's settings.
            return partial(msgspec.Meta, **dict(value.__rich_repr__())), ()
        if isinstance(value, TypeVar):
            try:
                _ = value.__bound__, value.__constraints__
            except Exception:
                return TypeVar, (value.__name__,)
        return super().reducer_override(value)

    def _reduce_type_alias(self, alias: TypeAliasType) -> object:
        # A second visit means that the alias is recursive: otherwise it would be memoised.
        if not (alias.__type_params__ or alias in self._visited_aliases):
            self._visited_aliases.add(alias)
            with suppress(Exception):
                return _return_argument, (alias.__value__,)
        return annotationlib.ForwardRef, (alias.__name__,)

    def _reduce_class(self, cls: type) -> object:
        reduction = super().reducer_override(cls)
        if reduction is not NotImplemented and len(reduction) > 2 and cls.__annotate__:
            namespace, _ = reduction[2]  # cloudpickle omits deferred annotations from it.
            namespace["__annotations__"] = annotationlib.get_annotations(
                cls, format=annotationlib.Format.FORWARDREF
            )
        return reduction

    def _reduce_function(self, function: FunctionType) -> object:
        try:
            reduction = super().reducer_override(function)
        except Exception:
            # Evaluating an annotation can raise any exception. Other causes are raised again below.
            function = _copy_with_string_annotations(function)
            reduction = super().reducer_override(function)
        if _LAZY_IMPORT_TYPE and reduction is not NotImplemented:
            # cloudpickle finds the submodules that a function uses among those already imported.
            _resolve_lazy_globals(function)
            reduction = super().reducer_override(function)
        return reduction


def _return_argument(value: object) -> object:
    return value


def _copy_with_string_annotations(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
        function.__kwdefaults__,
    )
    copy.__dict__.update(vars(function))
    copy.__module__, copy.__qualname__ = function.__module__, function.__qualname__
    copy.__doc__ = function.__doc__
    copy.__annotations__ = annotationlib.get_annotations(
        function, format=annotationlib.Format.STRING
    )
    return copy


def _resolve_lazy_import(lazy_import: object) -> object:
    try:
        return lazy_import.resolve()  # type: ignore[attr-defined]
    except ImportError as error:
        return _FailedImport(str(error))


def _resolve_lazy_globals(function: FunctionType) -> None:
    """Import the lazily imported modules and submodules that `function` refers to."""
    names, namespace = set(_iterate_names(function.__code__)), function.__globals__
    for name in names & namespace.keys():
        if type(value := namespace[name]) is _LAZY_IMPORT_TYPE and not isinstance(
            value := _resolve_lazy_import(value), _FailedImport
        ):
            namespace[name] = value
    for module_name in list(getattr(sys, "lazy_modules", ())):
        if names.issuperset(module_name.split(".")):
            with suppress(ImportError):
                importlib.import_module(module_name)


def _iterate_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_names(constant)
