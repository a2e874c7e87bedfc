"""Defers the import of each public name of a package until its first use."""

from collections.abc import Callable, Mapping
from importlib import import_module


def make_lazy_getattr(package: str, defining_modules: Mapping[str, str]) -> Callable[[str], object]:
    """Return the `__getattr__` of `package`.

    Args:
        package: The package's name, for error messages.
        defining_modules: For each public name, its module's path relative to `tandem`.
    """

    def import_attribute(name: str) -> object:
        if name not in defining_modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"tandem.{defining_modules[name]}")
        is_subpackage = defining_modules[name] == name
        return module if is_subpackage else getattr(module, name)

    return import_attribute
