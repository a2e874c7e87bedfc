"""Imports the module of a `module:name` or `file.py:name` reference.

A file becomes a submodule of this module. A `multiprocessing` child that unpickles one of the
file's functions therefore imports this module first, whose finder locates the file on `sys.path`.
"""

import importlib
import os
import re
import sys
import zlib
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import cast

import cloudpickle

from tandem.errors import Error

__path__: list[str] = []  # Only a package can have submodules.


def import_user_module(reference: str, error_class: type[Error]) -> ModuleType:
    """Import a module by name, or execute a file once for each version of its source.

    Args:
        reference: A module name, or a path that ends in `.py`.
        error_class: The exception to raise if the module or the file does not exist.
    """
    if reference.endswith(".py"):
        path = Path(os.path.expanduser(reference))  # noqa: PTH111 (Path's raises for unknown users)
        if not path.is_file():
            raise error_class(f"There is no file {path}. Check the path.")
        try:
            source = path.read_bytes()
        except OSError as error:
            raise error_class(f"Cannot read {path}: {error.strerror}.") from None
        module = _execute_file(path.resolve(), source)
        sys.modules[module.__name__] = module  # Another version may have replaced it.
        return module
    try:
        return importlib.import_module(reference)
    except (ModuleNotFoundError, TypeError) as error:
        missing_name = getattr(error, "name", "")
        if not (reference.startswith(".") or f"{reference}.".startswith(f"{missing_name}.")):
            raise  # The module exists, and one of its own imports failed.
        raise error_class(
            f"There is no module {reference!r}. Install it, or name a .py file."
        ) from None


def is_user_file_module(module_name: str) -> bool:
    """Return whether `module_name` names a module that was executed from a `file.py` reference."""
    return module_name.startswith(f"{__name__}.")


def _get_module_name(path: Path) -> str:
    """Return a name that differs between files with the same stem in different directories."""
    return f"{__name__}.{re.sub(r'\W', '_', path.stem)}_{zlib.crc32(bytes(path)):08x}"


@cache
def _execute_file(path: Path, source: bytes) -> ModuleType:
    """Cached, because executing a file can have side effects such as connecting to hardware."""
    module = module_from_spec(
        cast(ModuleSpec, spec_from_file_location(_get_module_name(path), path))
    )
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # Like a script, it may import sibling modules.
    cloudpickle.register_pickle_by_value(module)  # On a cluster node its path and name differ.
    try:
        # The loader would reuse stale bytecode after an edit within the same second.
        exec(compile(source, path, "exec"), vars(module))
    except BaseException:
        del sys.modules[module.__name__]
        raise
    return module


class _UserFileFinder:
    """A meta path finder for the names that `_get_module_name` returns."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if is_user_file_module(name):
            for directory in reversed(sys.path):
                for file in Path(directory).resolve().glob("*.py"):
                    if _get_module_name(file) == name:
                        return spec_from_file_location(name, file)
        return None


sys.meta_path.append(_UserFileFinder)
