"""The user's files, bundled for a node that shares no file system with this machine."""

import os
import site
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from tandem.errors import SettingError
from tandem.importing import is_user_file_module
from tandem.storage.files import read_bytes

MAX_BYTES = 10**9


class FileBundle(NamedTuple):
    """Files by absolute path, with the directories that make relative paths and imports resolve."""

    files: dict[Path, tuple[bytes, int]]
    """The contents and the mode of each file."""
    working_directory: Path
    import_paths: list[Path]

    @classmethod
    def from_paths(cls, extra_paths: Iterable[Path]) -> Self:
        """Bundle the imported modules that are not installed, and the files under `extra_paths`."""
        import_roots = dict(_iterate_user_modules())
        # A function may import a sibling module later.
        siblings = [file for root in set(import_roots.values()) for file in root.glob("[!.]*.py")]
        files: dict[Path, tuple[bytes, int]] = {}
        byte_count = 0
        for path in map(Path, map(os.path.abspath, [*import_roots, *siblings, *extra_paths])):
            if not path.exists():
                raise SettingError(f"Cannot send {path} to the cluster: the path does not exist.")
            for file in _iterate_files(path):
                if file in files:
                    continue
                status = file.stat()
                if (byte_count := byte_count + status.st_size) > MAX_BYTES:
                    raise SettingError(
                        f"With {path}, the files for the cluster exceed {MAX_BYTES:,} bytes. "
                        "Copy it to the nodes yourself."
                    )
                files[file] = read_bytes(file), status.st_mode
        return cls(files, Path.cwd(), list(dict.fromkeys(import_roots.values())))

    def unpack_files(self, root: Path) -> tuple[Path, list[str]]:
        """Recreate the files under `root`, and return the working directory and import paths."""

        def relocate_path(path: Path) -> Path:
            return root.joinpath(*path.parts[1:])

        (working_directory := relocate_path(self.working_directory)).mkdir(
            parents=True, exist_ok=True
        )
        for path, (contents, mode) in self.files.items():
            (target := relocate_path(path)).parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(contents)
            target.chmod(mode)
        return working_directory, [str(relocate_path(path)) for path in self.import_paths]


def _iterate_user_modules() -> Iterator[tuple[Path, Path]]:
    """Yield the file or package directory of each uninstalled module, with its import root."""
    prefixes = sys.prefix, sys.base_prefix, site.getusersitepackages(), *site.getsitepackages()
    for name, module in list(sys.modules.items()):
        file, name_parts = getattr(module, "__dict__", {}).get("__file__"), name.split(".")
        if is_user_file_module(name):
            name_parts = name_parts[-1:]
        if not isinstance(file, str) or name_parts[0] in ("tandem", "__main__", "__mp_main__"):
            continue
        path = Path(os.path.abspath(file))  # noqa: PTH100
        path = path.parent if path.name == "__init__.py" else path
        is_installed = "site-packages" in path.parts or any(map(path.is_relative_to, prefixes))
        if not is_installed and path.exists() and len(name_parts) <= len(path.parents):
            yield path, path.parents[len(name_parts) - 1]


def _iterate_files(path: Path) -> Iterator[Path]:
    """Yield the files under `path`, except hidden entries of directories: they may hold secrets."""
    if path.is_file():
        yield path
    elif path.is_dir():
        for entry in path.iterdir():
            if not entry.name.startswith((".", "__pycache__")):
                yield from _iterate_files(entry)
