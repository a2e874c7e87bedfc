"""Paths, size limits, atomic writes, and the translation of I/O errors to `StorageError`."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from tandem.errors import EnvError, SettingError, StorageError

type Arrays = dict[str, np.ndarray]

MAX_BYTES = {"policy": 2**31, "settings": 2**20, "comparison": 2**26, "sweep": 2**26}
LATEST_POLICY_FILE, BEST_POLICY_FILE = "policy.safetensors", "best.safetensors"
CONFIG_FILE, METRICS_FILE, COMPARISON_FILE = "config.toml", "metrics.jsonl", "comparison.json"
SWEEP_FILE, CHECKPOINT_DIRECTORY = "sweep.json", "checkpoint"

FORMAT_ERRORS = ArithmeticError, LookupError, MemoryError, RecursionError, ValueError
"""Raised for invalid values. Readers validate types with msgspec, so a `TypeError` is a bug."""


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Raise `StorageError`, naming `path`, for an `OSError`."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror or error}. Previously saved data is intact. "
            "Fix the cause and run this again."
        ) from None


@contextmanager
def translate_format_errors(path: Path) -> Iterator[None]:
    """Raise `StorageError`, naming `path`, if its contents fail validation."""
    try:
        yield
    except (*FORMAT_ERRORS, SettingError, EnvError) as error:
        raise StorageError(
            f"{path} is damaged, or was not written by tandem ({error}). Use another copy."
        ) from None


def expand_path(path: str | os.PathLike[str]) -> Path:
    """Return a path argument with a leading `~` expanded. As in a shell, an unknown user stays."""
    if not isinstance(path, str | os.PathLike):
        raise SettingError(f"A path cannot be {path!r}. Pass a str or a pathlib.Path.")
    return Path(os.path.expanduser(path))  # noqa: PTH111


def resolve_policy_file(path: str | os.PathLike[str]) -> Path:
    """Return `path`, or the file of the latest policy if `path` is a run directory."""
    file = expand_path(path)
    return file / LATEST_POLICY_FILE if file.is_dir() else file


def prepare_output_file(path: str | os.PathLike[str], *suffixes: str) -> Path:
    """Create the parent directories of `path`, and return it expanded.

    `path` must end in one of `suffixes`, so that a mistake cannot overwrite another type of file.
    """
    file = expand_path(path)
    if file.suffix.lower() not in suffixes:
        raise SettingError(
            f"Cannot write {file}. Give a name that ends in {' or '.join(suffixes)}."
        )
    with translate_write_errors(file):
        if file.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        file.parent.mkdir(parents=True, exist_ok=True)
    return file


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file at `path` with `data`."""
    with replace_atomically(path) as temporary_file, translate_write_errors(path):
        temporary_file.write_bytes(data)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` on success, and is deleted on failure."""
    temporary_file = path.parent / f".{path.name}.part"
    try:
        yield temporary_file
        with translate_write_errors(path):
            with temporary_file.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_file.replace(path)
    finally:
        with suppress(OSError):
            temporary_file.unlink()
    with suppress(OSError):  # Not every platform can sync a directory.
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def append_bytes(path: Path, data: bytes) -> None:
    """Append all of `data` to the file at `path`, or none of it."""
    with translate_write_errors(path):
        original_size = path.stat().st_size if path.exists() else 0
        try:
            with path.open("ab") as file:
                file.write(data)
        except OSError:
            with suppress(OSError):
                os.truncate(path, original_size)
            raise


def read_bytes(path: Path, file_type: str = "") -> bytes:
    """Return the contents of `path`, which must be within `MAX_BYTES` for `file_type`."""
    try:
        with path.open("rb") as file:  # A pipe has no size to check in advance.
            data = file.read(MAX_BYTES[file_type] + 1 if file_type in MAX_BYTES else -1)
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    validate_file_size(path, file_type, len(data))
    return data


def validate_file_size(path: Path, file_type: str, byte_count: int) -> None:
    """Raise `StorageError` if `byte_count` exceeds `MAX_BYTES` for `file_type`."""
    if byte_count > (limit := MAX_BYTES.get(file_type, byte_count)):
        raise StorageError(
            f"{path} exceeds the limit of {limit // 2**20:,} MiB for a {file_type} file."
        )
